"""Operators that are formulas in other operators. The kernels run the formula, so none needs compiling."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from biosym._expressions.derivatives import jacobian
from biosym._expressions.parsing import parse
from biosym._expressions.tree import Expr, evaluate
from biosym.operators import TABLE


def inline(expr: Expr) -> Expr:
    """The tree with each such operator written out, so that only compiled ones are left."""
    if not expr.args:
        return expr
    operator, args = TABLE[expr.op], tuple(map(inline, expr.args))
    if operator.formula is None:
        return Expr(expr.op, args)
    return _body(operator.formula).substitute(dict(zip(operator.arguments, args, strict=True)))


def value_of(formula: str, arguments: Sequence[str], values: Sequence[Any]) -> np.ndarray:
    return evaluate(_body(formula), dict(zip(arguments, values, strict=True)))


def slopes_of(formula: str, arguments: Sequence[str], values: Sequence[Any]) -> tuple[np.ndarray, ...]:
    slopes = jacobian(_body(formula), dict(zip(arguments, values, strict=True)), arguments)[1]
    return tuple(np.moveaxis(slopes, -1, 0))


@cache
def _body(formula: str) -> Expr:
    return inline(parse(formula))
