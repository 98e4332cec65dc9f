"""What a shape's residuals say about where to look next: which inputs, and which frequencies."""

from functools import cache, cached_property

import numpy as np

from biosym._kernels.tokens import Programs
from biosym._model.objective import Objective

_ALL_INPUTS_UP_TO = 4
_AT_ONCE_UP_TO = 10
_NEW_INPUTS = 3
_MOST_FREQUENCIES = 300


class Clues:
    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        X = self._X = objective.X
        self._varying = np.flatnonzero(np.ptp(X, axis=0) > 0).tolist()
        self._waves = cache(self._wave_basis)

    @cached_property
    def _trends(self) -> np.ndarray:
        """Each input's rank, and a bend in it."""
        ranks = np.array([np.searchsorted(np.sort(x), x) for x in self._X.T]) / len(self._X)
        ranks -= ranks.mean(axis=1, keepdims=True)
        return np.stack([ranks, ranks**2 - np.mean(ranks**2, axis=1, keepdims=True)])

    def inputs(self, used: set[int], program: Programs) -> list[int]:
        """The inputs in use, and the few others on which the residuals depend most."""
        if len(self._varying) <= _ALL_INPUTS_UP_TO:
            return self._varying
        fitted, residuals = self._fit(program)
        scales = np.column_stack([np.ones(len(fitted)), fitted])
        pulls, sizes = self._trends @ (scales * residuals[:, None]), self._trends**2 @ scales**2
        evidence = np.sum(pulls**2 / (sizes + 1e-300), axis=(0, 2))
        unused = sorted((c for c in self._varying if c not in used), key=lambda c: -evidence[c])
        return sorted([*used, *unused[: _NEW_INPUTS if used else 3 * _NEW_INPUTS]])

    def all_inputs(self, used: set[int], program: Programs) -> list[int]:
        """For the moves that try many inputs at once: all of them, unless they are too many even so."""
        if len(self._varying) <= _AT_ONCE_UP_TO:
            return self._varying
        return self.inputs(used, program)

    def frequencies(self, inputs: list[int], program: Programs) -> dict[int, float]:
        """The peak of the residuals' periodogram along each input."""
        residuals, peaks = self._fit(program)[1], {}
        for column in inputs:
            frequencies, basis = self._waves(column)
            signal = residuals[: basis.shape[2]]
            power = np.sum((basis @ (signal / (np.abs(signal).max() or 1)).astype(np.float32)) ** 2, axis=0)
            peaks[column] = float(frequencies[np.argmax(power)])
        return peaks

    def _fit(self, program: Programs) -> tuple[np.ndarray, np.ndarray]:
        """The program's values, and its weighted residuals."""
        objective = self._objective
        fitted = np.nan_to_num(objective.values(program)[0], posinf=0.0, neginf=0.0)
        return fitted, (objective.y - fitted) * (1.0 if objective.weights is None else objective.weights)

    def _wave_basis(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        x = self._X[:2048, column]
        span = np.ptp(x) or 1.0
        # Four steps a cycle, up to about three points a cycle.
        steps = np.arange(2, min(max(3, 4 * len(np.unique(x)) // 3), _MOST_FREQUENCIES))
        angles = np.outer(steps * (np.pi / 2), (x - x.min()) / span).astype(np.float32)
        basis = np.stack([np.sin(angles), np.cos(angles)])
        return steps * (np.pi / 2) / span, basis - basis.mean(axis=2, keepdims=True)
