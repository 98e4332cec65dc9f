"""SRBench's test of a symbolic solution (La Cava et al. 2021)."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from typing import Any

import numpy as np

from biosym._expressions import Expr, parse, to_sympy
from biosym.operators import lookup

_PROBES = 7


class _OutOfTime(BaseException):
    """Not an Exception, which SymPy would catch and carry on."""


def equivalent(expression: str | Expr, truth: str | Expr, *, time_limit: float = 5.0) -> bool:
    """Whether the difference of two formulas, or their ratio, simplifies to a constant.

    These are SRBench's steps: numbers are rounded to three decimals and 13 bits, and SymPy decides. Unlike
    there, a ratio of zero does not count. Nor does a pair still undecided after `time_limit` seconds.
    """
    import sympy

    trees = [parse(each) if isinstance(each, str) else each for each in (expression, truth)]
    # SymPy raises these on formulas such as 1/0, max(sqrt(-1), x) or exp(exp(1e9)).
    failures = (_OutOfTime, ArithmeticError, TypeError, ValueError, RecursionError)
    with suppress(*failures), _limited(time_limit), np.errstate(all="ignore"):
        found, law = (_rounded(to_sympy(tree).xreplace({sympy.pi: sympy.Float(math.pi)})) for tree in trees)
        if law.free_symbols and not found.free_symbols:
            return False
        if not _is_near(found, law):
            return False
        if found == law:
            return True  # simplifying one side could only hide that
        found = sympy.simplify(found, ratio=1)
        difference, ratio = _rounded(law - found), _rounded(found / law)
        if ratio != 0 and ratio.is_constant():
            return True
        return bool(difference.is_constant() or _rounded(sympy.simplify(difference, ratio=1)).is_constant())
    return False


def _rounded(expr: Any) -> Any:
    import sympy

    numbers = expr.atoms(sympy.Float)
    return expr.xreplace(
        {n: sympy.Float(round(n, 3), 3) if abs(n) >= 1e-4 else sympy.S.Zero for n in numbers}
    )


def _is_near(found: Any, law: Any) -> bool:
    """Whether the difference, or the ratio, is near enough to constant to be worth simplifying."""
    rng = np.random.default_rng(0)
    names = sorted(found.free_symbols | law.free_symbols, key=str)
    points = {name: rng.uniform(0.5, 2.0, _PROBES) + 0j for name in names}
    found_at, law_at = _values(found, points), _values(law, points)
    if not np.isfinite(law_at).all():
        return True
    ratio = found_at / law_at
    may_shift = _scatter(found_at - law_at) <= 0.02 * _scatter(law_at) + 1e-9
    return bool(may_shift or _scatter(ratio) <= 0.02 * np.median(np.abs(ratio)))


def _values(expr: Any, points: dict[Any, np.ndarray]) -> np.ndarray:
    """A SymPy expression in complex arithmetic, which has no domain to leave. Unknown functions give NaN."""
    if expr.is_Symbol:
        return points[expr]
    if expr.is_Atom and expr.is_number:
        return np.full(_PROBES, complex(expr))
    operator = lookup(type(expr).__name__.lower())
    if operator is None:
        return np.full(_PROBES, complex("nan"))
    args = [_values(arg, points) for arg in expr.args]
    return operator.compute(*args) if operator.arity == 1 else reduce(operator.compute, args)


def _scatter(values: np.ndarray) -> float:
    """The median distance between two values, which one point near a pole does not move."""
    return float(np.median(np.abs(values[:, None] - values)))


@contextmanager
def _limited(seconds: float) -> Iterator[None]:
    """Interrupt Python code in time. Unlike an alarm, a trace works in any thread and on Windows."""
    deadline = time.monotonic() + seconds

    def check(*_: object) -> None:
        if time.monotonic() > deadline:
            raise _OutOfTime

    previous = sys.gettrace()
    sys.settrace(check)
    try:
        yield
    finally:
        sys.settrace(previous)
