"""What every product of inputs would gain in every term of a fitted shape, before anything is fitted.

Adding a small `c*t*g` beside the term `t`, at any depth, changes the curve by `c*g` times the effect of
t's own coefficient. That is linear in c. So once the shape's own parameters are projected out, one matrix
product scores all the pairs of a term and a monomial `g`.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from biosym._kernels.tokens import CONSTANT, EXPONENT, PARAMETER, TERM, Programs
from biosym._model.objective import Objective
from biosym._search.shapes.library import Library, Product

_NUDGE = 1e-6
_WORK = 2_000_000  # Python's time on one shape, in node evaluations
_SINGLE_POWERS = (1.0, -1.0, 2.0, -2.0, 4.0, -4.0)
_TRIPLES_UP_TO = 5  # inputs


class Monomials(NamedTuple):
    """Products of inputs: their factors, their costs, and a row of values for each, divided by `scales`."""

    factors: list[Product]
    costs: np.ndarray
    scales: np.ndarray
    values: np.ndarray
    squares: np.ndarray


def monomials(X: np.ndarray, library: Library, inputs: Sequence[int]) -> Monomials:
    factors = [tuple(library.input(*each) for each in powers) for powers in _powers(inputs)]
    values = np.ones((len(factors), len(X)))
    with np.errstate(all="ignore"):
        raised = {(c, p): (X[:, c] / library.scales[c]) ** p for c in inputs for p in _SINGLE_POWERS}
        scales = np.ones(len(factors))
        for i, each in enumerate(factors):
            for factor in each:
                values[i] *= raised[factor.column, factor.power]
                scales[i] *= np.float64(library.scales[factor.column]) ** factor.power
    values[~(np.abs(values) < 1e100)] = 0.0
    return Monomials(factors, np.array(list(map(library.cost, factors))), scales, values, values**2)


def _powers(inputs: Sequence[int]) -> Iterator[tuple[tuple[int, float], ...]]:
    yield ()
    yield from (((column, power),) for column in inputs for power in _SINGLE_POWERS)
    for count in (2, 3) if len(inputs) <= _TRIPLES_UP_TO else (2,):
        for some, powers in product(combinations(inputs, count), product((1.0, -1.0), repeat=count)):
            yield tuple(zip(some, powers, strict=True))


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

    def gains(self, bases: np.ndarray, library: Monomials) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each base times each monomial: the nats gained, the best coefficient, and the monomial's size."""
        objective = self._objective
        if objective.weights is not None:
            bases = bases * np.sqrt(objective.weights)
        if objective.transform is None:
            directions, whole = self._directions, bases**2 @ library.squares.T
        else:
            directions = (objective.transform.T @ self._directions.T).T
            whole = np.array([np.sum((objective.transform @ (b * library.values).T) ** 2, 0) for b in bases])
            self.work += 2 * whole.size * (objective.transform.nnz + bases.shape[1])
        stacked = (bases[:, None] * directions).reshape(-1, bases.shape[1])
        parts = (stacked @ library.values.T).reshape(len(bases), len(directions), -1)
        self.work += parts.size * bases.shape[1] // 4
        match, apart = parts[:, 0], whole - np.einsum("bkm,bkm->bm", parts[:, 1:], parts[:, 1:])
        steps = np.where(apart > 1e-9 * whole, match / apart, 0.0)
        left = np.maximum(1 - steps * match / self.loss, 1e-4)
        sizes = np.sqrt(whole / whole[:, :1]) * library.scales
        return -0.5 * objective.size * np.log(left), steps / library.scales, sizes
