"""The objective for differential equations: simulated trajectories against the raw readings."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from biosym._expressions import Expr, symbol
from biosym._kernels.tokens import FIXED_TERM, TOKEN, token
from biosym._model.dynamics.courses import Courses
from biosym._model.dynamics.records import Scatter
from biosym._model.dynamics.scatter import RESOLUTION
from biosym._model.form import inverse
from biosym._model.formulas import Formula
from biosym._model.objective import Objective, load_kernels

Held = Mapping[tuple[int, int], float]  # initial values that are known, by run and state
_BLOWN_UP = 1e6  # times a state's scale


class Descent(NamedTuple):
    """How hard to fit: steps, the gain in nats to stop at, and the integrator's error as a share of the noise."""

    steps: int
    nats: float
    error: float


SCREEN = Descent(steps=20, nats=0.03, error=2e-3)
FINISH = Descent(steps=100, nats=1e-6, error=1e-6)
PROFILE = Descent(steps=40, nats=1e-3, error=1e-4)
SIMULATE = FINISH._replace(steps=0)


class Equations(NamedTuple):
    """A program for the integrator. The rows of `limits` are low, high, typical size, and whether geometric."""

    program: np.ndarray
    limits: np.ndarray


@dataclass(frozen=True, eq=False)
class Solution:
    """`initial` has a row per segment, and `paths` one per reading. `loss` is infinite on failure."""

    values: np.ndarray
    initial: np.ndarray
    paths: np.ndarray
    curvature: np.ndarray
    loss: float
    work: int


def term_code(expr: Expr, columns: Sequence[str], equation: int) -> bytes:
    """The tokens that add an expression to an equation. `columns` names states, inputs and parameters."""
    body = Formula(expr, columns).programs(np.empty((1, 0))).tokens[:-1]
    return body.tobytes() + token(FIXED_TERM, 1.0, arg=equation)


def compile_equations(
    exprs: Sequence[Expr], variables: Sequence[str], names: Sequence[str], limits: np.ndarray
) -> Equations:
    code = bytearray().join(term_code(expr, [*variables, *names], i) for i, expr in enumerate(exprs))
    return Equations(np.frombuffer(code, TOKEN), np.ascontiguousarray(limits, dtype=float))


def free_limits(values: np.ndarray, geometric: bool = False) -> np.ndarray:
    limits = np.empty((4, len(values)))
    limits[0], limits[1], limits[3] = -np.inf, np.inf, geometric
    limits[2] = np.where(values == 0, 1.0, np.abs(values))
    return limits


