"""Fitting batches on several cores. Kernels release the GIL, so threads do, and nothing is forked or pickled."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np

from biosym._fitting.objective import Effort, Fits, Objective
from biosym._kernels.tokens import Programs
from biosym._search.budget import Budget

_ROWS_PER_TASK = 25_000  # programs times rows: a few milliseconds, so that stopping is prompt


class Workers:
    """Once the budget's clock runs out, or Ctrl-C is pressed, fits that have not begun count as failed."""

    def __init__(self, count: int, budget: Budget) -> None:
        self._pool = ThreadPoolExecutor(count, "biosym") if count > 1 else None
        self.budget = budget

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def fit(
        self, objective: Objective, programs: Programs, effort: Effort, seeds: np.ndarray, goal: float
    ) -> Callable[[], Fits]:
        """Starts fitting, and returns the function that waits for the result."""
        count = len(seeds)
        losses, sizes, goals = np.full(count, np.inf), np.ones(count, np.int64), np.full(count, goal)

        def task(part: slice) -> int:
            if self.budget.overdue:
                return 0
            losses[part], sizes[part], work = objective.fit(
                programs.select(part), effort, seeds[part], goals[part]
            )
            return work

        step = max(1, _ROWS_PER_TASK // len(objective.y))
        parts = [slice(first, first + step) for first in range(0, count, step)]
        if self._pool is None:
            fits = Fits(losses, sizes, sum(map(task, parts)))
            return lambda: fits
        futures = [self._pool.submit(task, part) for part in parts]
        return lambda: Fits(losses, sizes, sum(future.result() for future in futures))
