"""What a shape's residuals say about where to look next: which inputs, and which frequencies."""

from functools import cache

import numpy as np

_ALL_INPUTS_UP_TO = 4
_NEW_INPUTS = 3
_MOST_FREQUENCIES = 300


class Clues:
    def __init__(self, X: np.ndarray) -> None:
        self._X = X
        self._varying = np.flatnonzero(np.ptp(X, axis=0) > 0).tolist()
        ordered = np.sort(X, axis=0)
        ranks = np.column_stack([np.searchsorted(o, x) for o, x in zip(ordered.T, X.T, strict=True)])
        self._ranks = (ranks - ranks.mean(axis=0)) / len(X)
        self._waves = cache(self._wave_basis)

    def inputs(self, used: set[int], fitted: np.ndarray, residuals: np.ndarray) -> list[int]:
        """The inputs in use, and the few others on which the residuals depend most."""
        if len(self._varying) <= _ALL_INPUTS_UP_TO:
            return self._varying
        evidence = np.zeros(self._X.shape[1])
        bend = self._ranks**2 - np.mean(self._ranks**2, axis=0)
        for feature in (self._ranks, bend):
            for scaled in (feature, feature * fitted[:, None]):
                evidence += (residuals @ scaled) ** 2 / (np.sum(scaled**2, axis=0) + 1e-300)
        unused = sorted((c for c in self._varying if c not in used), key=lambda c: -evidence[c])
        return sorted([*used, *unused[: _NEW_INPUTS if used else 3 * _NEW_INPUTS]])

    def frequency(self, column: int, residuals: np.ndarray) -> float:
        """The peak of the residuals' periodogram along one input."""
        frequencies, basis = self._waves(column)
        signal = residuals[: basis.shape[2]]
        power = np.sum((basis @ (signal / (np.abs(signal).max() or 1)).astype(np.float32)) ** 2, axis=0)
        return float(frequencies[np.argmax(power)])

    def _wave_basis(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        x = self._X[:2048, column]
        span = np.ptp(x) or 1.0
        # Four steps a cycle, up to about three points a cycle.
        steps = np.arange(2, min(max(3, 4 * len(np.unique(x)) // 3), _MOST_FREQUENCIES))
        angles = np.outer(steps * (np.pi / 2), (x - x.min()) / span).astype(np.float32)
        basis = np.stack([np.sin(angles), np.cos(angles)])
        return steps * (np.pi / 2) / span, basis - basis.mean(axis=2, keepdims=True)
