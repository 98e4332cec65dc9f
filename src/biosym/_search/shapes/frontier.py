"""Which shape to expand next: the best of each complexity level in turn, and the best of all between."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count

import numpy as np

from biosym._search.shapes.encoding import decode
from biosym._search.shapes.growing import filled
from biosym._search.shapes.library import Filler
from biosym._search.shapes.shape import Shape, normalise

LEVEL_WIDTH = 2.5  # nats
SHRINK, NEAR, WIDE = range(3)
_LEVELS_PAST_THE_BEST = 3


@dataclass(slots=True, eq=False)
class Entry:
    """A fitted shape. Most are never looked at again, so it is put together only on demand."""

    score: float
    loss: float
    level: int
    template: Shape
    filler: Filler | None = None
    program: np.ndarray | None = None
    polished: bool = False
    stages: int = 0  # a bit for each stage of expansion done

    @property
    def shape(self) -> Shape:
        if self.program is not None:
            whole = filled(self.template, self.filler) if self.filler else self.template
            self.template, self.program = normalise(decode(whole, self.program)), None
        return self.template


class Frontier:
    def __init__(self) -> None:
        self._queues: dict[tuple[int, int], list[tuple[float, int, Entry]]] = defaultdict(list)
        self._turns: Counter[tuple[int, int]] = Counter()
        self._tickets = count()
        self._picks = count()

    def push(self, entry: Entry, stage: int, handicap: float = 0.0) -> None:
        heapq.heappush(self._queues[stage, entry.level], (entry.score + handicap, next(self._tickets), entry))

    def pop(self, stage: int, best_level: int, greedy: bool) -> Entry | None:
        """The next entry for a stage: the best of any level if `greedy`, else of the level whose turn it is."""
        ready = [key for key, queue in self._queues.items() if key[0] == stage and queue]
        if not ready:
            return None
        if greedy:
            key = min(ready, key=lambda key: self._queues[key][0][0])
        else:
            near = [key for key in ready if key[1] <= best_level + _LEVELS_PAST_THE_BEST] or [min(ready)]
            key = min(near, key=lambda key: (self._turns[key], key))
            # A level that opens late joins the round, and does not catch up on the turns it missed.
            self._turns[key] = max(self._turns[key], max(self._turns[each] for each in near) - 1) + 1
        return heapq.heappop(self._queues[key])[2]
