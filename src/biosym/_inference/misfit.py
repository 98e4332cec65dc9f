"""Whether a fit's residuals are more than noise."""

import math

import numpy as np

from biosym._inference import thresholds
from biosym._inference.fit import Fit
from biosym._inference.significance import chi_square_test, f_test

_CLEAR = 2.0  # standard deviations


@np.errstate(all="ignore")
def misfit(fit: Fit) -> str:
    """The reason why it fits poorly, or nothing."""
    if fit.is_exact:
        return ""
    data, exact = fit.problem.data, clear_of_limits(fit)
    if data.known_errors and chi_square_test(fit.working.squares, fit.dof) < thresholds.MISFIT_BELOW:
        return f"it misses the points by {math.sqrt(fit.working.squares / fit.dof):.2g} times their stated errors"
    if fit.likelihood.noise.correlation:
        return "its residuals swing too widely to be noise" if _swings(fit, exact) else ""
    absorbed = fit.population.absorbed if fit.population else 0.0
    if _misses_replicates(fit.residuals[exact], data.settings[exact], fit.count + int(absorbed)):
        return "it misses the points by more than the replicates scatter"
    return "its residuals follow a pattern" if _has_runs(fit, exact) else ""


def clear_of_limits(fit: Fit) -> np.ndarray:
    """The exact readings, except near a limit: there only those that err away from it are seen."""
    likelihood, data = fit.likelihood, fit.problem.data
    if not len(likelihood.censored):
        return data.noisy
    objective, clear, sigma = likelihood.objective, data.noisy.copy(), math.sqrt(fit.loss / likelihood.size)
    scales = np.ones(len(clear)) if objective.weights is None else np.sqrt(objective.weights)
    for rows in data.of_output:
        sides, y = data.censoring[rows], objective.y[rows]
        for side in set(sides.tolist()) - {0}:
            room = side * ((np.median(y[sides == side]) - y) * scales[rows] + fit.residuals[rows])
            clear[rows] &= room > _CLEAR * sigma  # between the law and the limit
    return clear if clear.sum() >= thresholds.FEWEST_ROWS else data.noisy


def _misses_replicates(residuals: np.ndarray, settings: np.ndarray, count: int) -> bool:
    sizes = np.bincount(settings)
    between = float(np.sum(np.bincount(settings, residuals) ** 2 / np.maximum(sizes, 1)))
    within, distinct = float(residuals @ residuals) - between, int(np.count_nonzero(sizes))
    spare, repeats = distinct - count, len(residuals) - distinct
    if spare < 1 or repeats < 2 or within <= 1e-12 * between:
        return False
    return f_test(between + within, within, spare, repeats) < thresholds.MISFIT_BELOW


def _has_runs(fit: Fit, exact: np.ndarray) -> bool:
    """Whether the mean residuals at neighbouring settings are alike, along any input."""
    data = fit.problem.data
    _, firsts, settings = np.unique(data.settings[exact], return_index=True, return_inverse=True)
    means = np.bincount(settings, fit.residuals[exact]) / np.sqrt(np.bincount(settings))
    series = data.series[exact][firsts]
    return any(
        _serial_z(means[np.lexsort((x, series))]) > thresholds.RUNS_Z for x in data.X[exact][firsts].T[:10]
    )


def _swings(fit: Fit, exact: np.ndarray) -> bool:
    """Correlated residuals are a misfit if they are very large, or large and unlike an AR(1) process."""
    likelihood, data = fit.likelihood, fit.problem.data
    misses = data.y - fit.means[likelihood.kept]
    shares = [
        np.mean(misses[rows[exact[rows]]] ** 2) / np.var(data.y[rows]) for rows in data.of_output if len(rows)
    ]
    share = math.sqrt(np.nanmedian(shares))
    innovations = (likelihood.objective.transform @ fit.residuals)[exact]
    odd = abs(_serial_z(innovations)) > thresholds.RUNS_Z
    return share > (thresholds.ODD_SWINGS if odd else thresholds.ANY_SWINGS)


def _serial_z(values: np.ndarray) -> float:
    return float(values[:-1] @ values[1:] / max(values @ values, 1e-300)) * math.sqrt(len(values))
