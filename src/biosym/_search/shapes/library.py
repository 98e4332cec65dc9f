"""The ready-made factors that growing moves put into a shape, built from the inputs by the grammar's rules."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, combinations_with_replacement, permutations
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from biosym._kernels.tokens import TOKEN
from biosym._search.shapes.encoding import Encoder
from biosym._search.shapes.shape import INPUT, ONE, SUM, Factor, Term

Product = tuple[Factor, ...]

# Shelves, from the commonest parts to the rarest.
POWERS, BASIC, WIDER, PAIRS, DEEP = "powers", "basic", "wider", "pairs", "deep"

_WAVES = ("sin", "cos")
_MINUS_ONE = Term((), -1.0, False)


class Filler(NamedTuple):
    """Factors for a template's hole. They would only merge into a term that has the `overlap` already."""

    factors: Product
    code: bytes
    overlap: object


def one_plus(factors: Product, power: float = 1.0, free: bool = False) -> Factor:
    return Factor(SUM, (Term(factors), ONE), power, free)


def applied(op: str, factors: Product) -> Factor:
    return Factor(op, (Term(factors),))


def overlap_of(factor: Factor) -> object:
    return factor.column if factor.op == INPUT else "exp" if factor.op == "exp" else None


class Library:
    def __init__(self, encoder: Encoder, X: np.ndarray) -> None:
        self._encoder = encoder
        self.functions = list(encoder.costs.functions)
        self.positive = (X.min(axis=0) > 0).tolist()
        self.signed = (X.min(axis=0) < 0).tolist()
        self.scales = [float(np.exp(np.log(x[x > 0]).mean())) if x.max() > 0 else 1.0 for x in X.T]
        self._shelf = cache(self._stock)

    def input(self, column: int, power: float = 1.0, free: bool = False) -> Factor:
        return Factor(INPUT, (), power, free, column, self.scales[column] if free else 1.0)

    def cost(self, factors: Product) -> float:
        return sum(self._encoder.costs.factor(each, 0) for each in factors)

    def fillers(self, shelves: Sequence[str], inputs: Sequence[int], depth: int) -> list[Filler]:
        found: list[Filler] = []
        for shelf in shelves:
            for chosen in combinations(inputs, 2 if shelf == PAIRS else 1):
                found += self._shelf(shelf, chosen, depth)
        return found

    def as_whole_terms(self, fillers: list[Filler], op: str) -> list[Filler]:
        """The fillers for a hole that is a free term by itself, inside `op`."""
        if op != "exp" or not any(self._encoder.origins):
            return fillers
        return [f._replace(code=f.code + self._encoder.from_origin(Term(f.factors), op)) for f in fillers]

    def waves(self, column: int, frequency: float, depth: int) -> list[Filler]:
        angle = Term((self.input(column),), frequency)
        shapes = [Factor("sin", (angle, Term())), *(Factor(op, (angle,)) for op in _WAVES)]
        if "sin" not in self.functions:
            shapes[0] = replace(shapes[0], op="cos")
        return self._priced([(factor,) for factor in shapes], depth)

    def wrappings(self, factors: Product, wide: bool) -> Iterator[Factor]:
        """Each function of a product, with a coefficient to set its scale."""
        yield from (applied("exp", factors), applied("expm1", factors))
        yield from (one_plus(factors), one_plus(factors, -1.0))
        if not wide:
            return
        yield from (one_plus(factors, power) for power in (2.0, -2.0, 0.5, -0.5))
        yield one_plus(factors, math.nan, free=True)
        yield Factor(SUM, (Term(factors), _MINUS_ONE), 0.5)
        yield Factor("expm1", (Term(factors),), -1.0)
        yield Factor("log", (Term(factors), ONE))
        for op in self.functions:
            if op not in ("exp", "expm1", "sigmoid", "relu"):
                yield applied(op, factors)
            if op in ("sigmoid", "tanh"):
                yield Factor(op, (Term(factors), Term()))
            if op == "relu":
                yield from (Factor(op, (Term(factors, sign, False), Term())) for sign in (1.0, -1.0))

    def _stock(self, shelf: str, chosen: tuple[int, ...], depth: int) -> list[Filler]:
        if shelf == PAIRS:
            return self._priced(list(self._pairs(*chosen)), depth)
        if shelf == DEEP:
            return self._priced(list(self._deep(*chosen)), depth)
        make = {POWERS: self._powers, BASIC: self._basic, WIDER: self._wide}[shelf]
        return self._priced([(factor,) for factor in make(*chosen)], depth)

    def _priced(self, products: list[Product], depth: int) -> list[Filler]:
        fillers = [
            Filler(each, self._encoder.product(each, depth), overlap_of(each[0]) if len(each) == 1 else None)
            for each in products
        ]
        return [each for each in fillers if np.frombuffer(each.code, TOKEN)["cost"].sum() < math.inf]

    def _powers(self, column: int) -> Iterator[Factor]:
        yield from (self.input(column, power) for power in (1.0, -1.0, 2.0, -2.0))
        if not self.signed[column]:
            yield self.input(column, math.nan, free=True)

    def _basic(self, column: int) -> Iterator[Factor]:
        x = (self.input(column),)
        yield from self.wrappings(x, wide=False)
        yield one_plus((self.input(column, -1.0),), -1.0)
        yield from (Factor(op, (Term(x, 1.0, False),)) for op in _WAVES)
        if self.positive[column]:
            yield Factor("log", (Term(x, 1.0, False),))

    def _wide(self, column: int) -> Iterator[Factor]:
        x, *others = ((factor,) for factor in self._powers(column))
        basic = set(self._basic(column))
        yield from (
            self.input(column, power) for power in ((3.0,) if self.signed[column] else (3.0, 0.5, -0.5))
        )
        yield from (f for f in self.wrappings(x, wide=True) if f not in basic and f.op not in _WAVES)
        for product in (*others, (applied("exp", x),)):
            yield from (f for f in self.wrappings(product, wide=False) if f not in basic)
        yield applied("exp", (one_plus(x, 2.0),))
        yield Factor(SUM, (Term(x), Term((self.input(column, 2.0),)), ONE), -1.0)

    def _deep(self, column: int) -> Iterator[Product]:
        """Two steps at once, since a curve's halfway shape often fits too badly to be followed."""
        x, *others = self._powers(column)
        exp = applied("exp", (x,))
        for inside in (*others, exp, applied("expm1", (x,)), one_plus((x,), 2.0), applied("log", (x,))):
            yield from ((f,) for f in self.wrappings((inside,), wide=True) if f.op not in _WAVES)
        for power in (2.0, 3.0, 4.0):
            yield (replace(applied("expm1", (x,)), power=power),)
            yield from ((one_plus((inside,), -power),) for inside in (x, others[0], exp))
        yield (Factor(SUM, (Term((exp,), -1.0, False), ONE), math.nan, free=True),)
        yield (applied("exp", (replace(applied("log", (x,)), power=2.0),)),)
        for first, second in ((x, others[0]), (x, others[1]), (exp, exp)):
            both = (Term((first,)), Term((second,)))
            yield from ((Factor(SUM, (*both, ONE), power),) for power in (-1.0, 0.5))
            yield (Factor("exp", both),)
        simple = [x, others[-1], *self.wrappings((x,), wide=False), one_plus((others[0],), -1.0)]
        yield from (
            pair
            for pair in combinations_with_replacement(simple, 2)
            if pair[0].op == SUM or pair[0].op != pair[1].op
        )

    def _pairs(self, first: int, second: int) -> Iterator[Product]:
        x, y = self.input(first), self.input(second)
        difference = (Term((x,), 1.0, False), Term((y,), -1.0, False))
        yield (x, y)
        yield from ((Factor(SUM, difference, power),) for power in (1.0, 2.0, -1.0))
        for angle in (difference, (Term((x, y), 1.0, False),)):
            yield from ((Factor(op, angle),) for op in _WAVES)
        yield (Factor(SUM, (Term((x,), 1.0, False), Term((y,))), -1.0),)
        ratios = [(self.input(a), self.input(b, -1.0)) for a, b in permutations((first, second))]
        yield from ratios
        yield (Factor("log", (Term(ratios[0], 1.0, False),)),)
        yield (applied("exp", (Factor(SUM, difference, 2.0),)),)
        for product in ((x, y), *ratios):
            yield from ((applied("exp", product),), (one_plus(product, -1.0),))
