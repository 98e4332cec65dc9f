"""Interval arithmetic on many boxes at once, over the few primitives that every operator is written in.

Ends are rounded to nearest. Rounding keeps order, so they enclose what `predict` computes in the box.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from biosym._expressions import Expr, call, evaluate, number, symbol
from biosym._expressions.inlining import SHORTHANDS, inline
from biosym._expressions.parsing import parsed
from biosym.operators import TABLE

Interval = tuple[Any, Any]

# Slopes of jumps, which no formula can name: an infinite spike at 0, and anything at all there.
SPIKE, WILD = "<spike>", "<wild>"
STEP = ">"

_REWRITTEN = SHORTHANDS | {
    "-": "a + -1*b",
    "/": "a*b**-1",
    "neg": "-1*a",
    "sqrt": "a**0.5",
    "abs": "relu(a) + relu(-a)",
    "log2": "log(a)/log(2)",
    "log10": "log(a)/log(10)",
    "tan": "sin(a)/cos(a)",
    "cot": "cos(a)/sin(a)",
    "acos": "pi/2 - asin(a)",
    "sinh": "(exp(a) - exp(-a))/2",
    "cosh": "(exp(a) + exp(-a))/2",
    "max": "b + relu(a - b)",
    "min": "a - relu(a - b)",
    "<": "b > a",
    "<=": "1 - (a > b)",
    ">=": "1 - (b > a)",
    "or_": "1 - nor(a, b)",
    "if_then": "(a > 0)*b",
}
_RISING: dict[str, Callable[[Any], Any]] = {
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "normcdf": TABLE["normcdf"].compute,
    "atan": np.arctan,
    "asin": np.arcsin,
    "relu": lambda a: np.maximum(a, 0.0),
    STEP: lambda a: np.heaviside(a, 0.0),
}


def in_primitives(expr: Expr, values: Mapping[str, float]) -> Expr:
    """The formula with its values written in, as sums, products, fixed powers and functions of one argument."""

    def lower(node: Expr, given: Mapping[str, Expr]) -> Expr:
        if not node.args:
            return given.get(node.name, node)
        args = [lower(arg, given) for arg in node.args]
        if all(arg.is_number for arg in args):
            return number(float(evaluate(call(node.op, *args), {})))
        named = dict(zip("ab", args, strict=False))
        if node.op == "**" and not args[1].is_number:
            return lower(parsed("exp(b*log(a))"), named)
        if node.op == STEP:
            return call(STEP, lower(symbol("a") - symbol("b"), named))
        if node.op in _REWRITTEN and node.op not in _RISING:
            return lower(parsed(_REWRITTEN[node.op]), named)
        return call(node.op, *args)

    return lower(inline(expr), {name: number(value) for name, value in values.items()})


def enclose(expr: Expr, box: Mapping[str, Interval]) -> Interval:
    """Limits on a formula in primitives, for each box. They are NaN where it may be undefined."""

    def visit(node: Expr) -> Interval:
        if not node.args:
            return (np.float64(node.value),) * 2 if node.is_number else box[node.name]
        low, high = visit(node.args[0])
        if node.op == "**":
            return _power(low, high, node.args[1].value)
        if node.op == "*":
            return _product(low, high, *visit(node.args[1]))
        if node.op == "+":
            other = visit(node.args[1])
            return low + other[0], high + other[1]
        if node.op in _RISING:
            return _RISING[node.op](low), _RISING[node.op](high)
        if node.op in (SPIKE, WILD):
            height = np.where((low > 0) | (high < 0), 0.0, np.inf)
            return -height if node.op == WILD else np.zeros_like(height), height
        return _wave(low, high, node.op)

    with np.errstate(all="ignore"):
        return visit(expr)


def _product(a: Any, b: Any, c: Any, d: Any) -> Interval:
    """An infinite end is never reached, so its product with 0 is 0."""
    ends = np.array(np.broadcast_arrays(a * c, a * d, b * c, b * d))
    if np.isnan(ends).any():
        undefined = np.isnan(a) | np.isnan(b) | np.isnan(c) | np.isnan(d)
        ends = np.where(np.isnan(ends) & ~undefined, 0.0, ends)
    return ends.min(axis=0), ends.max(axis=0)


def _power(low: Any, high: Any, power: float) -> Interval:
    size = abs(power)
    first, last = low**size, high**size
    if size % 1:
        first = np.where(low < 0, np.nan, first)  # NumPy gives -inf a root
    elif size % 2 == 0:
        first, last = np.where((low < 0) & (high > 0), 0.0, np.minimum(first, last)), np.maximum(first, last)
    if power >= 0:
        return first, last
    across = (first < 0) & (last > 0)
    # At an end that is 0, the sign of the infinity is that of the other end.
    below = np.where(across | ((last == 0) & (first < 0)), -np.inf, 1 / (last + 0.0))
    return below, np.where(across | (first == 0), np.inf, 1 / first)


def _wave(low: Any, high: Any, op: str) -> Interval:
    function, crest = (np.sin, math.pi / 2) if op == "sin" else (np.cos, 0.0)

    def passes(phase: float) -> Any:
        return np.floor((high - phase) / math.tau) >= np.ceil((low - phase) / math.tau)

    ends = function(low), function(high)
    return np.where(passes(crest + math.pi), -1.0, np.minimum(*ends)), np.where(
        passes(crest), 1.0, np.maximum(*ends)
    )
