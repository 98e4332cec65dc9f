"""Sums of products of inputs, such as mass action gives, chosen by forward regression.

A sum of several like terms is hard to reach by single steps, since some curved impostor fits better
than any part of it.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np

from biosym._model.objective import Objective
from biosym._search.shapes.library import Library
from biosym._search.shapes.shape import Shape, Term

_POWERS = [(1.0, 2.0, 3.0, -1.0), (1.0, 2.0, -1.0), (1.0, -1.0)]  # for products of one, two and three inputs
_MOST_TERMS = 8
_PATHS = 4


def sparse_sums(objective: Objective, library: Library, inputs: Sequence[int]) -> Iterator[Shape]:
    """The sums along a few greedy paths, each pruned of terms that later ones made needless."""
    products: list[tuple[tuple[int, float], ...]] = [()]
    for count, powers in enumerate(_POWERS, 1):
        for some, exponents in product(combinations(inputs, count), product(powers, repeat=count)):
            if all(power > 0 or library.positive[c] for c, power in zip(some, exponents, strict=True)):
                products.append(tuple(zip(some, exponents, strict=True)))
    columns = np.ones((len(products), len(objective.y)))
    with np.errstate(all="ignore"):
        raised = {(c, p): (objective.X[:, c] / library.scales[c]) ** p for c in inputs for p in _POWERS[0]}
        for column, factors in zip(columns, products, strict=True):
            for factor in factors:
                column *= raised[factor]
        basis = objective.whiten(columns.T).T
        basis = np.nan_to_num(basis / np.linalg.norm(basis, axis=1, keepdims=True), posinf=0.0, neginf=0.0)
    target = objective.whiten(objective.y)
    degrees = np.array([sum(abs(power) + (power < 0) for _, power in factors) for factors in products])
    # Among so many products some complex one always matches a little better, so simple ones get paths of their own.
    for most in (2, 3, degrees.max()):
        allowed = np.flatnonzero(degrees <= most)
        firsts = np.argsort(-np.abs(basis[allowed] @ target), kind="stable")[: _PATHS - 1]
        for first in (0, *firsts.tolist()):
            for chosen in _path(basis[allowed], target, first):
                yield tuple(
                    Term(tuple(library.input(*each) for each in products[allowed[i]])) for i in chosen
                )


def _path(basis: np.ndarray, target: np.ndarray, first: int) -> Iterator[list[int]]:
    """Adds the rows of `basis` that lower the loss most, then removes the least useful one at a time."""
    chosen, rows = [first], len(target)
    along, left, residuals = list[np.ndarray](), np.ones(len(basis)), target
    while len(chosen) < min(_MOST_TERMS, rows - 2):
        direction = basis[chosen[-1]] - sum(each * (each @ basis[chosen[-1]]) for each in along)
        along.append(direction / (np.linalg.norm(direction) or 1.0))
        residuals = residuals - along[-1] * (along[-1] @ residuals)
        left -= (basis @ along[-1]) ** 2
        gains = np.where(left > 1e-9, (basis @ residuals) ** 2 / np.maximum(left, 1e-9), 0.0)
        if gains.max() * rows <= 6 * (residuals @ residuals):
            break
        chosen.append(int(np.argmax(gains)))
    while chosen:
        yield list(chosen)
        inverse = np.linalg.pinv(basis[chosen] @ basis[chosen].T, hermitian=True)
        coefficients = inverse @ (basis[chosen] @ target)
        del chosen[int(np.argmin(coefficients**2 / np.maximum(np.diag(inverse), 1e-300)))]
