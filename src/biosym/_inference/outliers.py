"""Gross outliers: lone readings that a fit to all the others misses by far too much."""

from dataclasses import replace

import numpy as np

from biosym._inference.significance import t_limit
from biosym._model.form import inverse
from biosym._model.likelihood import Likelihood
from biosym._records import Fit

_FALSE_ALARMS = 0.003  # in a table
_LEAST_T = 5.0
_MOST_SHARE = 0.1
_LEAST_DOF = 4
_MAD_TO_SD = 1.4826
_LONE_LEVERAGE = 0.9


def without_outliers(likelihood: Likelihood, fit: Fit) -> tuple[Likelihood, Fit]:
    """Sets the worst rows aside, refits, and takes back each one that the refit predicts well enough."""
    data, dof = likelihood.data, likelihood.size - fit.count
    if dof <= _LEAST_DOF:
        return likelihood, fit
    exact = data.censoring == 0
    sizes = np.where(exact, np.abs(likelihood.residuals(fit.form, fit.table)), 0.0)
    worst, usual = sizes.max(), _MAD_TO_SD * np.sort(sizes[exact])[likelihood.size // 2]
    if worst**2 * (dof - 1) < 3.5**2 * (sizes @ sizes - worst**2) and worst < 4 * usual:
        return likelihood, fit
    most = max(1, min(int(_MOST_SHARE * likelihood.size), dof - _LEAST_DOF))
    suspects = np.argsort(-sizes, kind="stable")[: min(max(np.count_nonzero(sizes > 3 * usual), 1), most)]
    for rows in data.slices if data.groups is not None else ():
        # A small group cannot spare rows, nor tell which of them is wrong.
        inside = np.flatnonzero((suspects >= rows.start) & (suspects < rows.stop))
        suspects = np.delete(suspects, inside[max(rows.stop - rows.start - len(fit.form.free) - 1, 0) :])
    while len(suspects):
        suspects = np.sort(suspects)
        trimmed = Likelihood(data, replace(likelihood.noise, outliers=tuple(suspects.tolist())))
        refit = trimmed.refit(fit)
        if not refit.loss < np.inf:
            break
        limit = max(t_limit(dof - len(suspects), 1 - _FALSE_ALARMS / likelihood.size), _LEAST_T)
        gross = _stand_out(likelihood, refit, suspects, limit**2 * refit.loss / (dof - len(suspects)))
        if gross.all():
            return trimmed, refit
        suspects = suspects[gross]
    return likelihood, fit


def _stand_out(likelihood: Likelihood, refit: Fit, suspects: np.ndarray, limit: float) -> np.ndarray:
    """Which suspects are missed by more than `limit`, squared, while their neighbours and replicates are not."""
    data, residuals = likelihood.data, likelihood.residuals(refit.form, refit.table)
    leverage = _leverages(likelihood, refit, suspects, without=suspects)
    missed = residuals[suspects]
    reach = 2 + int(np.log10(len(suspects)))  # among many outliers, a few lie together by chance
    nearby = np.pad(residuals, reach, mode="reflect")[suspects[:, None] + np.arange(2 * reach + 1)]
    around = np.median(nearby, axis=1)
    settings = data.settings[suspects]
    alike = np.bincount(settings, weights=np.sign(missed))[settings]
    replicated = (np.abs(alike) == np.bincount(data.settings)[settings]) & (np.abs(alike) > 1)
    return (missed**2 > limit * (1 + leverage)) & (np.abs(missed - around) > np.abs(missed) / 2) & ~replicated


def lone_supports(likelihood: Likelihood, fit: Fit) -> tuple[int, ...]:
    """The rows that a parameter rests on alone. The fit passes through them, however wrong they are."""
    if likelihood.size - fit.count <= _LEAST_DOF or likelihood.data.groups is not None:
        return ()
    rows = np.flatnonzero(likelihood.data.censoring == 0)
    lone = rows[_leverages(likelihood, fit, rows, without=likelihood.censored) > _LONE_LEVERAGE]
    return tuple(np.arange(len(likelihood.all_rows.y))[likelihood.kept][lone].tolist())


@np.errstate(all="ignore")
def _leverages(likelihood: Likelihood, fit: Fit, rows: np.ndarray, without: np.ndarray) -> np.ndarray:
    """The variance of the fit's value on some rows, in units of the noise, had it been made `without` others."""
    data = likelihood.data
    columns = likelihood.linear_terms(fit)[:, :-1]
    slopes, columns[without] = columns[rows], 0.0
    spreads = inverse(np.array([columns[each].T @ columns[each] for each in data.slices]))
    own = spreads[0 if data.groups is None else data.groups[rows]]
    return np.asarray((slopes[:, None, :] @ own @ slopes[:, :, None])[:, 0, 0])
