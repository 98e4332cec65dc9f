"""How the readings scatter about a trajectory: each state's noise, and its correlation in time."""

from typing import NamedTuple

import numpy as np

from biosym.ode._courses import Courses

# A misfit below this share of a state's level is no evidence: it may be rounding, or another integrator's error.
RESOLUTION = 1e-4

# The level, as a share of the state's scale, below which the noise stops shrinking.
_KNEES = {"proportional": (0.03, 0.01, 0.003, 0.001), "combined": (1.0, 0.3, 0.1)}
_PREFERENCE_FOR_CONSTANT = 2.5  # nats
_CORRELATION_COST = 3.0  # and 1 for each state
_MOST_CORRELATION = 0.98


class Scatter(NamedTuple):
    """`weights` is 1/sd for each row and state, and 0 with no reading. `carry` is the lag-1 correlation."""

    kind: str
    weights: np.ndarray
    carry: np.ndarray
    cost: float = 0.0  # minus the log likelihood, with the preference for constant noise


def scatter(
    courses: Courses, paths: np.ndarray, residuals: np.ndarray, wanted: str, correlated: bool
) -> Scatter:
    """The likeliest noise of the `wanted` kind, or of any if that is "auto"."""
    known = courses.readings[courses.seen]
    counts = bool(np.all((known >= 0) & (known % 1 == 0)))
    kinds = [wanted] if wanted != "auto" else ["constant", *_KNEES, *["poisson"] * counts]
    residuals = np.where(courses.counted & (courses.censoring * residuals >= 0), residuals, 0.0)
    options = []
    for kind in kinds:
        fits = [_state(courses, state, paths, residuals, kind) for state in range(paths.shape[1])]
        cost = sum(cost for cost, _ in fits) + _PREFERENCE_FOR_CONSTANT * (kind != "constant")
        options.append((cost, kind, np.column_stack([sd for _, sd in fits])))
    cost, kind, sd = min(options, key=lambda option: option[0])
    weights = np.where(courses.seen, 1 / sd, 0.0)
    errors = [each[counted] for each, counted in zip((weights * residuals).T, courses.counted.T, strict=True)]
    carry = np.array([_correlation(each) for each in errors])
    gain = (
        -0.5 * courses.counted.sum(axis=0) @ np.log(1 - carry**2)
        - _CORRELATION_COST
        - np.count_nonzero(carry)
    )
    if correlated and gain > 0:
        return Scatter(kind, weights, carry, cost - gain)
    return Scatter(kind, weights, np.zeros(len(errors)), cost)


def _state(
    courses: Courses, state: int, paths: np.ndarray, residuals: np.ndarray, kind: str
) -> tuple[float, np.ndarray]:
    """Minus the log likelihood, and the standard deviation on each row."""
    rows, scale, level = courses.counted[:, state], courses.scales[state], np.abs(paths[:, state])
    if kind in _KNEES:
        # Where a state crosses zero, a slight error in timing would otherwise get a huge weight.
        least = 0.01 if paths[:, state].min() < 0 else 0.0
        shapes = [np.hypot(level, knee * scale) for knee in _KNEES[kind] if knee >= least]
    else:
        shapes = [np.sqrt(scale * (level + 0.5)) if kind == "poisson" else np.full(len(level), scale)]
    if not rows.any():
        return 0.0, 0.05 * shapes[0]
    options = []
    for shape in shapes:
        size = max(np.sqrt(np.mean((residuals[rows, state] / shape[rows]) ** 2)), RESOLUTION)
        options.append((float(np.log(size * shape[rows]).sum()), size * shape))
    return min(options, key=lambda option: option[0])


def _correlation(errors: np.ndarray) -> float:
    """The lag-1 correlation, or 0 if there is little sign of one."""
    found = float(errors[1:] @ errors[:-1] / (errors @ errors + 1e-300))
    if len(errors) < 10 or found < 1.5 / np.sqrt(len(errors)):
        return 0.0
    # Fitting takes the slow part out of the residuals, which lowers this estimate by about so much.
    return min(found + (1 + 3 * found) / len(errors), _MOST_CORRELATION)
