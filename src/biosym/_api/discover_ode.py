"""From time courses to the differential equations behind them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from biosym._arguments.courses import (
    for_courses,
    precision_columns,
    read_courses,
    with_interpolation,
    with_precision,
)
from biosym._arguments.design import read_design
from biosym._arguments.runs import check_default_states, gather, has_names, state_columns
from biosym._arguments.settings import fit_options, search_settings, worker_count
from biosym._errors import InputError
from biosym._inference.findings import conclude
from biosym._inference.system_variation import Variation
from biosym._model.dynamics.shooting import load_integrator
from biosym._results.system import System
from biosym._search.budget import Budget
from biosym._search.systems.finishing import Finisher
from biosym._search.systems.search import Search, default_work
from biosym._support.progress import reporting

MAX_VARIABLES = 12
_LEAST_TIMES = 48  # in a run, between which the weak form integrates


def discover_ode(
    X: Any,
    t: Any = None,
    *,
    time: str | None = None,
    run: str | Sequence[str] | None = None,
    states: str | Sequence[str] | Mapping[str, str] | None = None,
    inputs: str | Sequence[str] | Mapping[str, Any] | None = None,
    interpolation: str | Mapping[str, str] | None = None,
    operators: str | Iterable[str] = "plain",
    known_laws: bool = True,
    noise: str = "auto",
    robust: bool = True,
    sigma: Any = None,
    trials: Any = None,
    group: str | Sequence[str] | None = None,
    shared: str | Iterable[str] | None = None,
    subject: str | Sequence[str] | None = None,
    random: str | Iterable[str] | None = None,
    covariates: str | Iterable[str] | None = None,
    seed: int = 0,
    effort: float = 1.0,
    time_limit: float | None = None,
    workers: int | None = None,
    progress: bool | Callable[[float], None] | None = None,
) -> System:
    """Find the differential equations behind time courses. Ctrl-C returns the best found so far.

    X: the readings, with a row for each time and a column for each state (x0, x1, ...); a table or the
        path of a file; or a list of these, one for each run. Values may be missing.
    t, time: the times, or a list of them for each run; or else the name of a table's time column.
        They may be uneven, unsorted and repeated.
    run: the column or columns that tell a table's runs apart. Each run has initial values of its own.
    states: the states' columns, by default the other numeric ones; or names for an array's columns.
    inputs: measured drivers, such as a dose: column names, or a mapping from names to values.
    interpolation: "held" or "linear", for all inputs or by name. By default, one that seldom changes is held.
    known_laws: whether named systems, such as Lotka-Volterra, are tried first and favoured.
    noise: "auto", "constant", "proportional", "combined" or "poisson".
    robust: whether to allow for gross outliers, and for errors that are correlated in time.
    sigma, trials: as for `biosym.fit`; either may be a mapping by measured column.
    group, shared, subject, random, covariates: as for `biosym.fit`.
    operators, seed, effort, time_limit, workers, progress: as for `biosym.discover`.
    """
    settings = search_settings(operators, seed, effort, time_limit, known_laws)
    options, threads = fit_options(noise, robust, group, shared, subject, random), worker_count(workers)
    table, clock, runs, drivers = gather(X, t, time, run, inputs)
    design = read_design(table, group, subject, covariates)
    taken = [clock, *runs, *drivers, *(each.label for each in design.columns)]
    columns = state_columns(table, X, states, [*taken, *precision_columns(table, sigma, trials)])
    guessed = states is None and has_names(X)
    if guessed:
        check_default_states(table, list(columns.values()))
    if len(columns) + len(drivers) > MAX_VARIABLES:
        raise InputError(
            f"The data have {len(columns) + len(drivers)} states and inputs; the limit is {MAX_VARIABLES}. "
            "Name fewer columns with states. Wells or flasks go one below another, with a column for run."
        )
    courses, rows = read_courses(
        table, clock, runs, columns, {str(label): label for label in drivers}, design
    )
    courses = with_precision(with_interpolation(courses, interpolation), sigma, trials, table, rows)
    for name, seen in zip(columns, courses.seen.T, strict=True):
        if not seen.any():
            raise InputError(
                f"{name!r} has no readings. Leave it out of states, or give its equation to fit_ode."
            )
    notes = [f"States: {', '.join(columns)}."] if guessed else []
    options = for_courses(options, courses)
    load_integrator()
    with ExitStack() as stack, np.errstate(all="ignore"):
        mapper = stack.enter_context(ThreadPoolExecutor(threads, "biosym")).map if threads > 1 else map
        report = stack.enter_context(reporting(progress))
        variation, turns = Variation(courses, options), 2 if design.columns else 1
        for turn in range(turns):
            seconds = settings.time_limit and settings.time_limit / turns
            shown = report and partial(_of_turn, report, turn, turns)
            budget = Budget(settings.effort * default_work(courses) / turns, seconds, shown)
            finer, rows = variation.pooled.refined(_LEAST_TIMES)
            search = Search(finer, settings, options, budget, mapper, threads)
            try:
                search.run()
            except KeyboardInterrupt:
                budget.interrupt()
            search.conclude()
            finisher = Finisher(search, variation.pooled, rows, options)
            ranking = finisher.ranking()
            if design.columns:
                variation.weigh([each.fit for each in (*ranking.rivals, *ranking.others, *finisher.named())])
            if budget.interrupted:
                break
        if design.columns:
            ranking = variation.ranking()
        if not (stretches := ranking.best.predictor.stretches).whole:
            notes.append(
                "No system followed whole runs, as happens with chaos or chance events, so they were fitted in "
                f"{len(stretches.firsts)} stretches. rmse is still that of whole runs."
            )
        if budget.interrupted:
            notes.append("The search was interrupted; this is the best so far.")
        findings = conclude(ranking, settings, options, notes)
    return System(findings.best, findings)


def _of_turn(report: Callable[[float, int], None], turn: int, turns: int, share: float, count: int) -> None:
    report((turn + share) / turns, count)
