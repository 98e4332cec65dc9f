"""A formula as a predictor."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any

import numpy as np

from biosym._expressions import Expr, call, evaluate
from biosym._expressions.derivatives import jacobian
from biosym._kernels.tokens import LARGEST_LOG
from biosym._model.draws import draw, units_of
from biosym._model.formulas import Formula, FormulaFits, linear_parameters
from biosym._model.likelihood import Likelihood
from biosym._model.objective import Effort, Objective
from biosym._model.observations import Data
from biosym._model.predictor import CLOSE, OWN, Predictor, Step
from biosym._support.kinds import places_by_kind

_NUDGE, _CHECKED_ROWS = 1e-7, 200


@dataclass(frozen=True, eq=False)
class Form(Predictor):
    """A formula in the data's `inputs`, and what is known of its parameters beforehand.

    Each of the `mirrors` is a condition, and the change of parameters that undoes it without changing the curve.
    """

    expr: Expr
    inputs: tuple[str, ...]
    positive: frozenset[str] = frozenset()
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    held: frozenset[str] = frozenset()
    mirrors: tuple[tuple[Expr, Mapping[str, Expr]], ...] = ()

    @property
    def exprs(self) -> tuple[Expr, ...]:  # type: ignore[override]
        return (self.expr,)

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self.expr.symbols() if name not in self.inputs]

    @cached_property
    def linear(self) -> list[str]:
        return linear_parameters(self.expr, self.free)

    @cached_property
    def paces(self) -> list[str]:
        scaled = np.abs(units_of(self)[0][:, :-1]).sum(axis=1) > 0.25
        return [
            name
            for name, has_unit in zip(self.names, scaled, strict=True)
            if has_unit and name not in self.linear
        ]

    @property
    def is_flat(self) -> bool:
        return set(self.inputs).isdisjoint(self.expr.symbols())

    def bindings(self, data: Data, table: np.ndarray) -> dict[str, Any]:
        """Every symbol's value on the rows."""
        return data.bindings() | self.named(table[0] if data.curves is None else table[data.curves].T)

    def means(self, data: Data, table: np.ndarray) -> np.ndarray:
        values = evaluate(self.expr, self.bindings(data, table))
        return values if values.ndim else np.full(len(data.X), values)

    def linearise(self, data: Data, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return jacobian(self.expr, self.bindings(data, table), self.names)

    def descend(
        self,
        likelihood: Likelihood,
        objective: Objective,
        table: np.ndarray,
        slots: np.ndarray,
        effort: Effort,
    ) -> Step:
        """Each curve's own values."""
        table, total = table.astype(float), 0.0
        helds = (frozenset(compress(self.names, row)) for row in (slots != OWN).tolist())
        for held, members in places_by_kind(helds).items():
            curves = np.array(members)
            fits = self.compiled(held, likelihood.logged).fit_curves(objective, curves, table[curves], effort)
            table[curves] = fits.values
            total += sum(fits.losses.tolist())
        return Step(table, total, not (slots > OWN).any())

    def fit(
        self,
        objective: Objective,
        starts: np.ndarray,
        effort: Effort = CLOSE,
        held: frozenset[str] = frozenset(),
        logged: bool = False,
    ) -> FormulaFits:
        """One curve, from each row of `starts`. If `logged`, the objective's response is the logarithm."""
        return self.compiled(held, logged).fit(objective, starts, effort)

    def fit_each(
        self,
        objective: Objective,
        starts: np.ndarray,
        effort: Effort = CLOSE,
        logged: bool = False,
        curves: np.ndarray | None = None,
    ) -> FormulaFits:
        """The objective's curves, or some, each on its own. `starts` and the results have an axis for the curve."""
        count, each, width = starts.shape
        curves = (np.arange(count) if curves is None else curves).repeat(each)
        rows = starts.reshape(count * each, width)
        fits = self.compiled(frozenset(), logged).fit_curves(objective, curves, rows, effort)
        return FormulaFits(fits.values.reshape(starts.shape), fits.losses.reshape(count, each))

    def compiled(self, held: frozenset[str], logged: bool) -> Formula:
        return _compiled(self, held, logged)

    def draws(self, data: Data, table: np.ndarray, count: int) -> np.ndarray:
        rows = np.where(self.held_in(data), table[0], np.abs(draw(self, Objective(data.X, data.y), count, 0)))
        return np.repeat(rows[:, None], len(table), axis=1)

    def rewritten(self, changes: Mapping[str, Expr], positive: frozenset[str]) -> Form:
        return replace(self, expr=self.expr.substitute(changes), positive=positive, mirrors=())

    def usual(self, table: np.ndarray) -> np.ndarray:
        if self.held or self.bounds:
            return table
        for condition, swaps in self.mirrors:
            named = self.named(table.T)
            turned = np.column_stack([evaluate(swaps[n], named) if n in swaps else named[n] for n in named])
            table = np.where(np.reshape(evaluate(condition, named) > 0, (-1, 1)), turned, table)
        return table

    @np.errstate(all="ignore")
    def is_computable(self, data: Data, table: np.ndarray) -> bool:
        """False where a value has reached the solver's limit, or the curve no longer follows its own slopes."""
        if (np.abs(np.log(table[:, self.by_factors])) > LARGEST_LOG - 1).any():
            return False
        bindings = self.bindings(
            data.take(np.arange(0, len(data.y), 1 + len(data.y) // _CHECKED_ROWS)), table
        )
        curve, slopes = jacobian(self.expr, bindings, self.free)
        for name, slope in zip(self.free, slopes.T, strict=True):
            step = _NUDGE * bindings[name]
            moved = evaluate(self.expr, bindings | {name: bindings[name] + step}) - curve
            allowed = 0.3 * np.abs(slope * step).max() + 1e-3 * _NUDGE * np.abs(curve).max()
            if np.abs(moved - slope * step).max() > allowed:
                return False
        return True


@lru_cache(maxsize=2048)
def _compiled(form: Form, held: frozenset[str], logged: bool) -> Formula:
    expr = call("log", form.expr) if logged else form.expr
    return Formula(expr, form.inputs, form.bounds, held | form.held, form.positive)


def best_of(fits: FormulaFits) -> tuple[np.ndarray, float]:
    best = fits.losses.argmin()
    return fits.values[best], float(fits.losses[best])


def leading(fits: FormulaFits, count: int) -> np.ndarray:
    """For each curve, the values of so many of its fits, the best first."""
    return fits.values[np.arange(len(fits.values))[:, None], fits.losses.argsort(kind="stable")[:, :count]]
