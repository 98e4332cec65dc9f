"""Profile-likelihood intervals with F-based limits (Bates and Watts, 1988), for any fit."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biosym._inference.significance import t_limit
from biosym._inference.solver import solve
from biosym._inference.thresholds import RUN_OFF
from biosym._model.form import Form
from biosym._model.predictor import TRIAL
from biosym._model.problem import Problem

_FURTHEST_LOG = 30.0  # past the value, or past 1 for a value that has run off towards 0 or infinity
_FURTHEST_STEPS = 1e7
_FAR_OUT = 16.0  # variances
_RESTARTS = 3


class Profile(NamedTuple):
    """The fits of a `problem` with one value of its best `table` held further and further out.

    `moves` are how the table follows that value, to first order. The loss rises from `least` in steps of a
    `variance`, which is known to `dof` degrees of freedom. A `stranded` table has a value that has run off, from
    where no descent finds its way back.
    """

    problem: Problem
    table: np.ndarray
    curve: int
    name: str
    moves: np.ndarray
    least: float
    variance: float
    dof: float
    stranded: bool = False

    def interval(self, stderr: float, by_factors: bool) -> tuple[float, float]:
        """At 95%. An end that the data do not bound is the parameter's limit: infinite, or 0 if `by_factors`."""
        predictor = self.problem.predictor
        value = float(self.table[self.curve, predictor.names.index(self.name)])
        low, high = predictor.bounds.get(self.name, (-math.inf, math.inf))
        low = max(low, 0.0) if by_factors else low
        if self.dof <= 0:
            return low, high
        if stderr == 0:
            return value, value
        goal = t_limit(self.dof)
        if by_factors:
            step, furthest = min(goal * stderr / value, 1.0), _FURTHEST_LOG + min(abs(math.log(value)), 240.0)
            room = math.log(value / low) if low else math.inf, math.log(high / value)
        else:
            step = min(goal * stderr, 1e3 * abs(value) or math.inf)
            step = step if step < math.inf else 1.0
            furthest, room = _FURTHEST_STEPS * step, (value - low, high - value)
        limit = self.least + goal**2 * self.variance
        suspect = (
            self.least + (0.9 * goal**2 if self.stranded else max(_FAR_OUT, 2 * goal**2)) * self.variance
        )
        reach = min(room[0], furthest), min(room[1], furthest)
        found = self._walked(
            np.array([value, by_factors, step, *reach, self.least, limit, suspect, stderr < value, 0.0])
        )
        ends = [low, high]
        for place, side in enumerate((-1, 1)):
            if not math.isnan(distance := side * float(found[place, -1])):
                ends[place] = value * math.exp(distance) if by_factors else value + distance
        return self._without_false_ends(value, ends, (low, high), by_factors, found)

    def _walked(self, settings: np.ndarray) -> np.ndarray:
        from biosym._kernels.walking import walk

        problem, table, name = self.problem, self.table, self.name
        predictor, likelihood = problem.predictor, problem.likelihood
        path, ends = np.zeros((4, *table.shape)), np.empty((2, table.size + 1))
        path[0], path[2], path[3] = table, predictor.by_factors, self.moves
        if isinstance(predictor, Form) and len(table) == 1 and likelihood.is_least_squares:
            path[1, 0, predictor.names.index(name)] = 1.0
            formula = predictor.compiled(frozenset([name]), likelihood.logged)

            def run(path: np.ndarray) -> bool:
                return formula.profile(likelihood.objective, TRIAL, path, settings, ends)
        else:
            pinned = replace(problem, roles=replace(problem.roles, pin=(self.curve, name)))
            path[1] = pinned.slots != problem.slots

            def run(path: np.ndarray) -> bool:
                return walk(_refit, pinned, path, settings, ends)

        path, settings[-1] = path.reshape(4, -1), len(table) == 1 and bool(predictor.linear)
        # Other starts are seldom needed, and drawing them costs more than a walk.
        if not run(path):
            settings[-1] = False
            run(np.vstack([path, predictor.draws(problem.data, table, _RESTARTS)[:, 0]]))
        return ends

    def _without_false_ends(
        self, value: float, ends: list[float], limits: tuple[float, float], by_factors: bool, fits: np.ndarray
    ) -> tuple[float, float]:
        """Where a parameter runs off along a flat valley, the loss also rises where the arithmetic gives out."""
        found = [place for place in (0, 1) if ends[place] not in (limits[place], 0)]
        sizes = [abs(each) for each in (*(ends[place] for place in found), value) if each]
        if not found or max(sizes) < RUN_OFF * min(sizes):
            return ends[0], ends[1]
        tables, problem = fits[:, :-1].reshape(2, *self.table.shape), self.problem
        failing = [
            place for place in found if not problem.predictor.is_computable(problem.data, tables[place])
        ]
        false = sorted(failing, key=lambda place: abs(math.log(abs(ends[place]))))[-1:]
        if failing and not by_factors:
            # Steps by amounts cannot place an end that is so much nearer to 0 than the value is.
            false += [place for place in found if RUN_OFF * abs(ends[place]) < abs(value)]
        if by_factors and len(found) == 2 and not failing:
            # With one end close by, the value has not run off, and only a valley leads so far the other way.
            near, far = sorted(found, key=lambda place: fits[place, -1])
            false = [far] if fits[far, -1] > max(math.log(RUN_OFF), 4 * fits[near, -1]) else []
        low, high = (limits[place] if place in false else ends[place] for place in (0, 1))
        return low, high


def _refit(problem: Problem, values: np.ndarray) -> float:
    fit = solve(problem, values.reshape(problem.slots.shape).copy(), TRIAL)
    values[:] = fit.table.ravel()
    return fit.loss
