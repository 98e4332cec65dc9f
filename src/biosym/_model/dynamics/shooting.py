"""The compiled least squares of differential equations: simulated trajectories against the readings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from biosym._expressions import Expr, symbol
from biosym._kernels.tokens import FIXED_TERM, TOKEN, token
from biosym._model.blocks import inverse
from biosym._model.dynamics.courses import Courses
from biosym._model.dynamics.stretches import RESOLUTION, Stretches
from biosym._model.formulas import Formula
from biosym._model.likelihood import Likelihood
from biosym._model.objective import Objective, load_kernels

_BLOWN_UP = 1e6  # times a state's scale


class Descent(NamedTuple):
    """How hard to fit: steps, the gain in nats to stop at, and the integrator's error as a share of the noise."""

    steps: int
    nats: float
    error: float


SCREEN = Descent(steps=20, nats=0.03, error=2e-3)
SIMULATE = Descent(steps=0, nats=0.0, error=1e-6)


class Target(NamedTuple):
    """What trajectories are compared with. The first three have a row for each time and a column for each state."""

    readings: np.ndarray
    weights: np.ndarray  # 1/sd, and 0 for an outlier or a gap
    censoring: np.ndarray
    carry: np.ndarray  # each state's correlation from one reading to the next
    logged: bool = False

    @classmethod
    def exactly(cls, courses: Courses, likelihood: Likelihood, objective: Objective) -> Target:
        """One of the likelihood's own objectives."""
        readings, weights = np.zeros((2, *courses.readings.shape))
        readings.flat[likelihood.data.rows] = objective.y
        weights.flat[likelihood.data.rows] = 1.0 if objective.weights is None else np.sqrt(objective.weights)
        carry = np.zeros(len(courses.states)) + likelihood.noise.correlations
        return cls(readings, weights, np.zeros(readings.shape), carry, likelihood.logged)

    @classmethod
    def steering(cls, courses: Courses, likelihood: Likelihood) -> Target:
        """Near to the likelihood, but defined for any trajectory, as starts and proposals need."""
        weighted = cls.exactly(courses, likelihood, likelihood.steering)
        return cls(np.nan_to_num(courses.readings), weighted.weights, courses.censoring * 1.0, weighted.carry)

    @classmethod
    def nothing(cls, courses: Courses) -> Target:
        zeros = np.zeros(courses.readings.shape)
        return cls(zeros, zeros, zeros, np.zeros(len(courses.states)))


class Equations(NamedTuple):
    """A program for the integrator. The rows of `limits` are low, high, typical size, and whether geometric."""

    program: np.ndarray
    limits: np.ndarray


