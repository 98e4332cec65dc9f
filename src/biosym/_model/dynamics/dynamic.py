"""Differential equations as a predictor."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from biosym._expressions import Expr, to_text
from biosym._model.dynamics.courses import Courses
from biosym._model.dynamics.draws import draw
from biosym._model.dynamics.shooting import SIMULATE, Descent, Equations, Shooting, Target, compile_equations
from biosym._model.dynamics.stretches import Stretches
from biosym._model.likelihood import Likelihood
from biosym._model.objective import Effort, Objective
from biosym._model.observations import Data
from biosym._model.predictor import HELD, OWN, Predictor, Step


@dataclass(frozen=True, eq=False)
class Dynamic(Predictor):
    """A right-hand side for each state. A row of values holds the parameters, and then the initial values.

    `sizes` has each parameter's rough size, from which its slopes are taken when it passes through 0.
    """

    exprs: tuple[Expr, ...]
    sizes: Mapping[str, float]
    stretches: Stretches
    positive: frozenset[str] = frozenset()
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    held: frozenset[str] = frozenset()

    @property
    def courses(self) -> Courses:
        return self.stretches.courses

    @cached_property
    def parameters(self) -> list[str]:
        return list(self.sizes)

    @cached_property
    def names(self) -> list[str]:
        return [*self.sizes, *(f"{state}(0)" for state in self.courses.states)]

    @cached_property
    def by_factors(self) -> np.ndarray:
        return np.append([name in self.positive for name in self.sizes], self.stretches.positive).astype(bool)

    @property
    def is_flat(self) -> bool:
        return all(expr.is_number and expr.value == 0 for expr in self.exprs)

    @property
    def driven(self) -> list[str]:
        """The columns of the measured inputs that the equations use."""
        courses, used = self.courses, {name for expr in self.exprs for name in expr.symbols()}
        inputs = zip(courses.inputs, courses.columns[len(courses.states) :], strict=True)
        return [column for name, column in inputs if name in used and column != courses.time]

    def __str__(self) -> str:
        rates = zip(self.courses.states, self.exprs, strict=True)
        return "; ".join(f"{state}' = {to_text(expr)}" for state, expr in rates)

    def held_in(self, data: Data) -> np.ndarray:
        held = np.tile(super().held_in(data), (data.curve_count, 1))
        held[:, len(self.sizes) :] = ~self.stretches.free
        return held

    def table(self, values: np.ndarray, paths: np.ndarray) -> np.ndarray:
        """With these parameters in every stretch, and the initial values that `paths` passes through."""
        initial = self.stretches.initial(paths, _unaimed(self.stretches).floors)
        return np.hstack([np.tile(values, (len(initial), 1)), initial])

    def initial(self, table: np.ndarray) -> np.ndarray:
        """A row for each run."""
        return np.asarray(table[self.stretches.openers, len(self.sizes) :])

    @cached_property
    def _equations(self) -> Equations:
        count = len(self.sizes)
        sizes = [abs(size) or 1.0 for size in self.sizes.values()]
        limits = np.vstack([self.limits[:, :count], sizes, self.by_factors[:count]])
        return compile_equations(self.exprs, self.courses.variables, self.parameters, limits)

    def _traced(self, stretches: Stretches, table: np.ndarray, sloped: bool) -> tuple[np.ndarray, np.ndarray]:
        """The states on every row of the courses, and perhaps their slopes. NaN if any stretch blows up."""
        count, shape = len(self.sizes), stretches.courses.readings.shape
        slopes = np.zeros((*shape, len(self.names)) if sloped else (0, 0, 0))
        values = np.array(table[:, :count], order="C")
        found = _unaimed(stretches).shoot(
            self._equations, values[0], table[:, count:], SIMULATE, values=values, slopes=slopes
        )
        return found.paths if found.loss < math.inf else np.full(shape, np.nan), np.nan_to_num(slopes)

    def paths(self, table: np.ndarray) -> np.ndarray:
        return self._traced(self.stretches, table, False)[0]

    def means(self, data: Data, table: np.ndarray) -> np.ndarray:
        return np.asarray(self.paths(table).ravel()[data.rows])

    def linearise(self, data: Data, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        paths, slopes = self._traced(self.stretches, table, True)
        return paths.ravel()[data.rows], slopes.reshape(-1, len(self.names))[data.rows]

    def shown(self, data: Data, table: np.ndarray) -> np.ndarray:
        """Of whole runs, even where they were fitted in stretches."""
        whole = self.stretches if self.stretches.whole else self.stretches.cut()
        return np.asarray(self._traced(whole, table[self.stretches.openers], False)[0].ravel()[data.rows])

    def along(self, row: np.ndarray, run: int, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The states of one run at any times from its first on, and their slopes in its `row` of values."""
        courses, stretches = self.courses, self.stretches
        finer, places = courses.of_run(run).with_times([times])
        held = {(0, state): value for (each, state), value in stretches.held.items() if each == run}
        paths, slopes = self._traced(Stretches(finer, stretches.positive, held=held), row[None], True)
        added = places[len(places) - len(times) :]
        return paths[added], slopes[added]

    def descend(
        self,
        likelihood: Likelihood,
        objective: Objective,
        table: np.ndarray,
        slots: np.ndarray,
        effort: Effort,
    ) -> Step:
        """Everything, if the stretches have the same parameters."""
        count = len(self.sizes)
        alike = (table[:, :count] == table[0, :count]).all() and (slots[:, :count] == slots[0, :count]).all()
        apart = len(slots) > 1 and OWN in slots[0, :count]
        # The kernel chains each reading to the one before, and a limit is no link in that chain.
        if apart or not alike or (likelihood.noise.correlation and len(likelihood.censored)):
            return super().descend(likelihood, objective, table, slots, effort)
        values, (program, limits) = table[0, :count], self._equations
        limits = limits.copy()
        limits[:2] = np.where(slots[0, :count] == HELD, values, limits[:2])
        limits[3] *= values != 0
        nats = max(effort.tolerance * likelihood.size / 2, 1e-6)
        descent = Descent(effort.steps, nats, min(max(math.sqrt(effort.tolerance) / 10, 1e-6), 2e-3))
        found = _aimed(self.stretches, likelihood, objective).shoot(
            Equations(program, limits), values, table[:, count:], descent, held=slots[:, count:] == HELD
        )
        return Step(np.hstack([np.tile(found.values, (len(table), 1)), found.initial]), found.loss, True)

    def draws(self, data: Data, table: np.ndarray, count: int) -> np.ndarray:
        courses = self.courses
        sizes = np.sqrt(np.mean(courses.points(self.paths(table)) ** 2, axis=0))
        levels = {
            name: np.full(count, size or 1.0) for name, size in zip(courses.variables, sizes, strict=True)
        }
        drawn = draw(self.exprs, self.parameters, levels, courses.span, np.random.default_rng(0))
        tables = np.repeat(table[None], count, axis=0)
        tables[:, :, : len(self.sizes)] = drawn[:, None]
        return np.where(self.held_in(data), table, tables)

    def rewritten(self, changes: Mapping[str, Expr], positive: frozenset[str]) -> Dynamic:
        return replace(self, exprs=tuple(expr.substitute(changes) for expr in self.exprs), positive=positive)


# A profile fits one objective dozens of times, and laying it out for the kernel takes longer than a fit.
@lru_cache(maxsize=8)
def _aimed(stretches: Stretches, likelihood: Likelihood, objective: Objective) -> Shooting:
    return Shooting(stretches, Target.exactly(stretches.courses, likelihood, objective))


@lru_cache(maxsize=8)
def _unaimed(stretches: Stretches) -> Shooting:
    return Shooting(stretches, Target.nothing(stretches.courses))