class Shooting:
    """Each run is cut into `pieces` segments, which start from fitted initial values of their own.

    `patience` multiplies the number of steps after which a simulation counts as failed.
    """

    def __init__(
        self,
        courses: Courses,
        noise: Scatter,
        positive: np.ndarray,
        pieces: Sequence[int] | None = None,
        held: Held | None = None,
        patience: int = 1,
    ) -> None:
        from biosym._kernels.integration import FREE, HELD, POSITIVE, Segments

        self.courses, self.noise, self.positive = courses, noise, positive
        self.pieces, self.held, self.patience = list(pieces or [1] * len(courses.runs)), held or {}, patience
        self.firsts = np.concatenate(
            [_cuts(courses, *run) for run in zip(courses.slices, self.pieces, strict=True)]
        )
        stops = np.append(self.firsts[1:], len(courses.times))
        runs = courses.run_of[self.firsts]
        knots = np.cumsum([0, *map(len, courses.knots)])
        begins = courses.times[self.firsts]
        lengths = courses.times[stops - 1] - begins
        self._known = np.where(courses.absent[self.firsts], 0.0, np.nan)
        for (run, state), value in self.held.items():
            self._known[np.searchsorted(runs, run), state] = value
        self.free = np.isnan(self._known)
        self._starts = int(self.free[np.isin(self.firsts, courses.edges)].sum())

        counted = courses.counted & (noise.weights > 0)
        weights, readings = noise.weights[counted], courses.readings[counted]
        floors, ceilings = _ranges(courses, noise, self.held)
        levels = np.hypot(np.nan_to_num(courses.readings), 10 * floors)[counted]
        self.size = int(counted.sum())
        self.floor = float(np.sum((RESOLUTION * weights * levels) ** 2)) + 1e-300
        self._precision = 1 / max(float(np.quantile(weights * levels, 0.9)) if self.size else 0.0, 20.0)
        # The integrator's error builds up from cycle to cycle, and many readings would take it for a term.
        cycles = float(np.max(courses.cycles / self.pieces))
        self._precision /= max(1.0, cycles / 2) ** 1.5 * max(1.0, self.size / 600) ** 0.5
        self._objective = Objective(np.empty((self.size, 0)), readings, weights**2)
        turns = max(len(each) for each in courses.knots) / min(self.pieces)
        longest = int((stops - self.firsts).max())
        self._segments = Segments(
            extents=np.column_stack([self.firsts, stops, knots[runs], knots[runs + 1]]),
            spans=np.column_stack([begins, lengths]),
            kinds=np.where(self.free, np.where(positive, POSITIVE, FREE), HELD),
            times=np.ascontiguousarray(courses.times),
            readings=np.ascontiguousarray(np.nan_to_num(courses.readings)),
            weights=np.ascontiguousarray(noise.weights),
            censoring=np.ascontiguousarray(courses.censoring, dtype=float),
            knots=np.concatenate(courses.knots),
            floors=floors,
            ceilings=ceilings,
            carry=noise.carry,
            tolerance=0.0,
            # No step may pass over a change in an input.
            longest_step=2 / longest if turns * min(self.pieces) > 2 else 1.0,
            most_steps=patience * int(150 + 4 * longest + 30 * min(turns, longest / 2)),
        )

    def changed(self, noise: Scatter | None = None, pieces: Sequence[int] | None = None) -> Shooting:
        return Shooting(
            self.courses, noise or self.noise, self.positive, pieces or self.pieces, self.held, self.patience
        )

    @property
    def whole(self) -> bool:
        return len(self.firsts) == len(self.courses.runs)

    @property
    def nuisances(self) -> int:
        """The number of fitted initial values."""
        return int(self.free.sum())

    @cached_property
    def spread(self) -> float:
        """The loss of a constant for each state."""
        squares, readings = self.noise.weights**2, self._segments.readings
        means = np.sum(squares * readings, axis=0) / np.maximum(squares.sum(axis=0), 1e-300)
        return float(np.sum(squares * (readings - means) ** 2))

    def loss_of(self, residuals: np.ndarray) -> float:
        return float(np.sum((self.noise.weights * residuals) ** 2))

    def variance(self, solution: Solution) -> float:
        """The noise's variance in units of the weights."""
        return (solution.loss + self.floor) / max(self.size - self.nuisances - len(solution.values), 1)

    def covariance(self, solution: Solution) -> np.ndarray:
        return self.variance(solution) * unit_covariance(solution.curvature)

    def score(self, loss: float, parameters: int, structure: float = 0.0) -> float:
        """The description length in nats."""
        if not self.size:
            return structure
        return float(
            self._objective.description_length(loss + self.floor, parameters + self._starts, structure)
        )

    def fit(
        self,
        equations: Equations,
        values: np.ndarray,
        paths: np.ndarray,
        descent: Descent = SCREEN,
        goal: float = math.inf,
    ) -> Solution:
        """Fits from `values`, and from the initial values that `paths` passes through."""
        from biosym._kernels.shooting import shoot

        values = np.clip(values, equations.limits[0], equations.limits[1])
        initial = paths[self.firsts]
        initial = np.where(self.positive & (initial <= 0), self._segments.floors, initial)
        initial = np.where(self.free, initial, self._known)
        simulated, curvature = np.empty(paths.shape), np.zeros((len(values), len(values)))
        tolerance = max(descent.error * self._precision, 1e-10)
        # A fifth-order method takes ten times the steps for five more digits.
        steps = int(self._segments.most_steps * max(1.0, (1e-4 / tolerance) ** 0.2))
        segments = self._segments._replace(tolerance=tolerance, most_steps=steps)
        gain = 2 * descent.nats / max(self.size, 1)
        program, limits = equations
        loss, work = shoot(
            program, segments, values, limits, initial, simulated, curvature, descent.steps, gain, goal
        )
        return Solution(values, initial, simulated, curvature, loss, work)


def unit_covariance(curvature: np.ndarray) -> np.ndarray:
    """Eliminating the initial values can leave a parameter's curvature just below 0, which is none at all."""
    felt = np.diag(curvature) > 0
    return inverse(np.nan_to_num(curvature) * np.outer(felt, felt))


def _ranges(courses: Courses, noise: Scatter, held: Held) -> tuple[np.ndarray, np.ndarray]:
    """For each state: the level below which its digits cease to matter, and that at which it has blown up."""
    heaviest = np.where(courses.counted, noise.weights, 0.0).max(axis=0)
    floors = 1 / np.maximum(1e3 / courses.scales, heaviest / 20)
    # An unobserved state may be in any unit: cells beside moles, or the reverse.
    smallest = min([floors.min(), *(1e-3 * abs(value) for value in held.values() if value)])
    observed = courses.seen.any(axis=0)
    return np.where(observed, floors, smallest), np.where(observed, _BLOWN_UP * courses.scales, np.inf)


def _cuts(courses: Courses, rows: slice, count: int) -> np.ndarray:
    """The first row of each of a run's segments, which share its reading times evenly."""
    times = courses.times[rows]
    read = np.unique(times[courses.seen[rows].any(axis=1)])
    count = max(1, min(count, len(read) // 3))
    return rows.start + np.append(0, np.searchsorted(times, read[len(read) * np.arange(1, count) // count]))


@cache
def load_integrator() -> None:
    """Compiles the kernels or loads them from the cache, so that no time limit pays for it."""
    load_kernels()
    times, ones = np.arange(2.0), np.ones((2, 1))
    courses = Courses(times, ones, 0 * ones, ones[:, :0], np.array([0, 2]), ("1",), ("x",), (), ("x",))
    shooting = Shooting(courses, Scatter("constant", ones, np.zeros(1)), np.ones(1, bool))
    shooting.fit(compile_equations([symbol("x")], ["x"], [], np.empty((4, 0))), np.empty(0), ones, SIMULATE)
