"""A first guess at the trajectories, before there is any equation to simulate."""

from typing import NamedTuple

import numpy as np

from biosym.ode._courses import Courses

_MOST_WAVES = 120
_MOST_ROWS = 1000  # of a run, to fit on
_MARGIN = 0.25  # the cosines are flat at their ends, so those lie outside the run
_PENALTIES = np.logspace(-18, 2, 41)
# Transients come first, so time may be stretched near the start; and noise may grow with the level.
_STRETCHES = (1e-6, 8.0, 100.0)
_KNEES = (1e3, 0.3, 0.02, 1e-4)


class Smooth(NamedTuple):
    """Per row and state: the value, its slope, and the residual, widened for what the fit took from it.

    `positive` says which states never go clearly below zero; those are kept above it. `freedom` is each
    run's largest number of effective parameters.
    """

    paths: np.ndarray
    slopes: np.ndarray
    residuals: np.ndarray
    positive: np.ndarray
    freedom: np.ndarray


def smooth(courses: Courses) -> Smooth:
    """A penalised cosine series for each run and state, chosen by marginal likelihood."""
    paths, slopes, residuals = (np.zeros(courses.readings.shape) for _ in range(3))
    freedom = np.ones(len(courses.runs))
    for run, rows in enumerate(courses.slices):
        fitter = _Fitter(courses.times[rows])
        for state, scale in enumerate(courses.scales):
            y = courses.readings[rows, state]
            if np.isnan(y).all():
                known = courses.readings[courses.seen[:, state], state]
                paths[rows, state] = known.mean() if len(known) else scale
                continue
            paths[rows, state], slopes[rows, state], used = fitter.fit(y, scale)
            spare = max(1 - used / np.count_nonzero(~np.isnan(y)), 0.1)
            residuals[rows, state] = np.nan_to_num(y - paths[rows, state]) / np.sqrt(spare)
            freedom[run] = max(freedom[run], used)
    scatter = np.sqrt((residuals**2).sum(axis=0) / np.maximum(courses.counted.sum(axis=0), 1))
    lowest = np.where(courses.seen, courses.readings, 0.0).min(axis=0)
    below = np.sum(np.where(courses.seen, paths, 0.0) < -0.5 * scatter, axis=0) / len(paths)
    positive = (lowest >= 0) | (
        (lowest > -4.5 * scatter) & (paths.min(axis=0) > -2 * scatter) & (below < 0.1)
    )
    least = np.maximum(0.1 * scatter, 1e-6 * courses.scales)
    paths = np.where(positive & (paths <= 0) & ~courses.absent, least, paths)
    return Smooth(paths, slopes, residuals, positive, freedom)


class _Fitter:
    def __init__(self, times: np.ndarray) -> None:
        self._span = times[-1] - times[0]
        self._shares = (times - times[0]) / self._span
        self._orders = np.arange(1, min(_MOST_WAVES, 8 + 3 * len(np.unique(times)) // 4))
        self._bases: dict[tuple[float, bytes], tuple[np.ndarray, ...]] = {}

    def _angles(self, stretch: float, rows: np.ndarray | slice) -> np.ndarray:
        place = np.log1p(stretch * self._shares[rows]) / np.log1p(stretch)
        return np.outer(np.pi * (place + _MARGIN) / (1 + 2 * _MARGIN), self._orders)

    def _basis(self, stretch: float, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        key = stretch, rows.tobytes()
        if key not in self._bases:
            waves = np.cos(self._angles(stretch, rows)) / self._orders**3
            middle = waves.mean(axis=0)
            self._bases[key] = middle, *np.linalg.svd(waves - middle, full_matrices=False)
        return self._bases[key]

    def fit(self, y: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray, float]:
        """The smooth values, their slopes, and the number of effective parameters."""
        rows = np.flatnonzero(~np.isnan(y))
        rows = rows[:: 1 + len(rows) // _MOST_ROWS]
        y, options = y[rows], []
        if np.ptp(y) == 0:
            return np.full(len(self._shares), y[0]), np.zeros(len(self._shares)), 1.0
        for knee in scale * np.array(_KNEES if y.min() > 0 else _KNEES[:-1]):
            bent = np.arcsinh(y / knee)
            centred, jacobian = bent - bent.mean(), np.log(np.hypot(y, knee)).sum() * (1 - 1 / len(y))
            for stretch in _STRETCHES:
                _, left, singular, _ = self._basis(stretch, rows)
                along, ratios = left.T @ centred, 1 + singular**2 / _PENALTIES[:, None]
                loss = np.sum((centred - left @ along) ** 2) + (along**2 / ratios).sum(axis=1)
                costs = (len(y) - 1) / 2 * np.log(loss) + np.log(ratios).sum(axis=1) / 2 + jacobian
                costs[(1 - 1 / ratios).sum(axis=1) > 0.8 * len(y)] = np.inf
                options.append((costs.min(), knee, stretch, _PENALTIES[np.argmin(costs)]))
        _, knee, stretch, penalty = min(options)
        middle, left, singular, right = self._basis(stretch, rows)
        bent = np.arcsinh(y / knee)
        amounts = right.T @ (singular / (singular**2 + penalty) * (left.T @ (bent - bent.mean())))
        angles = self._angles(stretch, slice(None))
        curve = bent.mean() + (np.cos(angles) / self._orders**3 - middle) @ amounts
        curve = np.clip(curve, bent.min() - np.ptp(bent), bent.max() + np.ptp(bent))
        pace = np.pi * stretch / ((1 + stretch * self._shares) * np.log1p(stretch) * (1 + 2 * _MARGIN))
        slope = -(np.sin(angles) / self._orders**2) @ amounts * pace / self._span
        used = 1 + float(np.sum(singular**2 / (singular**2 + penalty)))
        return knee * np.sinh(curve), knee * np.cosh(curve) * slope, used
