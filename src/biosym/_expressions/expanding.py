"""Writing a right-hand side as a sum of coefficients times rates."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product

from biosym._expressions.tree import Expr, number

_ONE = number(1)


def times(factor: Expr, expr: Expr) -> Expr:
    """The product, with the factor in front and no needless bracket."""
    if expr.op in ("*", "/"):
        return Expr(expr.op, (times(factor, expr.args[0]), expr.args[1]))
    return factor**2 if factor == expr and factor.is_symbol else factor * expr


def shallow_sum(terms: Sequence[Expr]) -> Expr:
    """Added by halves, so that many terms give a tree of little depth."""
    if len(terms) < 2:
        return terms[0] if terms else number(0)
    middle = (len(terms) + 1) // 2
    return shallow_sum(terms[:middle]) + shallow_sum(terms[middle:])


def expand(expr: Expr, variables: Collection[str]) -> list[tuple[Expr, Expr]]:
    """The expression as a sum of coefficients times rates. No bracket is opened that would copy a parameter."""
    if not any(name in variables for name in expr.symbols()):
        return [(expr, _ONE)]
    if expr.op not in ("+", "-", "neg", "*", "/", "**"):
        return [(_ONE, expr)]
    parts = [expand(arg, variables) for arg in expr.args]
    if expr.op in ("+", "-", "neg"):
        last = parts.pop()
        return [*(parts[0] if parts else []), *(last if expr.op == "+" else [(-c, rate) for c, rate in last])]
    left, right = parts
    if expr.op == "**":
        if len(left) > 1 or right[0][1] != _ONE:
            return [(_ONE, expr)]
        return [(left[0][0] ** expr.args[1], left[0][1] ** expr.args[1])]

    def tunable(terms: list[tuple[Expr, Expr]]) -> bool:
        return any(name not in variables for _, rate in terms for name in rate.symbols())

    if len(right) > 1 and (expr.op == "/" or tunable(left)):
        right = [(_ONE, expr.args[1])]
    if len(left) > 1 and tunable(right):
        left = [(_ONE, expr.args[0])]
    return list(_products(expr.op, left, right))


def _products(
    op: str, left: list[tuple[Expr, Expr]], right: list[tuple[Expr, Expr]]
) -> Iterator[tuple[Expr, Expr]]:
    for (a, f), (b, g) in product(left, right):
        if g == _ONE:
            rate = f
        elif f == _ONE and op == "*":
            rate = g
        else:
            rate = Expr(op, (f, g))
        yield Expr(op, (a, b)), rate
