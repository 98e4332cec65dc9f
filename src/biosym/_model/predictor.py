"""What the solver asks of a formula, or of differential equations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from biosym._expressions import Expr
from biosym._model.likelihood import Likelihood
from biosym._model.objective import Effort, Objective
from biosym._model.observations import Data

AS_IT_STANDS = Effort(starts=1, probes=1, steps=0, tolerance=0.0)
ROUGH = Effort(starts=1, probes=1, steps=5, tolerance=1e-3)
SCREENING = Effort(starts=1, probes=1, steps=30, tolerance=1e-4)
TRIAL = Effort(starts=1, probes=1, steps=100, tolerance=1e-6)
CLOSE = Effort(starts=1, probes=1, steps=100, tolerance=1e-10)

# The slot of a value that is fitted to its curve alone, or not at all. Curves share a value in any other slot.
OWN, HELD = -1, -2


class Step(NamedTuple):
    """`done` says that every value that is free has been fitted."""

    table: np.ndarray
    loss: float
    done: bool


class Predictor:
    """A table of values has a row for each curve, and a column for each of the `names`."""

    exprs: tuple[Expr, ...]
    positive: frozenset[str]
    bounds: Mapping[str, tuple[float, float]]
    held: frozenset[str]

    @cached_property
    def names(self) -> list[str]:
        raise NotImplementedError

    def means(self, data: Data, table: np.ndarray) -> np.ndarray:
        """The value on each row; NaN where there is none."""
        raise NotImplementedError

    def linearise(self, data: Data, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means, and their slopes in the values of each row's curve."""
        raise NotImplementedError

    def shown(self, data: Data, table: np.ndarray) -> np.ndarray:
        """The means as a plot shows them, and as the RMSE counts them."""
        return self.means(data, table)

    def descend(
        self,
        likelihood: Likelihood,
        objective: Objective,
        table: np.ndarray,
        slots: np.ndarray,
        effort: Effort,
    ) -> Step:
        """Fits in compiled code the values that it can, and holds the rest. Here that is none."""
        means = self.means(likelihood.data, table)
        misses = objective.whiten(objective.y - (np.log(means) if likelihood.logged else means))
        loss = float(misses @ misses)
        return Step(table, loss if loss < np.inf else np.inf, False)

    def draws(self, data: Data, table: np.ndarray, count: int) -> np.ndarray:
        """Tables of other values that suit the sizes of the data."""
        raise NotImplementedError

    def rewritten(self, changes: Mapping[str, Expr], positive: frozenset[str]) -> Self:
        """With formulas in place of some parameters."""
        raise NotImplementedError

    @cached_property
    def free(self) -> list[str]:
        return [name for name in self.names if name not in self.held]

    @cached_property
    def parameters(self) -> list[str]:
        """The names that stand in the formulas. Any others are initial values, which each curve has to itself."""
        return self.names

    @cached_property
    def linear(self) -> list[str]:
        """Those that enter linearly."""
        return []

    @cached_property
    def paces(self) -> list[str]:
        """The potencies and rates: those that say where along the input things happen."""
        return self.parameters

    @cached_property
    def by_factors(self) -> np.ndarray:
        """For each name: whether it is known to be positive."""
        return np.array([name in self.positive for name in self.names], dtype=bool)

    @cached_property
    def limits(self) -> np.ndarray:
        """A row of lower bounds, and one of upper bounds."""
        return np.array([self.bounds.get(name, (-np.inf, np.inf)) for name in self.names]).reshape(-1, 2).T

    @cached_property
    def complexity(self) -> int:
        return sum(expr.size() for expr in self.exprs)

    @property
    def is_flat(self) -> bool:
        """Whether it says that the inputs have no effect."""
        return False

    def held_in(self, data: Data) -> np.ndarray:
        """Which values of a table are not fitted."""
        return np.array([name in self.held for name in self.names], dtype=bool)

    def named(self, values: np.ndarray | list[float]) -> dict:
        """A value, or a column of values, for each name."""
        return dict(zip(self.names, values, strict=True))

    def usual(self, table: np.ndarray) -> np.ndarray:
        """Each row turned into the textbook one among those that give the same curve."""
        return table

    def is_costly(self, table: np.ndarray) -> bool:
        """Whether profiles of all its parameters would take minutes."""
        return False

    def is_computable(self, data: Data, table: np.ndarray) -> bool:
        """False where rounding or overflow has set in."""
        return True


@dataclass(frozen=True, eq=False)
class Given(Predictor):
    """Means that are taken as they are, so that their residuals can be judged. Rows go by their labels.

    `anchors` are the rows that a fit would pass through whatever they read, as it does a run's first.
    """

    values: np.ndarray
    anchors: np.ndarray
    outputs: int
    exprs = ()
    positive = held = frozenset()
    bounds = {}

    @cached_property
    def names(self) -> list[str]:
        return [f"anchor {output}" for output in range(self.outputs)]

    def means(self, data: Data, table: np.ndarray) -> np.ndarray:
        return np.asarray(self.values[data.rows])

    def linearise(self, data: Data, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.values[data.rows], np.eye(self.outputs)[data.outputs] * self.anchors[data.rows, None]

    def descend(
        self,
        likelihood: Likelihood,
        objective: Objective,
        table: np.ndarray,
        slots: np.ndarray,
        effort: Effort,
    ) -> Step:
        return super().descend(likelihood, objective, table, slots, effort)._replace(done=True)
