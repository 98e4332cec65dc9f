"""Writing fitted values into a formula with no more digits than matter."""

from collections.abc import Mapping

import numpy as np

from biosym._expressions.tree import Expr, call, evaluate

_ROWS = 5000


def rounded_values(
    expr: Expr,
    values: Mapping[str, float],
    inputs: Mapping[str, np.ndarray],
    tolerance: float,
    fewest: int = 1,
) -> dict[str, float]:
    """The values to the fewest significant digits that move the formula by at most `tolerance`."""
    inputs = {name: column[:: 1 + len(column) // _ROWS] for name, column in inputs.items()}
    exact = evaluate(expr, {**inputs, **values})
    for digits in range(fewest, 17):
        rounded = {name: float(f"{value:.{digits}g}") for name, value in values.items()}
        with np.errstate(invalid="ignore"):
            if np.all(np.abs(evaluate(expr, {**inputs, **rounded}) - exact) <= tolerance):
                return rounded
    return dict(values)


def tidy(expr: Expr) -> Expr:
    """The same values exactly, without factors of 1, and with `a - 2*x` for `a + -2*x`."""
    if not expr.args:
        return expr
    args = [tidy(arg) for arg in expr.args]
    if expr.op == "*" and args[0].is_number and abs(args[0].value) == 1:
        return args[1] if args[0].value > 0 else -args[1]
    if expr.op in ("*", "/", "**") and args[1].is_number and args[1].value == 1:
        return args[0]
    if expr.op == "**" and args[0].is_number and args[0].value == 1:
        return args[0]
    if expr.op == "neg" and (args[0].is_number or without_minus(args[0])):
        return without_minus(args[0]) or -args[0]
    if expr.op in ("+", "-") and (positive := without_minus(args[1])):
        return call("-" if expr.op == "+" else "+", args[0], positive)
    return call(expr.op, *args)


def with_minus(expr: Expr) -> Expr:
    """The opposite of an expression, with the sign written on its first factor."""
    return call(expr.op, with_minus(expr.args[0]), expr.args[1]) if expr.op in ("*", "/") else -expr


def without_minus(expr: Expr) -> Expr | None:
    """The opposite of a product or a fraction that starts with a minus; None for any other expression."""
    if expr.op == "neg":
        return expr.args[0]
    if expr.is_number:
        return -expr if expr.value < 0 else None
    first = without_minus(expr.args[0]) if expr.op in ("*", "/") else None
    return first and call(expr.op, first, expr.args[1])
