"""Parameters, derived quantities and contrasts, as `Parameter` objects."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from biosym._expressions import Expr, evaluate, symbol
from biosym._inference.groups import around, between_groups, typical
from biosym._inference.uncertainty import Uncertainty
from biosym._model.form import linear_names
from biosym._records import Fit
from biosym._results.parameter import Parameter


class Contrast(NamedTuple):
    """One group against another."""

    ratio: Parameter
    difference: Parameter


def varies(fit: Fit, quantity: Expr) -> bool:
    return any(name in fit.form.free and name not in fit.shared for name in quantity.symbols())


def by_factors(fit: Fit, quantity: Expr, values: np.ndarray) -> bool:
    """Whether groups differ by ratios, as in a rate or an EC50, rather than by amounts, as in a plateau."""
    if not (values > 0).all() or quantity.name in linear_names(fit.form):
        return False
    return (
        not fit.naming
        or quantity.op not in ("+", "-")
        and (bool(quantity.args) or quantity.name in fit.form.positive)
    )


def typical_value(fit: Fit, name: str) -> float:
    values = fit.table[:, fit.form.names.index(name)]
    return (
        typical(values, by_factors(fit, symbol(name), values))
        if varies(fit, symbol(name))
        else float(values[0])
    )


def estimate(
    uncertainty: Uncertainty, quantity: Expr, group: int | None, meaning: str, value: float | None = None
) -> Parameter:
    """In one group, or with None in the typical one. `value` is given where the search rounded it."""
    fit = uncertainty.fit
    if group is None and varies(fit, quantity):
        values, errors = uncertainty.in_groups(quantity)
        factors = by_factors(fit, quantity, values)
        value = typical(values, factors) if value is None else value
        return Parameter(value, *between_groups(values, errors, factors), meaning)
    group = group or 0
    if value is None:
        value = float(evaluate(quantity, fit.named(group)))
    return Parameter(
        value,
        lambda: uncertainty.in_groups(quantity)[1][group],
        partial(uncertainty.interval, quantity, group),
        meaning,
    )


def derived(uncertainty: Uncertainty, group: int | None, X: np.ndarray) -> dict[str, Parameter]:
    naming, form = uncertainty.fit.naming, uncertainty.fit.form
    assert naming
    x = X[:, next(column for column, name in enumerate(form.inputs) if name in form.expr.symbols())]
    found = {}
    for name, (quantity, definition, kind) in naming.derived.items():
        each = found[name] = estimate(uncertainty, quantity, group, definition)
        if kind == "dose":
            base = next(node.args[0].value for node in quantity.walk() if node.op == "**")
            each.extrapolated = not (each.value > 0 and x.min() <= math.log(each.value, base) <= x.max())
        elif kind:
            low, high = (x.min(), x.max()) if kind == "place" else (0.0, x.max() - x.min())
            each.extrapolated = not low <= each.value <= high
    return found


@np.errstate(all="ignore")  # values that the data do not bound may overflow
def contrast(uncertainty: Uncertainty, quantity: Expr, a: int, b: int) -> Contrast:
    """To first order, and for the ratio in logarithms, so that it reads the same either way round."""
    values, slopes, errors = uncertainty.linearised(quantity)
    spread = uncertainty.spread
    if a == b or not varies(uncertainty.fit, quantity):
        return Contrast(Parameter(1.0, 0.0, (1.0, 1.0)), Parameter(0.0, 0.0, (0.0, 0.0)))
    between = (slopes[a] @ spread.links[a]) @ (slopes[b] @ spread.links[b])

    def error(first: float, second: float) -> float:
        return math.sqrt(
            abs((first * errors[a]) ** 2 + (second * errors[b]) ** 2 - 2 * first * second * between)
        )

    ratio, relative = values[a] / values[b], error(1 / values[a], 1 / values[b])
    difference, absolute = values[a] - values[b], error(1.0, 1.0)
    reach = around(ratio, relative if ratio > 0 else abs(ratio) * relative, spread.t_dof, ratio > 0)
    return Contrast(
        Parameter(ratio, abs(ratio) * relative, reach),
        Parameter(difference, absolute, around(difference, absolute, spread.t_dof, False)),
    )
