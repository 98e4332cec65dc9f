"""How much searching is left: counted in work, so that results repeat, or else on the clock."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(eq=False)
class Budget:
    """`work` is in node evaluations, and is ignored when there is a limit in `seconds`.

    `report` is told the share spent and the number of shapes fitted so far.
    """

    work: float
    seconds: float | None = None
    report: Callable[[float, int], None] | None = None
    spent: int = 0
    shapes: int = 0
    interrupted: bool = False
    _parent: Budget | None = None

    def __post_init__(self) -> None:
        self._began = time.perf_counter()

    @property
    def used(self) -> float:
        """The share spent."""
        if self.interrupted or (self._parent and self._parent.interrupted):
            return math.inf
        if self.seconds is not None:
            return self.elapsed / max(self.seconds, 1e-9)
        return self.spent / max(self.work, 1)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._began

    @property
    def time_left(self) -> float:
        return math.inf if self.seconds is None else self.seconds - self.elapsed

    @property
    def overdue(self) -> bool:
        """Whether to drop work in hand. Never so for counted work, whose result must not depend on timing."""
        return self.used == math.inf or (self.seconds is not None and self.used >= 1)

    def spend(self, work: int, shapes: int = 0) -> None:
        self.spent += work
        self.shapes += shapes
        if self._parent:
            self._parent.spend(work, shapes)
        if self.report:
            self.report(min(self.used, 1.0), self.shapes)

    def backdate(self, seconds: float) -> None:
        """Counts time that went by before, up to a third of the limit, so that some search is still made."""
        self._began -= min(seconds, (self.seconds or 0.0) / 3)

    def part(self, share: float, spared: float = 0.0) -> Budget:
        """A budget for a share of what is left. What it spends is booked here too.

        Under a time limit, so many seconds are `spared` first, but at most half of those left.
        """
        left = max(0.0, 1 - self.used)
        share *= max(left - spared / self.seconds, left / 2) if self.seconds else left
        return Budget(self.work * share, self.seconds and self.seconds * share, _parent=self)

    @property
    def whole(self) -> Budget:
        """The budget that this one is a part of, or else itself."""
        return self._parent or self

    def interrupt(self) -> None:
        self.interrupted = True
        if self._parent:
            self._parent.interrupt()
