"""What every product of inputs would gain in every term of a fitted shape, before anything is fitted.

Adding a small `c*t*g` beside the term `t`, at any depth, changes the curve by `c*g` times the effect of
t's own coefficient. That is linear in c. So once the shape's own parameters are projected out, one matrix
product scores all the pairs of a term and a monomial `g`.
"""

import numpy as np

from biosym._kernels.tokens import CONSTANT, EXPONENT, PARAMETER, TERM, Programs
from biosym._model.objective import Objective
from biosym._search.shapes.columns import Columns

_NUDGE = 1e-6
_WORK = 2_000_000  # Python's time on one shape, in node evaluations


class Tangent:
    """A fitted program to first order. `effects` has a row for each term, inner ones before their owner."""

    def __init__(self, objective: Objective, program: np.ndarray) -> None:
        self._objective, self.work = objective, _WORK
        ops, roles = program["op"], program["role"]
        fitted = (ops == TERM) | (ops == PARAMETER)
        coefficients = (ops == TERM) | (((ops == PARAMETER) | (ops == CONSTANT)) & (roles > EXPONENT))
        places = np.flatnonzero(fitted | coefficients)
        tokens = np.frombuffer(bytearray(program.tobytes() * (len(places) + 1)), program.dtype)
        edges = np.arange(0, len(tokens) + 1, len(program))
        tokens["value"][edges[1:-1] + places] *= 1 + _NUDGE
        values = objective.values(Programs(tokens, edges[:-1], edges[1:]))
        changes = (values[1:] - values[0]) / _NUDGE
        self.curve = values[0]
        self.is_finite = bool(np.abs(changes).max() < 1e100)
        if not self.is_finite:
            return
        self.effects = changes[coefficients[places]]
        free = fitted[places]
        basis, triangle = np.linalg.qr(objective.whiten(changes[free].T))
        residuals = objective.whiten(objective.y - values[0])
        residuals = residuals - basis @ (residuals @ basis)
        self.loss = max(float(residuals @ residuals), objective.floor)
        self._directions = np.vstack([residuals, basis.T])
        rises = np.zeros(len(places))
        if triangle.shape[0] == triangle.shape[1] and triangle.diagonal().all():
            rises[free] = 1 / np.sum(np.linalg.inv(triangle) ** 2, axis=1)
        self.worth = 0.5 * objective.size * np.log1p(rises[coefficients[places]] / self.loss)

    def gains(self, bases: np.ndarray, columns: Columns) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each base times each monomial: the nats gained, the best coefficient, and the monomial's size."""
        objective = self._objective
        if objective.weights is not None:
            bases = bases * np.sqrt(objective.weights)
        if objective.transform is None:
            directions, whole = self._directions, bases**2 @ columns.squares.T
        else:
            directions = (objective.transform.T @ self._directions.T).T
            whole = np.array([np.sum((objective.transform @ (b * columns.values).T) ** 2, 0) for b in bases])
            self.work += 2 * whole.size * (objective.transform.nnz + bases.shape[1])
        stacked = (bases[:, None] * directions).reshape(-1, bases.shape[1])
        parts = (stacked @ columns.values.T).reshape(len(bases), len(directions), -1)
        self.work += parts.size * bases.shape[1] // 4 + columns.values.size
        match, apart = parts[:, 0], whole - np.einsum("bkm,bkm->bm", parts[:, 1:], parts[:, 1:])
        steps = np.where(apart > 1e-9 * whole, match / apart, 0.0)
        left = np.maximum(1 - steps * match / self.loss, 1e-4)
        sizes = np.sqrt(whole / np.sum(bases**2, axis=1, keepdims=True)) * columns.scales
        return -0.5 * objective.size * np.log(left), steps / columns.scales, sizes
