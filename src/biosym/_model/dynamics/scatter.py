"""How the readings scatter about a trajectory: each state's noise, and its correlation in time.

`_noise` cannot serve here: it has one response with one level of noise, and refits a formula to judge each kind.
"""

from typing import NamedTuple

import numpy as np

from biosym._model.dynamics.courses import Courses
from biosym._model.dynamics.records import Scatter
from biosym._records import Options

# A misfit below this share of a state's level is no evidence: it may be rounding, or another integrator's error.
RESOLUTION = 1e-4

# The level, as a share of the state's scale, below which the noise stops shrinking.
# Those below 0.001 are for readings that go as low, as plate counts and titres do.
_KNEES = {
    "proportional": (0.03, 0.01, 0.003, 0.001, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9),
    "combined": (1.0, 0.3, 0.1),
}
_PREFERENCE_FOR_CONSTANT = 2.5  # nats
_CORRELATION_COST = 3.0  # and 1 for each state
_GROSS = 5.0  # standard deviations
_OUTLIER_COST = 4.0
_MOST_OUTLIERS = 0.05
_MOST_CORRELATION = 0.98


class _Option(NamedTuple):
    cost: float
    sd: np.ndarray  # infinite for an outlier


def scatter(
    courses: Courses, paths: np.ndarray, residuals: np.ndarray, options: Options, whole: bool
) -> Scatter:
    """The likeliest noise that the options allow. Correlation shows only about `whole` simulated runs."""
    known, states = courses.readings[courses.seen], range(paths.shape[1])
    residuals = np.where(courses.counted & (courses.censoring * residuals >= 0), residuals, 0.0)
    exact = bool(np.all(np.abs(residuals) <= RESOLUTION * courses.scales))
    counts = bool(np.all((known >= 0) & (known % 1 == 0)))
    kinds = ["constant", *([] if exact else [*_KNEES, *["poisson"] * counts])]
    choices = []
    for kind in kinds if options.noise == "auto" else [options.noise]:
        fits = [_state(courses, state, paths, residuals, kind, options.robust) for state in states]
        cost = sum(fit.cost for fit in fits) + _PREFERENCE_FOR_CONSTANT * (kind != "constant")
        choices.append((cost, kind, np.column_stack([fit.sd for fit in fits])))
    cost, kind, sd = min(choices, key=lambda choice: choice[0])
    weights = np.where(courses.seen, 1 / sd, 0.0)
    used = courses.counted & (weights > 0)
    carry = np.array([_correlation((weights * residuals)[used[:, state], state]) for state in states])
    gain = -0.5 * used.sum(axis=0) @ np.log(1 - carry**2) - _CORRELATION_COST - np.count_nonzero(carry)
    if whole and options.robust and not exact and gain > 0:
        return Scatter(kind, weights, carry, cost - gain)
    return Scatter(kind, weights, 0 * carry, cost)


def _state(
    courses: Courses, state: int, paths: np.ndarray, residuals: np.ndarray, kind: str, robust: bool
) -> _Option:
    """Minus the log likelihood, and the standard deviation on each row."""
    rows = np.flatnonzero(courses.counted[:, state])
    scale, level = courses.scales[state], np.abs(paths[:, state])
    if kind in _KNEES:
        # Where a state crosses zero, a slight error in timing would otherwise get a huge weight.
        least = 0.01 if paths[:, state].min() < 0 else min(0.001, courses.depths[state] / 10)
        shapes = [np.hypot(level, knee * scale) for knee in _KNEES[kind] if knee >= least]
    else:
        shapes = [np.sqrt(scale * (level + 0.5)) if kind == "poisson" else np.full(len(level), scale)]
    if not len(rows):
        return _Option(0.0, 0.05 * shapes[0])
    options = []
    for shape in shapes:
        errors = residuals[rows, state] / shape[rows]
        stray = (_strays(errors, courses.run_of[rows]) | courses.false_starts[rows, state]) & robust
        sd = shape * max(np.sqrt(np.mean(errors[~stray] ** 2)), RESOLUTION)
        cost = np.log(sd[rows[~stray]]).sum() + stray.sum() * (_OUTLIER_COST + np.log(scale))
        sd[rows[stray]] = np.inf
        options.append(_Option(float(cost), sd))
    return min(options, key=lambda option: option.cost)


def _strays(errors: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Gross errors that their neighbours do not share. At a run's start, one could be a quick transient."""
    sizes = np.abs(errors)
    usual = max(1.48 * float(np.median(sizes)), 10 * RESOLUTION)
    beside = np.maximum(np.append(np.inf, sizes[:-1]), np.append(sizes[1:], 0.0))
    stray = (
        (sizes > (_GROSS + 30 / len(sizes)) * usual) & (sizes > 3 * beside) & (np.diff(runs, prepend=-1) == 0)
    )
    return stray & (len(sizes) >= 12 and stray.sum() <= 1 + _MOST_OUTLIERS * len(sizes))


def _correlation(errors: np.ndarray) -> float:
    """The lag-1 correlation, or 0 if there is little sign of one."""
    found = float(errors[1:] @ errors[:-1] / (errors @ errors + 1e-300))
    if len(errors) < 10 or found < 1.5 / np.sqrt(len(errors)):
        return 0.0
    # Fitting takes the slow part out of the residuals, which lowers this estimate by about so much.
    return min(found + (1 + 3 * found) / len(errors), _MOST_CORRELATION)
