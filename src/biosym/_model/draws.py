"""Random values for a formula's parameters, at the sizes that its units imply."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from biosym._expressions import Expr
from biosym._expressions.homogeneity import ALIKE, COMPARISONS, DEGREES
from biosym._model.objective import Objective

if TYPE_CHECKING:
    from biosym._model.form import Form


@cache
def uniforms(turn: int, count: int, width: int) -> np.ndarray:
    return np.random.default_rng(turn).random((5, count, width))


def draw(form: Form, objective: Objective, count: int, turn: int) -> np.ndarray:
    """`count` rows of values. Each `turn` gives others."""
    powers, logarithms = units_of(form)
    row, spread, kind, _, sign = uniforms(turn, count, len(form.names))
    columns = np.column_stack([objective.X, objective.y])
    extents = np.ptp(columns, axis=0)
    extents = np.where(extents > 0, extents, np.abs(columns[0]))
    picked = columns[(row * len(columns)).astype(np.intp)]
    # A size is that of a value in the data, or of a share of their extent, as suits a place or a width.
    sizes = np.where((picked != 0) & (kind[..., None] < 0.6), np.abs(picked), 0.3 * extents + (extents == 0))
    width = np.where(kind < 0.25, 0.3, np.where(kind < 0.85, 4.0, 14.0))
    logs = (np.log(sizes) * powers).sum(axis=-1) + width * (spread - 0.5)
    values = np.where(logarithms, logs, np.exp(logs.clip(-200, 200)) * np.where(sign < 0.75, 1, -1))
    for place, name in enumerate(form.names):
        low, high = form.bounds.get(name, (-np.inf, np.inf))
        if high - low < np.inf:
            outside = (values[:, place] < low) | (values[:, place] > high)
            values[outside, place] = low + (high - low) * spread[outside, place]
    return values


@lru_cache(maxsize=256)
def units_of(form: Form) -> tuple[np.ndarray, np.ndarray]:
    """Each parameter's unit, as powers of the inputs' and the response's; and which stand for logarithms.

    Terms of a sum share a unit, and the argument of a function has none. Least squares settles the rest,
    since a start needs a size even where the units are open or in conflict.
    """
    names = [*form.names, *form.inputs]
    basis, none = np.eye(len(names) + 1), np.zeros(len(names) + 1)
    equations: list[np.ndarray] = []
    logarithms: set[str] = set()

    def unit(node: Expr) -> np.ndarray:
        if not node.args:
            return basis[names.index(node.name)] if node.is_symbol else none
        if node.op == "exp" and all(
            each.op in ("+", "-") or each.name in form.names for each in node.args[0].walk()
        ):
            logarithms.update(node.symbols())
            return sum((basis[names.index(name)] for name in node.symbols()), none)
        first, *rest = map(unit, node.args)
        if node.op in ("*", "/"):
            return first + rest[0] if node.op == "*" else first - rest[0]
        if node.op in ALIKE:
            # A number other than 1, such as 273.15, has whatever unit it needs.
            loose = [arg.is_number and abs(arg.value) != 1 for arg in node.args]
            equations.append(none if any(loose) else first - rest[0])
            if node.op in COMPARISONS:
                return none
            return rest[0] if loose[0] else first
        if node.op == "**":
            equations.append(rest[0])
            return first * (node.args[1].value if node.args[1].is_number else 1.0)
        if node.op not in DEGREES and not node.op.startswith("log"):
            equations.append(first)
        return first * DEGREES.get(node.op, 0.0)

    whole = unit(form.expr) - basis[-1]
    # The response's unit counts for little, since a linear parameter usually absorbs it.
    matrix, count = np.array([*equations, 0.1 * whole]), len(form.names)
    powers = np.linalg.lstsq(matrix[:, :count], -matrix[:, count:])[0]
    return powers, np.array([name in logarithms for name in form.names])
