"""Searching among ratios of polynomials, a few well-chosen children at a time."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import cycle

import numpy as np

from biosym._kernels.tokens import Programs
from biosym._model.objective import Effort, Objective
from biosym._search.budget import Budget
from biosym._search.shapes.clues import Clues
from biosym._search.shapes.encoding import Encoder
from biosym._search.shapes.factoring import regroupings
from biosym._search.shapes.growing import RATIO
from biosym._search.shapes.leaders import Entry, Leaders
from biosym._search.shapes.library import Library
from biosym._search.shapes.polynomials import flattened
from biosym._search.shapes.ratios import additions, changes
from biosym._search.shapes.screening import MOST_COST, Batch, Results, Screen
from biosym._search.shapes.shape import Shape, Term, columns, normalise
from biosym._search.shapes.tangents import Tangent, monomials
from biosym._search.workers import Workers

_EFFORT = Effort(starts=1, probes=4, steps=16, tolerance=1e-3)
_FIRST_LENGTH, _LENGTHENING = 70, 1.25  # parents in a climb
_SIMPLIFYING_LENGTH = 25
_KEPT_PER_LEVEL, _GREEDY_EVERY = 3, 2
# A row's weight falls with its response beyond this many standard deviations of them all.
_TEMPERS = (0.3, math.inf, 0.1, 1.0, 0.03)


class Climber:
    """Expands shapes by the moves of `ratios` and `factoring`."""

    def __init__(
        self,
        objective: Objective,
        encoder: Encoder,
        library: Library,
        clues: Clues,
        random: np.random.Generator,
    ) -> None:
        self._objective, self._encoder, self._library = objective, encoder, library
        self._clues, self._random = clues, random
        self._monomials = lru_cache(8)(partial(monomials, objective.parts[-1].X, library))

    def children(self, parent: Entry, screen: Screen, workers: Workers) -> Results:
        """Fits the few neighbours that promise most to first order."""
        # A program is left with the last group's values.
        shape, objective = parent.shape, screen.objective.parts[-1]
        program, shapes = Programs.join([self._encoder.program(shape)]), list[Shape]()
        with np.errstate(all="ignore"):
            tangent = Tangent(objective, program.tokens)
            if tangent.is_finite:
                inputs = self._clues.all_inputs(columns(shape), program)
                shapes += additions(shape, tangent, self._monomials(tuple(inputs)), objective.X)
                shapes += map(normalise, [*changes(shape, tangent, self._library), *regroupings(shape)])
        batch = Batch(self._encoder, shapes)
        batch.work += tangent.work
        reach = max(MOST_COST, program.tokens["cost"].sum())
        return screen.start(batch, screen.unseen(batch, reach, parent.loss), _EFFORT, workers)()

    def climbs(self, leaders: Leaders, budget: Callable[[], Budget]) -> Iterator[tuple[Shape, int]]:
        """Climbs again and again, from a constant or from the leader. Yields each parent, and its work.

        Each climb has a hall of its own, since powers and exponentials fit better than half a ratio does.
        One that does not arrive soon seldom does, and other weights on the rows lead the next another way.
        """
        tried: set[tuple[int, int]] = set()
        for number, temper in enumerate(cycle(_TEMPERS)):
            length = int(_FIRST_LENGTH * _LENGTHENING**number)
            if not (yield from self._climb((Term(),), temper, length, budget)):
                return
            if leaders.best.curve not in tried:
                tried.add(leaders.best.curve)
                yield from self._climb(flattened(leaders.best.shape), math.inf, _SIMPLIFYING_LENGTH, budget)

    def _climb(
        self, start: Shape, temper: float, length: int, budget: Callable[[], Budget]
    ) -> Generator[tuple[Shape, int], None, bool]:
        """Returns whether any shape was left to expand."""
        objective = _tempered(self._objective, temper)
        screen, hall = Screen(objective, self._random), Leaders(objective.size, [RATIO])
        batch = Batch(self._encoder, [start])
        results = screen.start(batch, screen.unseen(batch, math.inf), _EFFORT, Workers(1, Budget(math.inf)))()
        for turn in range(length):
            for i in results.best_of_each_level(_KEPT_PER_LEVEL):
                hall.add(results.entry(i))
            if not (parent := hall.pop_new_curve(RATIO, turn % _GREEDY_EVERY == 0)):
                return False
            work = screen.work
            results = self.children(parent, screen, Workers(1, budget()))
            yield parent.shape, screen.work - work
        return True


def _tempered(objective: Objective, temper: float) -> Objective:
    """Weights between equal and relative. Small responses show the factors that large ones hide."""
    if objective.transform is not None or temper == math.inf:
        return objective
    y = objective.whiten(objective.y)
    relief = 1 / (1 + (y / (temper * np.std(y) or 1.0)) ** 2)
    return replace(objective, weights=relief if objective.weights is None else relief * objective.weights)
