"""Plain records that the layers share: the data as used, the settings, and a fitted formula."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from biosym._expressions import Expr, evaluate

LARGEST = 1e100  # and its inverse: beyond these, sums of squares overflow or vanish


@dataclass(frozen=True, eq=False)
class Data:
    """The usable rows, in a fixed order that does not depend on the order they came in.

    `inputs` are the formula's symbols for the `columns`. `rows` holds each row's label in the user's
    table. `censoring` is -1 where y is only an upper limit, and +1 where it is a lower one. `notes` tell
    the user what was assumed or left out. With a `group` column, the rows are in order of `groups`, each
    row's index into `labels`. If a result was saved without its `withheld` rows, only their ranges are here.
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
    group: str = ""
    groups: np.ndarray | None = None
    labels: tuple[Any, ...] = ()
    withheld: int = 0
    units: Mapping[str, str] = field(default_factory=dict)  # as stated or filed; headers give the rest
    dimensionless_constants: bool = False
    origins: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # a date column's zero, and its unit

    def bindings(self) -> dict[str, np.ndarray]:
        return dict(zip(self.inputs, self.X.T, strict=True))

    def called(self, row: int) -> str:
        """A row in words. Its values are what finds it in a file, whose lines the index does not count."""
        named = [*zip(self.columns[:2], self.X[row], strict=False), (self.response, self.y[row])]
        return f"{', '.join(f'{name} = {value:g}' for name, value in named)} (index {self.rows[row]})"

    def take(self, rows: np.ndarray) -> Data:
        """Some of the rows, in order, with the groups that are left numbered afresh."""
        columns = ("X", "y", "rows", "censoring", "weights", "groups")
        taken = {name: each[rows] for name in columns if (each := getattr(self, name)) is not None}
        if self.groups is not None:
            kept, taken["groups"] = np.unique(taken["groups"], return_inverse=True)
            taken["labels"] = tuple(self.labels[index] for index in kept)
        return replace(self, **taken)

    @cached_property
    def slices(self) -> list[slice]:
        """The rows of each group."""
        cuts = [] if self.groups is None else (np.flatnonzero(np.diff(self.groups)) + 1).tolist()
        return [slice(start, stop) for start, stop in zip([0, *cuts], [*cuts, len(self.y)], strict=True)]

    @cached_property
    def settings(self) -> np.ndarray:
        """A number for each row, from 0 up, that replicates have in common."""
        changes = (self.X[1:] != self.X[:-1]).any(axis=1)
        if self.groups is not None:
            changes |= self.groups[1:] != self.groups[:-1]
        return np.concatenate([[0], np.cumsum(changes)])


@dataclass(frozen=True)
class Knowledge:
    """What the user knows of the law. `constraints` and `domain` go by the inputs' symbols."""

    constraints: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    positive: bool = False
    domain: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    template: str | None = None

    @property
    def constrains(self) -> bool:
        return bool(any(self.constraints.values()) or self.positive or self.domain)


@dataclass(frozen=True)
class Settings:
    """What a search was asked to do. `resumed` counts the earlier searches that it continues."""

    operators: tuple[str, ...]
    seed: int
    effort: float
    time_limit: float | None
    known_laws: bool = True
    resumed: int = 0
    prior: str = ""  # this and the strategy are in words, for reports
    strategy: str = "shapes"
    knowledge: Knowledge = Knowledge()


@dataclass(frozen=True)
class Options:
    """How to treat the scatter and the groups. `shared` is None to let the data choose."""

    noise: str = "auto"
    robust: bool = True
    shared: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Noise:
    """How the readings scatter about a law whose value at each row is in `means`.

    `floor` is the response below which "combined" noise stops shrinking. `correlation` is that of
    neighbouring rows. `outliers` are positions in the data, and are left out of the fit.
    """

    kind: str = "constant"
    means: np.ndarray | None = None
    floor: float = 0.0
    correlation: float = 0.0
    outliers: tuple[int, ...] = ()

    @property
    def outline(self) -> tuple[str, tuple[int, ...], bool]:
        """What changes which laws fit best. The rest only moves their values a little."""
        return self.kind, self.outliers, self.correlation > 0


@dataclass(frozen=True, eq=False)
class Form:
    """A formula in the data's `inputs`, and what is known of its parameters beforehand.

    Each of the `mirrors` is a condition, and the change of parameters that undoes it without changing the curve.
    """

    expr: Expr
    inputs: tuple[str, ...]
    positive: frozenset[str] = frozenset()
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    held: frozenset[str] = frozenset()
    mirrors: tuple[tuple[Expr, Mapping[str, Expr]], ...] = ()

    @cached_property
    def names(self) -> list[str]:
        """The parameters, in the order of every array of their values."""
        return [name for name in self.expr.symbols() if name not in self.inputs]

    @cached_property
    def free(self) -> list[str]:
        return [name for name in self.names if name not in self.held]

    def count(self, groups: int = 1, shared: tuple[str, ...] = ()) -> int:
        """How many numbers are fitted."""
        return groups * len(self.free) - (groups - 1) * len(shared)

    def named(self, values: Iterable[Any]) -> dict[str, Any]:
        """A value, or a column of values, for each parameter."""
        return dict(zip(self.names, values, strict=True))

    def usual(self, values: np.ndarray) -> np.ndarray:
        """Rows of values, each turned into the textbook one among those that give the same curve."""
        for condition, swaps in () if self.held or self.bounds else self.mirrors:
            named = self.named(values.T)
            turned = np.column_stack([evaluate(swaps[n], named) if n in swaps else named[n] for n in named])
            values = np.where(np.reshape(evaluate(condition, named) > 0, (-1, 1)), turned, values)
        return values

    def bindings(self, data: Data, table: np.ndarray) -> dict[str, Any]:
        """Every symbol's value on the rows. `table` has a row of parameter values for each group."""
        values = table[0] if data.groups is None else table[data.groups].T
        return data.bindings() | self.named(values)

    def means(self, data: Data, table: np.ndarray) -> np.ndarray:
        values = evaluate(self.expr, self.bindings(data, table))
        return values if values.ndim else np.full(len(data.y), values)


@dataclass(frozen=True, eq=False)
class Naming:
    """A named law as it applies to one table. `derived` holds a formula, a definition and a kind."""

    key: str
    name: str
    others: tuple[str, ...]
    meanings: Mapping[str, str]
    derived: Mapping[str, tuple[Expr, str, str]]


@dataclass(frozen=True, eq=False)
class Fit:
    """A form with its fitted values: a row of `table` for each group, equal in the `shared` columns.

    `score` is the description length in nats, which includes the prior cost `structure`. `rounded` names
    held parameters that the search set to round values; their intervals are those of a free fit.
    """

    form: Form
    table: np.ndarray
    loss: float
    structure: float = 0.0
    score: float = 0.0
    shared: tuple[str, ...] = ()
    naming: Naming | None = None
    rounded: frozenset[str] = frozenset()

    @property
    def count(self) -> int:
        return self.form.count(len(self.table), self.shared)

    def named(self, group: int = 0) -> dict[str, float]:
        return self.form.named(self.table[group].tolist())


@dataclass(frozen=True, eq=False)
class Spread:
    """A covariance for each group's parameters; between groups a and b it is `links[a] @ links[b].T`.

    `variance` is that of a whitened residual, on `dof` degrees of freedom. Intervals use `t_dof`, which is
    fewer when the residuals are correlated.
    """

    covariances: np.ndarray
    links: np.ndarray
    variance: float
    dof: int
    t_dof: float
