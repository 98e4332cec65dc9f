"""Fewer parameters for the same terms: constants that are one, or that are exactly 1.

A rate that leaves one state as fast as it enters another is a conservation law, and needs little
evidence. Any other coincidence holds only in special units, so it earns no more than its Bayes factor:
nothing unless the data pin the constants down.
"""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from biosym._search.systems.sketch import ROUND, Link, Sketch

# The prior odds of each coincidence, per unit of the constant's logarithm.
_ODDS_OF_CONSERVED = 3.0
_ODDS_OF_ONE = 1.2
_ODDS_OF_EQUAL = 0.8  # to any other constant
_SPECIAL_UNITS = 3.0  # nats, paid once
_LEAST_COST = 0.3
_LOOSEST = 0.15  # relative error, beyond which the normal approximation says nothing

_Move = tuple[int, int, float]  # a constant, the one that it follows or ROUND, and the cost


def tighten(
    sketch: Sketch, covariance: np.ndarray, price: float, equations: Collection[int]
) -> tuple[Sketch, float] | None:
    """The best ties and roundings of a sketch whose constants are all free, and the nats they should gain.

    `price` is the cost of a parameter, and `equations` are the holes that are one state's gains and losses.
    """
    sizes = np.where(sketch.constants == 0, 1.0, sketch.constants)
    state = _State(
        sketch, np.clip(covariance[: len(sizes), : len(sizes)] / np.outer(sizes, sizes), -1e60, 1e60), price
    )
    while state.take(state.conserved(equations)):
        pass
    plain = state.sketch(0.0), state.gain
    while state.take(state.coincidences()):
        pass
    special = state.sketch(_SPECIAL_UNITS), state.gain - _SPECIAL_UNITS
    best = max(plain, special, key=lambda option: option[1])
    return best if best[1] > 0 else None


class _State:
    """The constants relative to their fitted values, as a normal distribution that each move conditions."""

    def __init__(self, sketch: Sketch, covariance: np.ndarray, price: float) -> None:
        self._loose, self._price, self._constants = sketch, price, sketch.constants
        # A last constant, exactly 1, stands for ROUND.
        self._sizes = np.append(np.abs(sketch.constants), 1.0)
        self._means, self._covariance = np.ones(len(self._sizes)), np.pad(covariance, (0, 1))
        self._links, self._surcharge, self.gain = list(sketch.links), 0.0, 0.0

    def _free(self) -> list[int]:
        return [i for i, link in enumerate(self._links) if link.slot == i]

    def conserved(self, equations: Collection[int]) -> list[_Move]:
        terms = self._loose.terms
        free = [i for i in self._free() if i < len(terms) and terms[i][0] in equations]
        return [
            (j, i, self._cost(_ODDS_OF_CONSERVED, self._contrast(j, i)[2]))
            for i in free
            for j in free
            if i < j and terms[i][1] is terms[j][1] and terms[i][1].uses
            if self._constants[i] * self._constants[j] < 0
        ]

    def coincidences(self) -> list[_Move]:
        free, count = self._free(), len(self._loose.terms)
        names = [""] * count + [name for rate in self._loose.places for name in rate.inner]
        moves = []
        for j in free:
            for i in [ROUND, *(i for i in free if i < j and names[i] == names[j])]:
                gap, error = self._contrast(j, i)[1:]
                if abs(gap) < 4 * error < 4 * _LOOSEST:
                    odds = _ODDS_OF_ONE if i == ROUND else _ODDS_OF_EQUAL / (len(self._links) - 1)
                    moves.append((j, i, self._cost(odds, error)))
        return moves

    def _cost(self, odds: float, error: float) -> float:
        return max(self._price - math.log(odds / error), _LEAST_COST)

    def _contrast(self, j: int, i: int) -> tuple[float, float, float]:
        """Constant j is as large as constant i if `mean[j] = multiple*mean[i]`. Also the gap, and its error."""
        multiple, c = self._sizes[i] / (self._sizes[j] + 1e-300), self._covariance
        if not 0.2 < multiple < 5:
            return multiple, math.inf, 1.0
        variance = c[j, j] - 2 * multiple * c[i, j] + multiple**2 * c[i, i]
        return multiple, self._means[j] - multiple * self._means[i], math.sqrt(max(variance, 1e-20))

    def take(self, moves: list[_Move]) -> bool:
        """Makes the move that gains most, if any does."""
        contrasts = [self._contrast(*move[:2]) for move in moves]
        gains = [
            self._price - move[2] - (gap / error) ** 2 / 2
            for move, (_, gap, error) in zip(moves, contrasts, strict=True)
        ]
        if not gains or not max(gains) > 0:
            return False
        best = int(np.argmax(gains))
        (j, i, cost), (multiple, gap, error) = moves[best], contrasts[best]
        pull = (self._covariance[j] - multiple * self._covariance[i]) / error
        self._means = self._means - pull * gap / error
        self._covariance = self._covariance - np.outer(pull, pull)
        factor = math.copysign(1.0, self._constants[j] * (1.0 if i == ROUND else self._constants[i]))
        self._links = [Link(i, link.factor * factor) if link.slot == j else link for link in self._links]
        self._surcharge += cost
        self.gain += gains[best]
        return True

    def sketch(self, entry: float) -> Sketch:
        slots = {old: new for new, old in enumerate(self._free())} | {ROUND: ROUND}
        links = tuple(Link(slots[slot], factor) for slot, factor in self._links)
        constants = self._constants * self._means[:-1]
        return replace(self._loose, constants=constants, links=links, surcharge=self._surcharge + entry)
