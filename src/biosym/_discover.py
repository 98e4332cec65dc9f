"""The main job: from measurements to the front of laws."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from biosym._checks import search_settings, worker_count
from biosym._finishing import choose_front, to_fit
from biosym._fitting.objective import Objective, load_kernels
from biosym._intake import read_data
from biosym._progress import reporting
from biosym._results import Front, Model
from biosym._search.budget import Budget
from biosym._search.interface import Task
from biosym._search.shapes.strategy import Shapes


def discover(
    X: Any,
    y: Any = None,
    *,
    x: str | Sequence[str] | None = None,
    operators: str | Iterable[str] = "plain",
    seed: int = 0,
    effort: float = 1.0,
    time_limit: float | None = None,
    workers: int | None = None,
    weights: Any = None,
    progress: bool | Callable[[float], None] | None = None,
) -> Front:
    """Find the laws that best trade accuracy for simplicity. Ctrl-C returns those found so far.

    X: a 1-D or 2-D array (inputs x0, x1, ...), a table, or the path of a file.
    y: the response: its values, or a column's name.
    x: the input column or columns; by default the other numeric ones.
    operators: "plain", "biological", or a list of names from `biosym.operators`.
    seed: one seed gives one result, on any number of workers, unless there is a `time_limit`.
    effort: multiplies the default amount of search.
    time_limit: seconds to search for instead, compilation aside.
    workers: threads; by default one a core, up to 8.
    weights: each row's 1/variance, up to a common factor: values, or a column's name.
    progress: True or False for a bar, or a function to call with the share done. By default a bar
        appears when a run on a terminal takes over a second.
    """
    settings, threads = search_settings(operators, seed, effort, time_limit), worker_count(workers)
    data = read_data(X, y, x, weights)
    objective, strategy = Objective(data.X, data.y, data.weights), Shapes()
    load_kernels()
    with reporting(progress) as report:
        budget = Budget(settings.effort * strategy.default_work(*data.X.shape), settings.time_limit, report)
        candidates = strategy.search(
            Task(objective, data.inputs, settings.operators, budget, settings.seed, threads)
        )
    steps, best = choose_front(candidates, data)
    models = [Model(to_fit(step, objective, data), data) for step in steps]
    notes = [*data.notes, *["The search was interrupted; this is the front so far."] * budget.interrupted]
    return Front(models, models[steps.index(best)], data, settings, notes)
