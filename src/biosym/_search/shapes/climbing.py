"""Searching among ratios of polynomials, a few well-chosen children at a time."""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, cycle

import numpy as np

from biosym._kernels.tokens import Programs
from biosym._model.objective import Effort, Objective
from biosym._search.budget import Budget
from biosym._search.shapes.additions import Additions, other_powers, removals
from biosym._search.shapes.clues import Clues
from biosym._search.shapes.columns import functions, monomials
from biosym._search.shapes.encoding import Encoder
from biosym._search.shapes.factoring import regroupings
from biosym._search.shapes.growing import CLIMB
from biosym._search.shapes.leaders import Entry, Leaders
from biosym._search.shapes.library import Library
from biosym._search.shapes.polynomials import flattened
from biosym._search.shapes.screening import MOST_COST, Batch, Results, Screen
from biosym._search.shapes.shape import Shape, Term, columns, normalise
from biosym._search.shapes.tangents import Tangent
from biosym._search.workers import Workers

_EFFORT = Effort(starts=1, probes=4, steps=16, tolerance=1e-3)
_FIRST_LENGTH, _LENGTHENING = 70, 1.25  # parents in a climb
_SHORT_LENGTH = 25
_FUNCTIONS_UP_TO = 1700  # rows
_KEPT_PER_LEVEL = 3
# A row's weight falls with its response beyond this many standard deviations of them all.
_TEMPERS = (0.3, 0.1, math.inf, 0.03, 1.0)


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
        self.workers = Workers(1, Budget(math.inf))
        self._monomials = lru_cache(8)(partial(monomials, objective.parts[-1], library))
        self._functions = lru_cache(8)(partial(functions, objective.parts[-1], library))

    def children(self, parent: Entry, screen: Screen, ratios_only: bool) -> Results:
        """Fits the few neighbours that promise most to first order."""
        # A program is left with the last group's values.
        shape, objective = parent.shape, screen.objective.parts[-1]
        program, shapes = Programs.join([self._encoder.program(shape)]), list[Shape]()
        with np.errstate(all="ignore"):
            tangent = Tangent(objective, program.tokens)
            if tangent.is_finite:
                inputs = tuple(self._clues.all_inputs(columns(shape), program))
                additions = Additions(shape, tangent, objective.X)
                shapes += additions.of_monomials(self._monomials(inputs), not ratios_only)
                if not ratios_only and len(objective.y) <= _FUNCTIONS_UP_TO:
                    shapes += additions.of_functions(self._functions(inputs))
                others = chain(removals(shape, tangent), other_powers(shape, self._library, not ratios_only))
                shapes += map(normalise, chain(others, regroupings(shape)))
        batch = Batch(self._encoder, shapes)
        batch.work += tangent.work
        reach = max(MOST_COST, program.tokens["cost"].sum())
        return screen.fit(batch, screen.unseen(batch, reach, parent.loss), _EFFORT, self.workers)

    def climbs(self, leaders: Leaders, ratios_only: bool) -> Iterator[tuple[Shape, int]]:
        """Climbs again and again, from a constant or from the leader. Yields each parent, and its work.

        Each climb has a hall of its own, since powers and exponentials fit better than half a ratio does.
        One that does not arrive soon seldom does, and other weights on the rows lead the next another way.
        """
        climb = partial(self._climb, ratios_only=ratios_only)
        tried: set[tuple[int, int]] = set()
        for number, temper in enumerate(cycle(_TEMPERS)):
            length = int((_FIRST_LENGTH if ratios_only else _SHORT_LENGTH) * _LENGTHENING**number)
            if not (yield from climb((Term(),), temper, length)):
                return
            if ratios_only and leaders.best.curve not in tried:
                tried.add(leaders.best.curve)
                yield from climb(flattened(leaders.best.shape), math.inf, _SHORT_LENGTH)

    def _climb(
        self, start: Shape, temper: float, length: int, ratios_only: bool
    ) -> Generator[tuple[Shape, int], None, bool]:
        """Returns whether any shape was left to expand."""
        objective = _tempered(self._objective, temper)
        screen, hall = Screen(objective, self._random), Leaders(objective.size, [CLIMB])
        batch = Batch(self._encoder, [start])
        results = screen.fit(batch, screen.unseen(batch, math.inf), _EFFORT, Workers(1, Budget(math.inf)))
        for _ in range(length):
            hall.add_best(results, _KEPT_PER_LEVEL)
            if not (parent := hall.new_curve(CLIMB)):
                return False
            work = screen.work
            results = self.children(parent, screen, ratios_only)
            yield parent.shape, screen.work - work
        return True


def _tempered(objective: Objective, temper: float) -> Objective:
    """Weights between equal and relative. Small responses show the factors that large ones hide."""
    if objective.transform is not None or temper == math.inf:
        return objective
    y = objective.whiten(objective.y)
    relief = 1 / (1 + (y / (temper * np.std(y) or 1.0)) ** 2)
    return replace(objective, weights=relief if objective.weights is None else relief * objective.weights)
