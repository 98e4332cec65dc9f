"""Plain records that the layers share: the data as used, the settings, and a fitted formula."""

from dataclasses import dataclass

import numpy as np

from biosym._expressions import Expr


@dataclass(frozen=True, eq=False)
class Data:
    """The usable rows, in a fixed order that does not depend on the order they came in.

    `inputs` are the formula's symbols for the `columns`. `rows` holds each row's label in the user's
    table. `censoring` is -1 where y is only an upper limit, and +1 where it is a lower one. `notes` tell
    the user what was assumed or left out.
    """

    X: np.ndarray
    y: np.ndarray
    columns: tuple[str, ...]
    inputs: tuple[str, ...]
    response: str
    rows: np.ndarray
    censoring: np.ndarray
    weights: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    def bindings(self) -> dict[str, np.ndarray]:
        return dict(zip(self.inputs, self.X.T, strict=True))


@dataclass(frozen=True)
class Settings:
    """What a search was asked to do."""

    operators: tuple[str, ...]
    seed: int
    effort: float
    time_limit: float | None


@dataclass(frozen=True, eq=False)
class Fit:
    """A formula with its fitted values. `covariance` is in their order, and `score` is in nats."""

    expr: Expr
    values: dict[str, float]
    covariance: np.ndarray
    loss: float
    rmse: float
    score: float