@dataclass(frozen=True, eq=False)
class Solution:
    """`initial` has a row per stretch, and `paths` one per reading. `loss` is infinite on failure."""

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
    """Some stretches, aimed at a target."""

    def __init__(self, stretches: Stretches, target: Target) -> None:
        from biosym._kernels.integration import FREE, HELD, POSITIVE, Segments

        self.stretches, self.target = stretches, target
        courses = self.courses = stretches.courses
        firsts, stops, runs = stretches.firsts, stretches.stops, stretches.runs
        counted, readings = courses.counted & (target.weights > 0), np.nan_to_num(courses.readings)
        weights = np.where(counted, target.weights, 0.0)
        if target.logged:
            weights = weights / np.where(counted, readings, 1.0)
        self.floors, ceilings = _ranges(stretches, weights)
        sharpness = (weights * np.hypot(readings, 10 * self.floors))[counted]
        self.size = int(counted.sum())
        self.floor = float(np.sum((RESOLUTION * sharpness) ** 2)) + 1e-300
        self._precision = 1 / max(float(np.quantile(sharpness, 0.9)) if self.size else 100.0, 20.0)
        # The integrator's error builds up from cycle to cycle, and many readings would take it for a term.
        cycles = float(np.max(courses.cycles / stretches.pieces))
        self._precision /= max(1.0, cycles / 2) ** 1.5 * max(1.0, self.size / 600) ** 0.5
        self._objective = Objective(np.empty((self.size, 0)), readings[counted], weights[counted] ** 2)
        knots, corners = np.cumsum([0, *map(len, courses.knots)]), max(map(len, courses.knots))
        longest = int((stops - firsts).max())
        turns = min(corners / min(stretches.pieces), longest / 2)
        self._segments = Segments(
            extents=np.column_stack([firsts, stops, knots[runs], knots[runs + 1]]),
            spans=np.column_stack([courses.times[firsts], courses.times[stops - 1] - courses.times[firsts]]),
            kinds=np.where(stretches.free, np.where(stretches.positive, POSITIVE, FREE), HELD),
            times=np.array(courses.times),
            readings=np.ascontiguousarray(target.readings),
            weights=np.ascontiguousarray(target.weights),
            censoring=np.ascontiguousarray(target.censoring),
            logged=target.logged,
            values=np.empty((0, 0)),
            slopes=np.empty((0, 0, 0)),
            knots=np.concatenate(courses.knots),
            floors=self.floors,
            ceilings=ceilings,
            carry=target.carry,
            tolerance=0.0,
            # No step may pass over a change in an input.
            longest_step=2 / longest if corners > 2 else 1.0,
            most_steps=stretches.patience * int(150 + 4 * longest + 30 * turns),
        )

    def aimed(self, target: Target) -> Shooting:
        return Shooting(self.stretches, target)

    def cut(self, pieces: Sequence[int], patience: int | None = None) -> Shooting:
        return Shooting(self.stretches.cut(pieces, patience), self.target)

    @cached_property
    def spread(self) -> float:
        """The loss of a constant for each state."""
        squares, readings = self.target.weights**2, self.target.readings
        means = np.sum(squares * readings, axis=0) / np.maximum(squares.sum(axis=0), 1e-300)
        return float(np.sum(squares * (readings - means) ** 2))

    def loss_of(self, residuals: np.ndarray) -> float:
        return float(np.sum((self.target.weights * residuals) ** 2))

    def variance(self, solution: Solution) -> float:
        """The noise's variance in units of the weights."""
        return (solution.loss + self.floor) / max(
            self.size - self.stretches.nuisances - len(solution.values), 1
        )

    def covariance(self, solution: Solution) -> np.ndarray:
        # Eliminating the initial values can leave a parameter's curvature just below 0, which is none at all.
        felt = np.diag(solution.curvature) > 0
        return self.variance(solution) * inverse(np.nan_to_num(solution.curvature) * np.outer(felt, felt))

    def score(self, loss: float, parameters: int, structure: float = 0.0) -> float:
        """The description length in nats, by which proposals are sorted."""
        if not self.size:
            return structure
        fitted = parameters + int(self.stretches.free[self.stretches.openers].sum())
        return float(self._objective.description_length(loss + self.floor, fitted, structure))

    def fit(
        self,
        equations: Equations,
        values: np.ndarray,
        paths: np.ndarray,
        descent: Descent = SCREEN,
        goal: float = math.inf,
    ) -> Solution:
        """Fits from `values`, and from the initial values that `paths` passes through."""
        return self.shoot(equations, values, self.stretches.initial(paths, self.floors), descent, goal)

    def shoot(
        self,
        equations: Equations,
        start: np.ndarray,
        initial: np.ndarray,
        descent: Descent,
        goal: float = math.inf,
        held: np.ndarray | None = None,
        **arrays: np.ndarray,
    ) -> Solution:
        """`held` marks further initial values to keep. `arrays` are the integrator's `values` and `slopes`."""
        from biosym._kernels.integration import HELD
        from biosym._kernels.shooting import shoot

        program, limits = equations
        values, initial = np.clip(start, limits[0], limits[1]), np.array(initial, order="C")
        paths, curvature = np.empty(self.courses.readings.shape), np.zeros((len(values), len(values)))
        tolerance = max(descent.error * self._precision, 1e-10)
        # A fifth-order method takes ten times the steps for five more digits.
        steps = int(self._segments.most_steps * max(1.0, (1e-4 / tolerance) ** 0.2))
        segments = self._segments._replace(tolerance=tolerance, most_steps=steps, **arrays)
        if held is not None:
            segments = segments._replace(kinds=np.where(held, HELD, segments.kinds))
        gain = 2 * descent.nats / max(self.size, 1)
        loss, work = shoot(
            program, segments, values, limits, initial, paths, curvature, descent.steps, gain, goal
        )
        return Solution(values, initial, paths, curvature, loss, work)


def _ranges(stretches: Stretches, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each state: the level below which its digits cease to matter, and that at which it has blown up."""
    courses, heaviest = stretches.courses, weights.max(axis=0)
    # With nothing to compare with, the lowest reading shows how far down a state is followed.
    heaviest = heaviest if heaviest.any() else 20 / (courses.scales * courses.depths)
    floors = 1 / np.maximum(1e3 / courses.scales, heaviest / 20)
    # An unobserved state may be in any unit: cells beside moles, or the reverse.
    smallest = min([floors.min(), *(1e-3 * abs(value) for value in stretches.held.values() if value)])
    observed = courses.seen.any(axis=0)
    return np.where(observed, floors, smallest), np.where(observed, _BLOWN_UP * courses.scales, np.inf)


@cache
def load_integrator() -> None:
    """Compiles the kernels or loads them from the cache, so that no time limit pays for it."""
    load_kernels()
    times, ones = np.arange(2.0), np.ones((2, 1))
    courses = Courses(times, ones, 0 * ones, ones[:, :0], np.array([0, 2]), ("1",), ("x",), (), ("x",))
    shooting = Shooting(Stretches(courses, np.ones(1, bool)), Target.nothing(courses))
    shooting.fit(compile_equations([symbol("x")], ["x"], [], np.empty((4, 0))), np.empty(0), ones, SIMULATE)
