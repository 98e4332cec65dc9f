"""Shorter trees with the same value, wherever that value is defined."""

import math
from collections.abc import Iterator

from biosym._expressions.tree import Expr, call, evaluate, number

_ZERO, _ONE = number(0), number(1)
_UNDOING = {("log", "exp"), ("exp", "log"), ("log1p", "expm1"), ("expm1", "log1p"), ("squared", "sqrt")}
_UNDOING |= {("neg", "neg"), ("inv", "inv")}
_CHAINS = {"+": ("+", "-"), "-": ("+", "-"), "*": ("*", "/"), "/": ("*", "/")}


def simplified(expr: Expr, algebra: bool = True) -> Expr:
    """Folds each branch without a symbol to its value, and with `algebra` removes what cancels."""
    if not expr.args:
        return expr
    expr = expr.mapped(lambda arg: simplified(arg, algebra))
    if all(arg.is_number for arg in expr.args):
        value = float(evaluate(expr, {}))
        return number(value) if math.isfinite(value) else expr
    return _rewritten(expr) if algebra else expr


def _rewritten(expr: Expr) -> Expr:
    op, first, last = expr.op, expr.args[0], expr.args[-1]
    if (op, first.op) in _UNDOING:
        return first.args[0]
    if op == "**" and (last in (_ZERO, _ONE) or first == _ONE):
        return first if last == _ONE else _ONE
    if op in ("min", "max") and first == last:
        return first
    if op == "if_else" and (first.is_number or expr.args[1] == last):
        return expr.args[1] if first.value > 0 else last
    if op in _CHAINS:
        return _collected(expr, *_CHAINS[op])
    return expr


def links_of(expr: Expr, join: str, undo: str, upright: bool = True) -> Iterator[tuple[Expr, bool]]:
    """The terms of a sum or the factors of a product, each with whether it is added or multiplied."""
    if expr.op in (join, undo):
        yield from links_of(expr.args[0], join, undo, upright)
        yield from links_of(expr.args[1], join, undo, upright == (expr.op == join))
    elif expr.op == "neg" and join == "+":
        yield from links_of(expr.args[0], join, undo, not upright)
    else:
        yield expr, upright


def _collected(expr: Expr, join: str, undo: str) -> Expr:
    """The chain with its numbers merged and its opposite links cancelled."""
    value = neutral = 0.0 if join == "+" else 1.0
    links: list[tuple[Expr, bool]] = []
    before = list(links_of(expr, join, undo))
    for link, upright in before:
        if link.is_number and join == "+":
            value += link.value if upright else -link.value
        elif link.is_number:
            value = value * link.value if upright else value / (link.value or math.nan)
        elif (link, not upright) in links:
            links.remove((link, not upright))
        else:
            links.append((link, upright))
    if not math.isfinite(value):
        return expr
    if not links or (join == "*" and not value):
        return number(value)
    links.sort(key=lambda each: not each[1])
    total = links.pop(0)[0] if value == neutral and links[0][1] else number(value)
    if len(links) + 1 >= len(before):
        return expr
    for link, upright in links:
        total = call(join if upright else undo, total, link)
    return total
