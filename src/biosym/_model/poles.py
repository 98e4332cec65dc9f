"""Whether a fitted formula blows up between the data points."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from biosym._expressions import Expr, evaluate
from biosym._model.grids import box_shares, covering

_PROBES = 512
_BISECTIONS = 26
_SIDE = 20  # rows


def has_pole(expr: Expr, values: Mapping[str, float], inputs: Sequence[str], X: np.ndarray) -> bool:
    """Whether the formula has a pole in its inputs' range, a spike that no row supports, or no accuracy.

    Each divisor is followed to its zero, so a removable one, as in `x/(exp(x) - 1)`, is let through. So is a
    pole of the whole formula with many rows on each side, since those rows must all follow it.
    """
    used = [column for column, name in enumerate(inputs) if name in expr.symbols()]
    if not used:
        return False
    names = [inputs[column] for column in used]

    def at(part: Expr, points: np.ndarray) -> np.ndarray:
        return np.broadcast_to(
            evaluate(part, {**values, **dict(zip(names, points.T, strict=True))}), len(points)
        )

    rows = X[:: 1 + len(X) // 2048, used]
    fitted, probes = at(expr, rows), _probes(X[:, used])
    if not np.isfinite(fitted).all():
        return True
    middle, spread = (fitted.max() + fitted.min()) / 2, np.ptp(fitted) + 1e-9 * np.abs(fitted).max()
    # Where terms cancel to the last digits, as in (u - sqrt(u**2 - 1e-15))/1e-15, rounding error is what fits.
    nudged = {name: value * (1 + 1e-13 * (i + 1)) for i, (name, value) in enumerate(values.items())}
    shaken = evaluate(expr, {**nudged, **dict(zip(names, rows.T * (1 + 3e-13), strict=True))})
    if np.any(np.abs(shaken - fitted) > 1e-5 * spread + 1e-10 * abs(middle)):
        return True
    between = at(expr, probes)
    if len(used) == 1 and not np.all(np.abs(between - middle) <= 2 * spread):
        return True
    if np.isinf(between).any():
        return True
    of_the_whole = list(_factors(expr.args[1])) if expr.op == "/" else []
    for divisor in _divisors(expr):
        if divisor in of_the_whole and _SIDE <= np.count_nonzero(at(divisor, rows) > 0) <= len(rows) - _SIDE:
            continue
        signs = np.sign(at(divisor, probes))
        crossings = np.flatnonzero(signs[:-1] * signs[1:] < 0)[:32]
        if not len(crossings):
            continue
        low, high, side = probes[crossings], probes[crossings + 1], signs[crossings, None]
        for _ in range(_BISECTIONS):
            half = (low + high) / 2
            same = np.sign(at(divisor, half))[:, None] == side
            low, high = np.where(same, half, low), np.where(same, high, half)
        if np.any(np.abs(at(expr, np.vstack([low, high])) - middle) > 10 * spread):
            return True
    return False


def _probes(X: np.ndarray) -> np.ndarray:
    """Points in order along one input, dense where the data are; or spread over the box of several."""
    if X.shape[1] == 1:
        return covering(X, _PROBES)[:, None]
    return np.asarray(X.min(axis=0) + box_shares(_PROBES, X.shape[1]) * np.ptp(X, axis=0))


def _divisors(expr: Expr) -> Iterator[Expr]:
    """The factors at whose zeros the expression may be infinite."""
    for node in expr.walk():
        if node.op in ("/", "inv"):
            yield from _factors(node.args[-1])
        elif node.op == "**" and not (node.args[1].is_number and node.args[1].value > 0):
            yield from _factors(node.args[0])
        elif node.op in ("tan", "cot"):
            yield Expr("cos" if node.op == "tan" else "sin", node.args)


def _factors(expr: Expr) -> Iterator[Expr]:
    if expr.op == "*":
        for arg in expr.args:
            yield from _factors(arg)
    elif expr.op in ("**", "squared", "abs"):
        yield from _factors(expr.args[0])
    elif expr.args or expr.is_symbol:
        yield expr
