"""Derivatives over one denominator, with like terms cancelled exactly.

Term by term, the slope of `x/(K + x)` is a difference of two nearly equal parts, and intervals would need
thousands of boxes to find its sign. As `K/(K + x)**2` it needs one.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import reduce
from operator import mul

from biosym._expressions import Expr, call, number, symbol
from biosym._expressions.expanding import shallow_sum
from biosym._model.constraints.intervals import SPIKE, STEP, WILD

# A sum of products of powers. An atom is an input's name, or an operator and the sum inside it.
Atom = tuple[str, "Sum | None"]
Product = frozenset[tuple[Atom, Fraction | int]]
Sum = frozenset[tuple[Product, Fraction]]

_BRACKET = "()"
_MOST_TERMS = 400
_ZERO: Sum = frozenset()


class TooLong(Exception):
    """The derivative has too many terms to be worth writing out."""


def _constant(value: float | Fraction) -> Sum:
    return frozenset({(frozenset(), Fraction(value))}) if value else _ZERO


def _atom(op: str, inner: Sum | None, power: Fraction | int = 1) -> Sum:
    return frozenset({(frozenset({((op, inner), power)} if power else ()), Fraction(1))})


def _total(terms: Iterable[tuple[Product, Fraction]]) -> Sum:
    sizes: dict[Product, Fraction] = {}
    for product, size in terms:
        sizes[product] = sizes[product] + size if product in sizes else size
    if len(sizes) > _MOST_TERMS:
        raise TooLong
    return frozenset(term for term in sizes.items() if term[1])


def _merged(first: Product, second: Iterable[tuple[Atom, Fraction | int]]) -> Product:
    powers = dict(first)
    for atom, power in second:
        powers[atom] = powers.get(atom, 0) + power
    return frozenset(factor for factor in powers.items() if factor[1])


def _times(first: Sum, second: Sum) -> Sum:
    return _total((_merged(p, q), a * b) for p, a in first for q, b in second)


def _raised(base: Sum, power: float) -> Sum:
    exact = int(power) if power.is_integer() else Fraction(power)
    if len(base) == 1 and power.is_integer() and abs(power) < 64:
        [(product, size)] = base
        return frozenset(
            {(_merged(frozenset(), ((atom, p * exact) for atom, p in product)), size ** int(power))}
        )
    return _atom(_BRACKET, base, exact)


def as_sum(expr: Expr) -> Sum:
    """`expr` is in primitives, with finite numbers."""
    if not expr.args:
        return _constant(expr.value) if expr.is_number else _atom(expr.name, None)
    first = as_sum(expr.args[0])
    if expr.op == "+":
        return _total([*first, *as_sum(expr.args[1])])
    if expr.op == "*":
        return _times(
            *(each if len(each) < 2 else _atom(_BRACKET, each) for each in (first, as_sum(expr.args[1])))
        )
    return _raised(first, expr.args[1].value) if expr.op == "**" else _atom(expr.op, first)


def derivative(whole: Sum, name: str) -> Sum:
    terms: list[tuple[Product, Fraction]] = []
    for product, size in whole:
        for atom, power in product:
            op, inner = atom
            chain = _constant(op == name) if inner is None else derivative(inner, name)
            if chain and inner is not None:
                chain = _times(chain, _slope(op, inner))
            terms += _times(frozenset({(_merged(product, [(atom, -1)]), size * power)}), chain)
    return _total(terms)


def _slope(op: str, a: Sum) -> Sum:
    if op in ("atan", "asin"):
        square = _times(_constant(1 if op == "atan" else -1), _raised(a, 2.0))
        return _raised(_total([*_constant(1), *square]), -1.0 if op == "atan" else -0.5)
    if op == "tanh":
        return _atom(_BRACKET, _total([*_constant(1), *_times(_constant(-1), _atom(op, a, 2))]))
    if op == "normcdf":
        return _times(
            _constant(1 / math.sqrt(math.tau)), _atom("exp", _times(_constant(-0.5), _raised(a, 2.0)))
        )
    if op == "cos":
        return _times(_constant(-1), _atom("sin", a))
    if op == "log":
        return _raised(a, -1.0)
    if op == _BRACKET:
        return _constant(1)
    return _atom({"exp": "exp", "sin": "cos", "relu": STEP, STEP: SPIKE}.get(op, WILD), a)


def factored(whole: Sum) -> Expr:
    """What all the terms share, times the rest multiplied out. It is in primitives again."""
    shared: Product = frozenset()
    while len(whole) > 1:
        powers = [dict(product) for product, _ in whole]
        common = {atom: min(each.get(atom, 0) for each in powers) for atom in set().union(*powers)}
        shared = _merged(shared, common.items())
        rest = _total(
            (_merged(product, ((a, -p) for a, p in common.items())), size) for product, size in whole
        )
        whole = _total(term for product, size in rest for term in _opened(product, size))
        if whole == rest:
            break
    return _written(frozenset({(shared, Fraction(1))})) * _written(whole)


def _opened(product: Product, size: Fraction) -> Sum:
    brackets = [(atom, p) for atom, p in product if atom[0] == _BRACKET and p in range(1, 5)]
    result: Sum = frozenset({(product.difference(brackets), size)})
    for (_, inner), power in brackets:
        for _ in range(int(power)):
            result = _times(result, inner or _ZERO)
    return result


def _written(whole: Sum) -> Expr:
    def factor(atom: Atom, power: Fraction | int) -> Expr:
        op, inner = atom
        if inner is None:
            base = symbol(op)
        elif op == _BRACKET:
            base = _written(inner)
        else:
            base = call(op, _written(inner))
        return base if power == 1 else base ** float(power)

    terms = [reduce(mul, (factor(*each) for each in product), number(float(size))) for product, size in whole]
    return shallow_sum(terms)
