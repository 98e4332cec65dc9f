"""Fitting a search's batches on a user's executor. The search itself stays here, so its result is the same."""

from collections.abc import Callable
from concurrent.futures import Executor, wait
from dataclasses import replace

import numpy as np

from biosym._kernels.tokens import Programs
from biosym._model.objective import Effort, Fits, Objective
from biosym._search.budget import Budget

_ROWS_PER_TASK = 200_000  # programs times rows: enough to be worth the trip
_POLL_SECONDS = 0.1


def fit_on(
    executor: Executor,
    budget: Budget,
    objective: Objective,
    programs: Programs,
    effort: Effort,
    seeds: np.ndarray,
    goal: float,
) -> Callable[[], Fits]:
    """As `Workers.fit`. Each task takes a copy of its programs, and their fitted values are written back."""
    count, step = len(seeds), max(1, _ROWS_PER_TASK // len(objective.y))
    bare, sent = replace(objective), {}  # without the arrays that it has cached
    for first in range(0, 0 if budget.overdue else count, step):
        part = slice(first, first + step)
        lengths = programs.stops[part] - programs.starts[part]
        stops = np.cumsum(lengths)
        places = np.repeat(programs.stops[part] - stops, lengths) + np.arange(stops[-1])
        packed = Programs(programs.tokens[places], stops - lengths, stops)
        sent[executor.submit(_fit, bare, packed, effort, seeds[part], goal)] = part, places

    def result() -> Fits:
        losses, sizes, work = np.full(count, np.inf), np.ones(count, np.int64), 0
        while wait(sent, _POLL_SECONDS).not_done and not budget.overdue:
            pass
        for future, (part, places) in sent.items():
            if future.done():
                programs.tokens["value"][places], (losses[part], sizes[part], spent) = future.result()
                work += spent
            future.cancel()
        return Fits(losses, sizes, work)

    return result


def _fit(
    objective: Objective, programs: Programs, effort: Effort, seeds: np.ndarray, goal: float
) -> tuple[np.ndarray, Fits]:
    # Arrays may arrive read-only, for which the kernel would be compiled anew.
    programs = Programs(*(np.array(each) for each in programs))
    fits = objective.fit(programs, effort, np.array(seeds), np.full(len(seeds), goal))
    return np.array(programs.tokens["value"]), fits
