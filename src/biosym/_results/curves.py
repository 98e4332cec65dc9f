"""A fitted curve's bands, and its inverse."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from biosym._errors import InputError
from biosym._expressions import symbol
from biosym._expressions.derivatives import jacobian
from biosym._inference.significance import t_limit
from biosym._inference.uncertainty import Uncertainty
from biosym._model.grids import covering
from biosym._model.likelihood import relative_variance
from biosym._results.estimates import by_factors

_GRID = 512
_BISECTIONS = 70


class Limits(NamedTuple):
    low: np.ndarray
    high: np.ndarray


class Band(NamedTuple):
    """The law's value on each row, with 95% limits for that value and for one new reading."""

    fitted: np.ndarray
    confidence: Limits
    prediction: Limits


def band(uncertainty: Uncertainty, bindings: dict[str, Any], groups: np.ndarray) -> Band:
    """To first order in the parameters. A row whose group is -1 is for the typical group, and a new one."""
    fit, spread, likelihood = uncertainty.fit, uncertainty.spread, uncertainty.likelihood
    fitted, slopes = jacobian(fit.form.expr, bindings | {"": np.empty(len(groups))}, fit.form.names)
    fitted = np.where(np.isfinite(fitted), fitted, np.nan)
    variance = np.einsum("ni,nij,nj->n", slopes, spread.covariances[groups], slopes)
    between, reach = np.zeros(len(groups)), np.full(len(groups), t_limit(spread.t_dof))
    if (new := groups < 0).any():
        count, deviations = len(fit.table), _deviations(uncertainty)
        between[new] = np.sum((slopes[new] @ deviations.T) ** 2, axis=1) / (count - 1)
        variance[new] = between[new] / count + np.sum((slopes[new] @ spread.links.mean(axis=0)) ** 2, axis=1)
        reach[new] = t_limit(count - 1 if deviations.any() else spread.t_dof)
    variance = np.abs(variance)
    with np.errstate(all="ignore"):
        if likelihood.logged:
            sides = [
                reach * np.sqrt(each)
                for each in (variance / fitted**2, (variance + between) / fitted**2 + spread.variance)
            ]
            return Band(fitted, *(Limits(fitted * np.exp(-side), fitted * np.exp(side)) for side in sides))
        scatter = spread.variance * relative_variance(likelihood.noise, fitted) / likelihood.usual_variance
        sides = [reach * np.sqrt(each) for each in (variance, variance + between + scatter)]
    return Band(fitted, *(Limits(fitted - side, fitted + side) for side in sides))


def _deviations(uncertainty: Uncertainty) -> np.ndarray:
    """Of each group's parameters from the typical ones, to first order about those."""
    fit, columns = uncertainty.fit, []
    for name, values in zip(fit.form.names, fit.table.T, strict=True):
        if np.ptp(values) and by_factors(fit, symbol(name), values):
            values = np.exp(np.log(values).mean()) * np.log(values)
        columns.append((values - values.mean()) * bool(np.ptp(values)))
    return np.column_stack(columns)


def invert(curve: Callable[[np.ndarray], np.ndarray], y: Any, tested: np.ndarray) -> Any:
    """Where the curve takes each value. An input that was never negative is not taken below 0."""
    try:
        wanted = np.asarray(y, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"solve takes a number or an array of numbers, not {y!r}.") from None
    x = np.unique(tested)
    reaches = (np.ptp(x) or 1.0) * np.append(0, np.geomspace(1e-3, 1e9, _GRID))
    below = x[0] - reaches if x[0] < 0 else x[0] * np.append(np.geomspace(1, 1e-15, _GRID), 0)
    found, flat = np.full(wanted.size, np.nan), wanted.ravel()
    for grids in ([covering(x, _GRID)], [below, x[-1] + reaches]):
        open_ = np.flatnonzero(np.isnan(found))
        roots = np.array([_first_root(curve, flat[open_], grid) for grid in grids])
        distances = np.nan_to_num(np.abs(roots - roots.clip(x[0], x[-1])), nan=np.inf)
        found[open_] = roots[distances.argmin(axis=0), range(len(open_))]
    return found.reshape(wanted.shape) if wanted.ndim else float(found[0])


def _first_root(
    curve: Callable[[np.ndarray], np.ndarray], wanted: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    """The first crossing along the grid, which is where the curve's running range first takes in the value."""
    values = curve(grid)
    grid, values = grid[np.isfinite(values)], values[np.isfinite(values)]
    if not len(grid):
        return np.full(len(wanted), np.nan)
    rising = wanted >= values[0]
    step = np.where(
        rising,
        np.searchsorted(np.maximum.accumulate(values), wanted),
        np.searchsorted(np.maximum.accumulate(-values), -wanted),
    )
    reached = step < len(grid)
    step = step.clip(0, len(grid) - 1)
    near, far = grid[np.maximum(step - 1, 0)], grid[step]
    for _ in range(_BISECTIONS):
        middle = (near + far) / 2
        short = (curve(middle) < wanted) == rising
        near, far = np.where(short, middle, near), np.where(short, far, middle)
    # A pole changes sign too, and a plateau is reached only through rounding.
    gap = np.abs(values[step] - values[np.maximum(step - 1, 0)])
    close = np.abs(curve(far) - wanted) <= 1e-6 * gap + 1e-12 * np.abs(wanted)
    return np.where(reached & close & ((gap > 1e-13 * np.abs(wanted)) | (step == 0)), far, np.nan)
