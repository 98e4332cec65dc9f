"""Proving constraints over a whole region: a box is split until intervals settle each of its parts."""

import math
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from biosym._expressions import Expr
from biosym._model.constraints import slopes
from biosym._model.constraints.intervals import STEP, Interval, enclose, in_primitives
from biosym._model.constraints.region import FINITE, POSITIVE, TOLERANCE, Region, Rule

Box = Mapping[str, Interval]
Test = Callable[[Box], np.ndarray]

_MOST_BOXES = 40_000
_MOST_ROUNDS = 60
_BOXES_A_ROUND = 256  # fewer would take no less time
_CUT = 0.4870113  # off centre, so that no cut falls on a turning point at a round number


def unproved(expr: Expr, values: Mapping[str, float], region: Region) -> Rule | None:
    """The first rule that a fitted formula breaks, or that could not be proved for it."""
    for rule in region.broken(expr, values):
        return rule
    law = in_primitives(expr, values)
    if not all(math.isfinite(node.value) for node in law.walk()):
        return Rule(FINITE)
    proof = _Proof(law, region)
    for rule in region.rules:
        try:
            if not proof.holds(rule):
                return rule
        except (slopes.TooLong, OverflowError):
            return rule
    return None


class _Proof:
    def __init__(self, law: Expr, region: Region) -> None:
        self._law, self._region = law, region
        self._columns = [column for column, name in enumerate(region.inputs) if name in law.symbols()]
        self._derivative = cache(self._new_derivative)

    def _new_derivative(self, column: int, order: int) -> Expr:
        if not order:
            return self._law
        whole = slopes.as_sum(self._law)
        for _ in range(order):
            whole = slopes.derivative(whole, self._region.inputs[column])
        return slopes.factored(whole)

    def _signed(self, sign: int, column: int = 0, order: int = 0, strictly: bool = False) -> Test:
        """The test that a derivative has a sign, short of what would move the law by rounding error."""
        region = self._region
        slack = TOLERANCE * region.scale / (region.high[column] - region.low[column] or 1.0) ** order

        def test(box: Box) -> np.ndarray:
            low, high = enclose(self._derivative(column, order), box)
            least = low if sign > 0 else -high
            return np.asarray(least > 0 if strictly else least >= -slack)

        return test

    def holds(self, rule: Rule) -> bool:
        kind, column = rule
        if kind == FINITE:
            return self._everywhere(
                lambda box: np.isfinite(np.maximum(*map(np.abs, enclose(self._law, box))))
            )
        if kind == POSITIVE:
            return self._everywhere(self._signed(1))
        if kind == "zero_at_zero":
            return all(self._everywhere(self._signed(sign), zero=column) for sign in (1, -1))
        if column not in self._columns:
            return True
        if kind == "saturating":
            return self.holds(Rule("increasing", column)) or self.holds(Rule("decreasing", column))
        if kind == "unimodal":
            # There is no trough where the law rises, falls or bends down. With kinks, a flat stretch may be one.
            kinked = bool(self._law.operators() & {"relu", STEP})
            tests = (
                self._signed(1, column, 1),
                self._signed(-1, column, 1, kinked),
                self._signed(-1, column, 2),
            )
            return self._everywhere(lambda box: tests[0](box) | tests[1](box) | tests[2](box))
        sign = 1 if kind in ("increasing", "convex") else -1
        return self._everywhere(self._signed(sign, column, 1 if kind.endswith("creasing") else 2))

    def _everywhere(self, test: Test, zero: int = -1) -> bool:
        """Whether the test passes on boxes that cover the region, or its face where input `zero` is 0."""
        region, columns = self._region, self._columns
        names, moves = [region.inputs[column] for column in columns], np.array(columns) != zero
        low, high = (ends[None, columns] * moves for ends in (region.low, region.high))
        sides = np.flatnonzero(high[0] > low[0])

        def fails(low: np.ndarray, high: np.ndarray) -> np.ndarray:
            box = dict(zip(names, zip(low.T, high.T, strict=True), strict=True))
            return ~np.broadcast_to(test(box), len(low))

        tried = 0
        for _ in range(_MOST_ROUNDS):
            open_ = fails(low, high)
            if not open_.any():
                return True
            low, high, tried = low[open_], high[open_], tried + len(low)
            middle = low + _CUT * (high - low)
            # A box that has shrunk to a point and still fails is a counterexample.
            if tried > _MOST_BOXES or not len(sides) or fails(middle, middle).any():
                return False
            low, high = _split(low, high, _side_to_cut(low, high, sides, fails))
            while len(low) < _BOXES_A_ROUND and len(sides) == 1:
                low, high = _split(low, high, np.full(len(low), sides[0]))
        return False


def _side_to_cut(
    low: np.ndarray,
    high: np.ndarray,
    sides: np.ndarray,
    fails: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """For each box, an input whose width alone is the trouble, or else any. Ties take turns at random."""
    if len(sides) == 1:
        return np.full(len(low), sides[0])
    blame = np.random.default_rng(len(low)).random((len(sides), len(low)))
    middle = low + _CUT * (high - low)
    for row, side in zip(blame, sides, strict=True):
        row += fails(*(np.where(np.arange(low.shape[1]) == side, ends, middle) for ends in (low, high)))
    return np.asarray(sides[blame.argmax(axis=0)])


def _split(low: np.ndarray, high: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two boxes from each. A side that spans decades is cut by ratio, since laws change most near 0."""
    by_ratio = (low >= 0) & (high > 4 * low)
    floor = np.maximum(low, 1e-3 * high)
    cuts = np.where(by_ratio, np.abs(floor) ** _CUT * np.abs(high) ** (1 - _CUT), low + _CUT * (high - low))
    chosen = np.arange(low.shape[1]) == sides[:, None]
    return np.vstack([low, np.where(chosen, cuts, low)]), np.vstack([np.where(chosen, cuts, high), high])
