"""Plain records of a fitted system, and of what it was fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from biosym._expressions import Expr, to_text
from biosym._model.dynamics.courses import Courses
from biosym._records import Settings


class Scatter(NamedTuple):
    """`weights` is 1/sd for each reading, and 0 for an outlier or a gap. `carry` is the lag-1 correlation."""

    kind: str
    weights: np.ndarray
    carry: np.ndarray
    cost: float = 0.0  # minus the log likelihood, with the preference for constant noise


@dataclass(frozen=True, eq=False)
class Study:
    """The data, and all else that is needed to fit again.

    `positive` says which states start above zero, and `pieces` how many segments each run was cut into.
    `held` lists the initial values that were given, each as its run, its state and its value.
    A system that was saved with its readings `withheld` has zeros in their place.
    """

    courses: Courses
    noise: Scatter
    positive: np.ndarray
    pieces: tuple[int, ...]
    held: tuple[tuple[int, int, float], ...] = ()
    settings: Settings | None = None
    notes: tuple[str, ...] = ()
    withheld: bool = False


@dataclass(frozen=True, eq=False)
class SystemFit:
    """A right-hand side for each state, with fitted values. `covariance` and `limits` are in their order.

    `initial` has a row for each run, and `restarts` one for each segment. `rmse` is for each state, of
    whole runs simulated from `initial`. `loss` is the weighted sum of squares on `dof` degrees of freedom.
    The rows of `limits` are each parameter's low, its high, its typical size, and 1 if it keeps its sign.
    `intervals` has those that cannot be profiled: of undetermined parameters, or all if the readings are withheld.
    """

    exprs: tuple[Expr, ...]
    values: dict[str, float]
    covariance: np.ndarray
    limits: np.ndarray
    initial: np.ndarray
    restarts: np.ndarray
    loss: float
    dof: int
    rmse: np.ndarray
    score: float
    name: str | None = None
    meanings: dict[str, str] = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def complexity(self) -> int:
        return sum(expr.size() for expr in self.exprs)

    def summary(self, states: Sequence[str]) -> str:
        return "; ".join(
            f"{state}' = {to_text(expr)}" for state, expr in zip(states, self.exprs, strict=True)
        )
