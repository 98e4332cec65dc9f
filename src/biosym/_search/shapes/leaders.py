"""The hall of fame: the best shapes of each complexity level, and the order in which to expand them."""

from __future__ import annotations

import heapq
import math
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from biosym._kernels.tokens import TOKEN
from biosym._search.shapes.encoding import decode
from biosym._search.shapes.growing import SHRINK, STAGES, filled
from biosym._search.shapes.library import Filler
from biosym._search.shapes.normal import normalise
from biosym._search.shapes.shape import Shape, Term, has_special_constant

if TYPE_CHECKING:
    from biosym._search.shapes.screening import Results

LEVEL_WIDTH = 2.5  # nats

NATS_PER_PARAMETER = 4.0  # roughly
_LEVELS_PAST_THE_BEST = 3
_KEPT_PER_LEVEL = 200
_FEW_ROWS = 20
_NATS_IN_REACH = 12.0
USUAL_LEVELS = 12  # few laws lie above, so higher levels get fewer turns
_TURNS_PER_LAG = 10.0  # for each nat a row
_LEVEL_TILT = 0.1
_BY_SCORE = attrgetter("score")


def level_of(costs: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    return ((costs + NATS_PER_PARAMETER * parameters) / LEVEL_WIDTH).astype(int)


@dataclass(slots=True, eq=False)
class Entry:
    """A fitted shape. Most are never looked at again, so it is put together only on demand."""

    score: float
    loss: float
    size: int
    level: int
    template: Shape
    filler: Filler | None = None
    program: bytes | None = None

    @property
    def curve(self) -> tuple[int, int]:
        """The same for every way of writing one curve."""
        return round(3e3 * math.log(self.loss + 1e-300)), self.size

    @property
    def shape(self) -> Shape:
        if self.program is not None:
            whole = filled(self.template, self.filler) if self.filler else self.template
            self.template, self.program = normalise(decode(whole, np.frombuffer(self.program, TOKEN))), None
        return self.template


class Leaders:
    def __init__(self, rows: int, stages: Iterable[int] = STAGES) -> None:
        self.best = Entry(math.inf, math.inf, 1, 0, (Term(),))
        self._levels: dict[int, list[Entry]] = defaultdict(list)
        self._queues: dict[int, dict[int, list[tuple[float, int, Entry]]]] = {
            stage: defaultdict(list) for stage in stages
        }
        self._popped: set[tuple[int, int]] = set()
        self._turns: list[Counter[int]] = [Counter() for _ in STAGES]
        self._curves: Counter[tuple[int, int]] = Counter()
        self._rows = rows
        self._tickets = count()
        self._picks = [count() for _ in STAGES]
        self._caution = LEVEL_WIDTH * max(rows / _FEW_ROWS - 1, 0)
        self._repeat_handicap = 0.02 * rows

    def admits(self, score: float, level: int) -> bool:
        entries = self._levels[level]
        return len(entries) < _KEPT_PER_LEVEL or score < entries[-1].score

    def add(self, entry: Entry, queue: bool = True) -> None:
        insort(self._levels[entry.level], entry, key=_BY_SCORE)
        del self._levels[entry.level][_KEPT_PER_LEVEL:]
        self.best = min(self.best, entry, key=_BY_SCORE)
        if queue:
            self.queue(entry)

    def add_best(self, results: Results, per_level: int) -> None:
        for i in results.best_of_each_level(per_level):
            if self.admits(results.scores[i], results.levels[i]):
                self.add(results.entry(i))

    def queue(self, entry: Entry, handicap: float = 0.0) -> None:
        """Makes it a parent in its turn, whether or not it is a leader."""
        # The same curve written another way has other neighbours, but is less likely to bring news.
        curve = entry.curve
        handicap += self._repeat_handicap * self._curves[curve]
        item = (entry.score + handicap, next(self._tickets), entry)
        self._curves[curve] += 1
        for queues in self._queues.values():
            heapq.heappush(queues[entry.level], item)

    def parents(self, stage: int) -> Iterator[Entry]:
        """The leaders that wait for this stage, in turns: the best of all, and then of some level."""
        queues, pick = self._queues[stage], next(self._picks[stage])
        while ready := [level for level, queue in queues.items() if queue]:
            if pick % 2:
                level = self._next_level(stage, ready)
            else:
                # With little noise any ornament pays, so every other time weigh it as if rows were few.
                surcharge = self._caution if pick % 4 else 0.0
                level = min(ready, key=lambda level: queues[level][0][0] + surcharge * level)
            entry = heapq.heappop(queues[level])[2]
            # A special constant must be earned anew, so it is the twin with a fitted one that grows.
            if stage == SHRINK or not has_special_constant(entry.shape):
                yield entry

    def _next_level(self, stage: int, ready: list[int]) -> int:
        """Levels take turns. One waits longer as its next shape falls behind the simpler ones."""
        queues, turns = self._queues[stage], self._turns[stage]
        near = {level for level in ready if level <= self.best.level + _LEVELS_PAST_THE_BEST} or {min(ready)}
        front, waits = math.inf, {}
        for level in range(max(near) + 1):
            if entries := self._levels.get(level):
                front = min(front, entries[0].score)
            if level in near:
                lag = max(queues[level][0][0] - front, 0.0) / self._rows
                waits[level] = turns[level] + _TURNS_PER_LAG * lag + _LEVEL_TILT * level
        level = min(waits, key=waits.__getitem__)
        # A level that opens late joins the round, and does not catch up on the turns it missed.
        now = min((turns[each] for each in near if turns[each]), default=0)
        turns[level] = max(turns[level], now) + 1 + max(level - USUAL_LEVELS, 0) // 3
        return level

    def new_curve(self, stage: int) -> Entry | None:
        """The next parent, for moves that do not depend on how a curve is written."""
        for entry in self.parents(stage):
            if entry.curve not in self._popped:
                self._popped.add(entry.curve)
                return entry
        return None

    def finalists(self, overall: int, per_level: int) -> list[Entry]:
        """The best few of all and of each level, best first, and only one way of writing each curve."""
        chosen: list[Entry] = []
        taken: Counter[int] = Counter()
        losses: dict[int, list[float]] = defaultdict(list)
        for entry in sorted(
            (each for level in self._levels.values() for each in level[:overall]), key=_BY_SCORE
        ):
            if entry.score < self.best.score + _NATS_IN_REACH and len(chosen) < overall:
                wanted = True
            elif entry.level > USUAL_LEVELS:
                wanted = entry.level < self.best.level and not taken[entry.level] + taken[entry.level ^ 1]
            else:
                wanted = taken[entry.level] < per_level and entry.level < self.best.level + 3
            if wanted and not any(
                math.isclose(entry.loss, loss, rel_tol=1e-6) for loss in losses[entry.size]
            ):
                chosen.append(entry)
                taken[entry.level] += 1
                losses[entry.size].append(entry.loss)
        return chosen
