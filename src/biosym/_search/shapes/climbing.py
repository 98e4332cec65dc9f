"""Searching among ratios of polynomials, a few well-chosen children at a time."""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, cycle
from typing import NamedTuple

import numpy as np

from biosym._kernels.tokens import Programs
from biosym._model.objective import Effort, Objective
from biosym._search.shapes.additions import Additions, other_powers, removals
from biosym._search.shapes.clues import Clues
from biosym._search.shapes.columns import functions, monomials
from biosym._search.shapes.encoding import Encoder
from biosym._search.shapes.factoring import regroupings
from biosym._search.shapes.growing import CLIMB
from biosym._search.shapes.leaders import Entry, Leaders
from biosym._search.shapes.library import Library
from biosym._search.shapes.normal import normalise
from biosym._search.shapes.polynomials import flattened, without_minus
from biosym._search.shapes.relaxing import binding_polynomials, power_laws
from biosym._search.shapes.screening import MOST_COST, Batch, Screen
from biosym._search.shapes.shape import SUM, Factor, Shape, Term, columns
from biosym._search.shapes.shrinking import with_round_values
from biosym._search.shapes.tangents import Tangent
from biosym._search.tempering import tempered

CLIMBING = Effort(starts=1, probes=4, steps=16, tolerance=1e-3)
_FIRST_LENGTH, _LENGTHENING = 70, 2.0  # parents in a climb, and the factor for each round of the views
_SHORT_LENGTH = 25
_FUNCTIONS_UP_TO = 1700  # rows
_KEPT_PER_LEVEL = 3


class _View(NamedTuple):
    """How a climb sees the response: to a power, and with relative weights above a quantile of its size.

    Small responses show the factors that large ones hide. A reciprocal, as in Lineweaver and Burk's plot,
    makes a divisor's terms linear, and a square does so for those under a root.
    """

    tempered_from: float
    power: int = 1


_PLAIN = _View(1.0)
_FOR_RATIOS = (_View(0.6), _View(0.35), _PLAIN, _View(0.6, -1), _View(0.2))
_FOR_FUNCTIONS = (_View(0.6), _View(0.3, -1), _View(0.3, 2), _View(0.1), _View(0.3, -2), _PLAIN)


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
        self._monomials = lru_cache(8)(partial(monomials, objective.parts[-1], library))
        self._functions = lru_cache(8)(partial(functions, objective.parts[-1], library))

    def children(self, parent: Entry, screen: Screen, ratios_only: bool) -> tuple[Batch, np.ndarray]:
        """The few neighbours that promise most to first order, and which of them are worth a fit."""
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
                if ratios_only:
                    shapes += map(normalise, binding_polynomials(shape, self._library, inputs))
        batch = Batch(self._encoder, shapes)
        batch.work += tangent.work
        reach = max(MOST_COST, program.tokens["cost"].sum())
        return batch, screen.unseen(batch, reach, parent.loss)

    def climbs(self, leaders: Leaders, main: Screen, ratios_only: bool) -> Iterator[list[Shape]]:
        """Climbs again and again, from a constant or from the leader. Yields each parent as its children start.

        Each climb has a hall of its own, since powers and exponentials fit better than half a ratio does.
        One that does not arrive soon seldom does, and other weights on the rows lead the next another way.
        """
        climb = partial(self._climb, main=main, ratios_only=ratios_only)
        tried: set[tuple[int, int]] = set()
        views = _FOR_RATIOS if ratios_only else _FOR_FUNCTIONS
        for number, view in enumerate(cycle(views if self._objective.transform is None else [_PLAIN])):
            length = int(
                (_FIRST_LENGTH if ratios_only else _SHORT_LENGTH) * _LENGTHENING ** (number / len(views))
            )
            if not (yield from climb((Term(),), view, length)) and view.power == 1:
                return
            if ratios_only and leaders.best.curve not in tried:
                tried.add(leaders.best.curve)
                yield from climb(flattened(leaders.best.shape), _PLAIN, _SHORT_LENGTH)

    def _climb(
        self, start: Shape, view: _View, length: int, main: Screen, ratios_only: bool
    ) -> Generator[list[Shape], None, bool]:
        """Returns whether any shape was left to expand. The `main` screen lends its workers, and books the work."""
        objective = _viewed(self._objective, view)
        screen, hall = Screen(objective, self._random, main.workers), Leaders(objective.size, [CLIMB])
        starts = [start]
        if not columns(start):
            inputs = self._clues.all_inputs(set(), Programs.join([self._encoder.program((Term((), 0.0),))]))
            starts += map(normalise, power_laws(objective.parts[0], self._library, inputs))
        batch = Batch(self._encoder, starts)
        results = screen.start(batch, screen.unseen(batch, math.inf), CLIMBING)
        for _ in range(length):
            hall.add_best(results(), _KEPT_PER_LEVEL)
            if not (parent := hall.new_curve(CLIMB)):
                return False
            screen.workers, before = main.workers, screen.planned
            results = screen.start(*self.children(parent, screen, ratios_only), CLIMBING)
            main.book(screen.planned - before)
            yield list(_roots(parent.shape, view.power))
        return True


def _viewed(objective: Objective, view: _View) -> Objective:
    if view == _PLAIN:
        return objective
    weights = tempered(objective, view.tempered_from).weights
    with np.errstate(all="ignore"):
        y, weights = objective.y**view.power, weights * objective.y ** (2 - 2 * view.power)
        usable = np.isfinite(y**2 * weights)
    return replace(objective, y=np.where(usable, y, 0.0), weights=np.where(usable, weights, 0.0))


def _roots(shape: Shape, power: int) -> Iterator[Shape]:
    """The response, if its `power` has this shape."""
    if power == 1:
        yield shape
        return
    for base in dict.fromkeys([shape, tuple(map(without_minus, flattened(shape)))]):
        root = normalise((Term((Factor(SUM, base, 1 / power),), 1.0),))
        yield root
        # A divisor may change sign among the rows only if nothing in it is fitted.
        yield normalise(with_round_values(root, 0.02))
