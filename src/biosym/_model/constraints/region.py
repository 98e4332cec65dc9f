"""Where the constraints must hold, and a grid over that region on which most breaches show."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from biosym._expressions import Expr, evaluate
from biosym._kernels.tokens import Programs
from biosym._model.grids import covering
from biosym._model.objective import Objective
from biosym._model.observations import Data
from biosym._model.settings import Knowledge

KINDS = ("increasing", "decreasing", "concave", "convex", "saturating", "unimodal", "zero_at_zero")
POSITIVE, FINITE = "positive", "finite"
TOLERANCE = 1e-10  # of the response's size; anything less is rounding error

_STEPS = 24
_LINES = 4
_DOUBLINGS = 2.0 ** np.arange(0, 31, 2)
_SETTLED = 1e-5  # far out, terms that cancel leave this much rounding error
_SHRINKING = 0.8


class Rule(NamedTuple):
    """One constraint, on the input in `column` or, with -1, on the response."""

    kind: str
    column: int = -1


class Region:
    """The data's range, widened to the stated domain."""

    def __init__(self, knowledge: Knowledge, data: Data) -> None:
        self.inputs, self._X = data.inputs, data.X[:: 1 + len(data.y) // 2000]
        self.scale = float(np.abs(data.y).max()) or 1.0
        self.rules = [Rule(FINITE), Rule(POSITIVE)] if knowledge.positive else [Rule(FINITE)]
        self.low, self.high = data.X.min(axis=0), data.X.max(axis=0)
        for column, name in enumerate(data.inputs):
            kinds = knowledge.constraints.get(name, ())
            self.rules += [Rule(kind, column) for kind in kinds]
            ends = [self.low[column], self.high[column], *knowledge.domain.get(name, ())]
            self.low[column], self.high[column] = min(ends), max(ends)
        self._levels = [self._levels_of(column) for column in range(len(data.inputs))]
        self._blocks: dict[Rule, slice] = {}
        self._points = np.empty((0, len(data.inputs)))
        for rule in self.rules:
            start = len(self._points)
            self._points = np.vstack([self._points, self._points_for(rule)])
            self._blocks[rule] = slice(start, len(self._points))

    def _levels_of(self, column: int) -> np.ndarray:
        low = self.low[column]
        levels = covering(self._X[:, column], _STEPS // 2, (low, self.high[column]))
        # Levels that nearly coincide would turn rounding error into curvature.
        return levels[np.append(True, np.diff(levels) > 1e-3 * np.abs(levels[1:] - low))]

    def _points_for(self, rule: Rule) -> np.ndarray:
        """Lines along the rule's input, through two opposite corners and some points between."""
        random, width = np.random.default_rng(0), len(self.inputs)
        if rule.column < 0 and width > 1:
            inside = np.column_stack([random.choice(levels, _STEPS) for levels in self._levels])
            corners = np.where(random.random((_STEPS // 2, width)) < 0.5, self.low, self.high)
            return np.vstack([self.low, self.high, corners, inside])
        column = max(rule.column, 0)
        along = np.zeros(1) if rule.kind == "zero_at_zero" else self._levels[column]
        if rule.kind == "saturating":
            along = np.append(along, along[-1] + (np.ptp(along) or 1.0) * _DOUBLINGS)
        between = np.column_stack([random.choice(levels, _LINES - 2) for levels in self._levels])
        through = np.vstack([self.low, self.high, between])[: self._lines]
        points = np.repeat(through, len(along), axis=0)
        points[:, column] = np.tile(along, len(through))
        return points

    @property
    def _lines(self) -> int:
        return 1 if len(self.inputs) == 1 else _LINES

    @cached_property
    def _grid(self) -> Objective:
        return Objective(self._points, np.zeros(len(self._points)))

    def breach(self, programs: Programs) -> np.ndarray:
        """Each program's worst breach on the grid, as a share of the response's size; 0 if it has none."""
        return np.max([sizes for _, sizes in self._breaches(self._grid.values(programs))], axis=0)

    def broken(self, expr: Expr, values: Mapping[str, float]) -> dict[Rule, float]:
        """The rules that a fitted formula breaks on the grid, and by how much."""
        curve = evaluate(expr, {**values, **dict(zip(self.inputs, self._points.T, strict=True))})
        found = self._breaches(np.broadcast_to(curve, (1, len(self._points))))
        return {rule: float(sizes[0]) for rule, sizes in found if sizes[0]}

    def _breaches(self, curves: np.ndarray) -> Iterator[tuple[Rule, np.ndarray]]:
        for rule, rows in self._blocks.items():
            with np.errstate(all="ignore"):
                values = curves[:, rows] / self.scale
                if rule.column >= 0:
                    lines = values.reshape(len(curves), self._lines, -1)
                    sizes = _along(rule.kind, lines, self._levels[rule.column]).max(axis=1)
                else:
                    sizes = -values.min(axis=1) if rule.kind == POSITIVE else 0 * values.sum(axis=1)
            yield rule, np.where(sizes <= TOLERANCE, 0.0, np.where(np.isnan(sizes), np.inf, sizes))


def down_to_zero(knowledge: Knowledge, data: Data) -> Iterator[Region]:
    """The region drawn out to 0 in each input at which the law vanishes, lest a pole on the way does the work.

    They go one at a time, since a law of two substrates is 0/0 where both are absent.
    """
    for name, kinds in knowledge.constraints.items():
        if "zero_at_zero" in kinds:
            ends = (0.0, *knowledge.domain.get(name, ()))
            own = {
                each: tuple(k for k in its if k != "zero_at_zero")
                for each, its in knowledge.constraints.items()
            }
            domain = {**knowledge.domain, name: (min(ends), max(ends))}
            yield Region(replace(knowledge, constraints=own, domain=domain), data)


def _fall(lines: np.ndarray) -> np.ndarray:
    return np.asarray((np.fmax.accumulate(lines, axis=-1) - lines).max(axis=-1))


def _along(kind: str, lines: np.ndarray, x: np.ndarray) -> np.ndarray:
    """How far each line of values is from having a shape."""
    if kind == "zero_at_zero":
        return np.abs(lines[..., 0])
    if kind in ("increasing", "decreasing"):
        return _fall(lines if kind == "increasing" else -lines)
    if kind == "unimodal":
        before, after = (np.maximum.accumulate(each, axis=-1) for each in (lines, lines[..., ::-1]))
        return np.asarray((np.minimum(before, after[..., ::-1]) - lines).max(axis=-1))
    if kind == "saturating":
        return _unsettled(lines, len(x))
    share = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
    sag = lines[..., :-2] + share * (lines[..., 2:] - lines[..., :-2]) - lines[..., 1:-1]
    return np.asarray((sag if kind == "concave" else -sag).max(axis=-1, initial=0.0))


def _unsettled(lines: np.ndarray, inside: int) -> np.ndarray:
    """A limit shows as steps that keep one direction and shrink geometrically, out to 1e9 times the range."""
    steps = np.diff(lines, axis=-1)
    # A ratio of huge terms may overflow, but by then it has to have settled.
    count = np.isfinite(steps).cumprod(axis=-1).sum(axis=-1, keepdims=True)
    last, earlier = (np.abs(np.take_along_axis(steps, (count - k).clip(0), -1)[..., 0]) for k in (1, 2))
    steps = np.where(np.arange(steps.shape[-1]) < count, steps, 0.0)
    turning = np.minimum(steps.clip(0).sum(axis=-1), -steps.clip(None, 0).sum(axis=-1))
    settles = (last < _SETTLED) | ((last < _SHRINKING * earlier) & (count[..., 0] == steps.shape[-1]))
    sizes = np.where(settles & (count[..., 0] >= inside - 1), 0.0, 0.05)
    return np.asarray(sizes + np.where(turning < _SETTLED, 0.0, np.minimum(turning, 1.0)))
