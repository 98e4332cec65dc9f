"""Whether the data can judge a law at all, and whether it fits them."""

import math
from functools import lru_cache

import numpy as np

from biosym._expressions import symbol
from biosym._inference.significance import f_test
from biosym._inference.verdicts import Verdict
from biosym._model.likelihood import Likelihood
from biosym._records import Fit, Form

_FEWEST_ROWS = 5
_MISFIT_BELOW = 0.002  # p-value
_EFFECT_BELOW = 0.025
_RUNS_Z = 3.3
_CLEAR = 2.0  # standard deviations
# Shares of the response's standard deviation that slow swings may reach and still pass for noise.
_ODD_SWINGS, _ANY_SWINGS = 0.05, 0.3


def judge(likelihood: Likelihood, fit: Fit, subject: str) -> Verdict:
    """The verdict on one formula, with no other to compare it with."""
    return (
        too_few(likelihood, fit)
        or (no_effect(likelihood) if _is_flat(likelihood, fit) else None)
        or poor_fit(likelihood, fit, subject)
        or Verdict("adequate", f"{subject} fits with no sign of misfit.")
    )


def too_few(likelihood: Likelihood, fit: Fit) -> Verdict | None:
    data = likelihood.all_rows
    rows, settings = len(data.y), int(data.settings[-1]) + 1
    if rows < _FEWEST_ROWS or likelihood.size - fit.count < 2:
        count = f"{rows} point{'s are' if rows > 1 else ' is'}"
        return Verdict("too_few_points", f"{count} too few to tell one law from another.")
    if settings <= fit.count or (settings < 3 * len(data.slices) and len(np.unique(data.X, axis=0)) < 3):
        return Verdict(
            "too_few_points", "The inputs take too few distinct values to tell one law from another."
        )
    return None


def no_effect(likelihood: Likelihood) -> Verdict:
    data = likelihood.data
    return Verdict(
        "no_effect", f"The data show no effect of {' or '.join(data.columns[:6])} on {data.response}."
    )


def _is_flat(likelihood: Likelihood, fit: Fit) -> bool:
    """Whether a constant for each group fits about as well, and shows no misfit of its own."""
    constant = likelihood.constant(_constant(likelihood.data.inputs))
    if constant.loss <= likelihood.exact.floor:
        return True
    return likelihood.chance(constant, fit) > _EFFECT_BELOW and not poor_fit(likelihood, constant, "")


@lru_cache(maxsize=64)
def _constant(inputs: tuple[str, ...]) -> Form:
    return Form(symbol(" level"), inputs)


@np.errstate(all="ignore")
def poor_fit(likelihood: Likelihood, fit: Fit, subject: str) -> Verdict | None:
    """`subject` is what the sentence calls the law."""
    if likelihood.is_exact(fit.loss):
        return None
    residuals = likelihood.residuals(fit.form, fit.table)
    exact = _clear_of_limits(likelihood, fit, residuals)
    if exact.sum() < _FEWEST_ROWS:
        exact = likelihood.data.censoring == 0
    if likelihood.noise.correlation:
        reason = "its residuals swing too widely to be noise" * _swings(likelihood, fit, residuals, exact)
    elif _misses_replicates(residuals[exact], likelihood.data.settings[exact], fit.count):
        reason = "it misses the points by more than the replicates scatter"
    else:
        reason = "its residuals follow a pattern" * _has_runs(likelihood, residuals, exact)
    return Verdict("poor_fit", f"{subject} fits poorly: {reason}.") if reason else None


def _clear_of_limits(likelihood: Likelihood, fit: Fit, residuals: np.ndarray) -> np.ndarray:
    """The exact readings, except near a limit: there only those that err away from it are seen."""
    objective, sides = likelihood.objective, likelihood.data.censoring
    scales = 1.0 if objective.weights is None else np.sqrt(objective.weights)
    clear, sigma = sides == 0, math.sqrt(fit.loss / likelihood.size)
    for side in set(sides[likelihood.censored].tolist()):
        limit = np.median(objective.y[sides == side])
        room = side * ((limit - objective.y) * scales + residuals)  # between the law and the limit
        clear &= room > _CLEAR * sigma
    return clear


def _misses_replicates(residuals: np.ndarray, settings: np.ndarray, count: int) -> bool:
    sizes = np.bincount(settings)
    between = float(np.sum(np.bincount(settings, residuals) ** 2 / np.maximum(sizes, 1)))
    within, distinct = float(residuals @ residuals) - between, int(np.count_nonzero(sizes))
    spare, repeats = distinct - count, len(residuals) - distinct
    if spare < 1 or repeats < 2 or within <= 1e-12 * between:
        return False
    return f_test(between + within, within, spare, repeats) < _MISFIT_BELOW


def _has_runs(likelihood: Likelihood, residuals: np.ndarray, exact: np.ndarray) -> bool:
    """Whether the mean residuals at neighbouring settings are alike, along any input."""
    data = likelihood.data
    _, firsts, settings = np.unique(data.settings[exact], return_index=True, return_inverse=True)
    means = np.bincount(settings, residuals[exact]) / np.sqrt(np.bincount(settings))
    groups = np.zeros(len(means)) if data.groups is None else data.groups[exact][firsts]
    return any(_serial_z(means[np.lexsort((x, groups))]) > _RUNS_Z for x in data.X[exact][firsts].T[:10])


def _swings(likelihood: Likelihood, fit: Fit, residuals: np.ndarray, exact: np.ndarray) -> bool:
    """Correlated residuals are a misfit if they are very large, or large and unlike an AR(1) process."""
    data = likelihood.data
    share = math.sqrt(np.mean((data.y - fit.form.means(data, fit.table))[exact] ** 2) / np.var(data.y))
    innovations = (likelihood.objective.transform @ residuals)[exact]
    return share > _ANY_SWINGS or (share > _ODD_SWINGS and abs(_serial_z(innovations)) > _RUNS_Z)


def _serial_z(values: np.ndarray) -> float:
    return float(values[:-1] @ values[1:] / max(values @ values, 1e-300)) * math.sqrt(len(values))
