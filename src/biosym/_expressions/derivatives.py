"""Derivatives of an expression through NumPy, for covariances and bands."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from biosym._expressions.tree import Expr
from biosym.operators import TABLE


def jacobian(expr: Expr, bindings: Mapping[str, Any], names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The value, and its derivative in each named symbol along a last axis, from the table's slopes."""

    def visit(node: Expr) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        if not node.args:
            value = np.asarray(node.value if node.is_number else bindings[node.name], dtype=float)
            return value, {node.name: np.ones(())} if node.name in names else {}
        args, inner = zip(*map(visit, node.args), strict=True)
        operator = TABLE[node.op]
        outer: dict[str, np.ndarray] = {}
        value = operator.compute(*args)
        for slope, derivatives in (
            zip(operator.slopes(*args, value), inner, strict=True) if any(inner) else ()
        ):
            for name, derivative in derivatives.items():
                # As in the kernels, an undefined derivative of a defined value has the limit 0.
                part = slope * derivative
                outer[name] = outer.get(name, 0.0) + np.where(np.isfinite(part), part, 0.0)
        return value, outer

    with np.errstate(all="ignore"):
        value, derivatives = visit(expr)
    shape = np.broadcast_shapes(*(np.shape(each) for each in bindings.values()))
    result = np.zeros((*shape, len(names)))
    for column, name in enumerate(names):
        result[..., column] = derivatives.get(name, 0.0)
    return np.broadcast_to(value, shape), result
