"""Whether a branch simplifies, judged by its values at fixed probe points: far quicker than by algebra."""

import zlib
from functools import lru_cache
from random import Random
from typing import NamedTuple

import numpy as np

from biosym._expressions import Expr
from biosym._expressions.derivatives import jacobian
from biosym._expressions.simplifying import links_of
from biosym.operators import TABLE
from biosym.sampling._equation import is_constant

_SETTINGS, _POINTS = 8, 24  # values of the constants, and of the variables at each
_LEAST_FINITE = 6
_TOLERANCE = 1e-9
_REMEMBERED = 4096
_PARTS = 8  # the nearest branches, from which a shorter equal is sought
_MOST_CONSTANTS = 4  # with more, a redundant one cannot be told from a weak one
_FUNCTIONS = ("neg", "inv", "abs", "sqrt", "exp", "log", "sin", "cos", "tan", "cot", "tanh")
_OPERATORS = ("+", "-", "*", "/", "**", "max", "min")


class _Branch(NamedTuple):
    """A reduced branch. `values` is NaN wherever any node in it is not finite."""

    expr: Expr
    values: np.ndarray
    size: int
    constants: int
    children: tuple["_Branch", ...] = ()


class Reducer:
    def __init__(self) -> None:
        self._examined = lru_cache(_REMEMBERED)(self._examine)

    def accepts(self, expr: Expr) -> bool:
        with np.errstate(all="ignore"):
            return self._examined(expr) is not None

    def _examine(self, expr: Expr) -> _Branch | None:
        if not expr.args:
            return _Branch(expr, _probe(expr.name), 1, is_constant(expr.name))
        children = tuple(filter(None, map(self._examined, expr.args)))
        if len(children) < len(expr.args) or _terms_merge(expr) or _factors_merge(expr) or _undoes(expr):
            return None
        values = TABLE[expr.op].compute(*(child.values for child in children))
        for child in children:
            values = values + 0 * child.values  # NaN**0 is 1
        finite = np.isfinite(values)
        defined = values[finite]
        if len(defined) < _LEAST_FINITE or _close(defined, defined[0]).all():
            return None
        size, constants = 1 + sum(each.size for each in children), sum(each.constants for each in children)
        branch = _Branch(expr, np.where(finite, values, np.nan), size, constants, children)
        if size > 2 and _has_shorter_equal(branch, finite):
            return None
        meet = len(children) == 2 and 2 <= constants <= _MOST_CONSTANTS
        return None if meet and _has_spare_constant(branch) else branch


@lru_cache(_REMEMBERED)
def _probe(name: str) -> np.ndarray:
    """Sizes from 0.05 to 12. Half of the settings are all positive, where most equations are defined."""
    random = Random(zlib.crc32(name.encode())).random

    def draw(setting: int, least: float, most: float) -> float:
        sign = -1 if setting % 2 and random() < 0.6 else 1
        return sign * least * (most / least) ** random()

    if is_constant(name):
        return np.repeat([draw(setting, 0.2, 4.0) for setting in range(_SETTINGS)], _POINTS)
    return np.array([draw(setting, 0.05, 12.0) for setting in range(_SETTINGS) for _ in range(_POINTS)])


def _close(values: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.abs(values - target) <= _TOLERANCE * np.abs(target) + 1e-13


def _terms_merge(expr: Expr) -> bool:
    """Whether two terms of a sum differ only in constant factors, as in x + c*x."""
    if expr.op not in ("+", "-"):
        return False
    terms = [
        tuple(sorted(hash(each) for each in links_of(term, "*", "/") if not is_constant(each[0].name)))
        for term, _ in links_of(expr, "+", "-")
    ]
    return len(set(terms)) < len(terms)


def _factors_merge(expr: Expr) -> bool:
    """Whether a product has two constants, two exponentials or two powers of one base, other than x*x."""
    if expr.op not in ("*", "/"):
        return False
    seen: dict[Expr | str, int] = {}
    for factor, upright in links_of(expr, "*", "/"):
        base: Expr | str = factor
        power = 1 if upright else -1
        if is_constant(factor.name) or factor.op == "exp":
            base, power = factor.op, 0
        elif factor.op == "**":
            base, power = factor.args[0], 0
        if base in seen and (not power or seen[base] != power):
            return True
        seen[base] = power
    return False


def _undoes(expr: Expr) -> bool:
    """Whether a logarithm has an exponential factor, or an exponential a logarithmic term."""
    if expr.op not in ("log", "exp"):
        return False
    plain, opposite, inverse = ("*", "/", "exp") if expr.op == "log" else ("+", "-", "log")
    return any(part.op == inverse for part, _ in links_of(expr.args[0], plain, opposite))


def _has_shorter_equal(branch: _Branch, finite: np.ndarray) -> bool:
    """Whether a, f(a), op(a, b) or a function of those, for parts a and b, is smaller and equals it.

    They need agree only where the branch is defined, so exp(log(x)) simplifies to x.
    """
    parts = list(branch.children)
    for part in parts:
        if len(parts) < _PARTS:
            parts += part.children
    own = dict.fromkeys(each.expr.op for each in (branch, *parts) if len(each.children) == 1)
    sizes = np.array([part.size for part in parts])
    pairs = np.nonzero(sizes[:, None] + sizes + 1 < branch.size)
    wrappable = sizes[pairs[0]] + sizes[pairs[1]] + 2 < branch.size
    values = np.array([part.values for part in parts])

    def matches(points: np.ndarray) -> bool:
        plain = values[:, points]
        small, left, right = plain[sizes + 1 < branch.size], plain[pairs[0]], plain[pairs[1]]
        joined = np.array([TABLE[name].compute(left, right) for name in _OPERATORS])
        nested = [TABLE[name].compute(plain[sizes + 2 < branch.size]) for name in own]
        inner = np.concatenate([joined[:, wrappable].reshape(-1, len(points)), *nested])
        rivals = [plain, joined.reshape(-1, len(points))]
        rivals += [TABLE[name].compute(small) for name in _FUNCTIONS]
        rivals += [TABLE[name].compute(inner) for name in own]
        return bool(_close(np.concatenate(rivals), branch.values[points]).all(axis=1).any())

    # A few points spread over the branch's range of values rule out nearly every rival.
    points = np.argsort(branch.values, kind="stable")[: np.count_nonzero(finite)]
    few = points[[(len(points) - 1) * step // 5 for step in range(6)]]
    return matches(few) and matches(points)


def _has_spare_constant(branch: _Branch) -> bool:
    """Whether at every setting some constants can stand in for another, as in c_1*exp(x + c_2)."""
    bindings = {name: _probe(name) for name in branch.expr.symbols()}
    slopes = jacobian(branch.expr, bindings, list(filter(is_constant, bindings)))[1]
    slopes[np.isnan(branch.values)] = 0.0
    slopes = slopes[:, slopes.any(axis=0)]  # the position of a step has no slope, but is not spare
    if slopes.shape[1] < 2:
        return False
    slopes = slopes.reshape(_SETTINGS, _POINTS, -1)
    for axis in (2, 1):
        slopes /= np.maximum(np.abs(slopes).max(axis=axis, keepdims=True), 1e-300)
    return bool(np.linalg.svd(np.nan_to_num(slopes), compute_uv=False)[:, -1].max() < 1e-7)
