"""Moves that bring in every input at once, and leave it to the fit to say which belong."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np
from msgspec.structs import replace

from biosym._model.objective import Objective
from biosym._search.shapes.growing import without_scale
from biosym._search.shapes.library import Library, applied, one_plus
from biosym._search.shapes.shape import INPUT, ONE, SUM, Factor, Shape, Term
from biosym._search.shapes.sites import sites

_PAIRS_UP_TO = 5  # inputs


def relaxations(
    shape: Shape, library: Library, inputs: Sequence[int], random: np.random.Generator
) -> Iterator[Shape]:
    """Shapes in which a term has a fitted power of every input, to be rounded once they are fitted.

    One fit then finds a product of many inputs that single steps would reach only through poor shapes.
    """
    usable = [column for column in inputs if library.positive[column]]
    if len(usable) < 2:
        return

    def monomial(spread: float) -> tuple[Factor, ...]:
        return tuple(library.input(column, float(random.normal(0, spread)), free=True) for column in usable)

    for site in sites(shape)[:4]:
        for index, term in enumerate(site.terms):
            if term.factors or len(site.terms) == 1:
                yield site.with_term(index, Term(term.factors + monomial(0.01), term.value))
        for _ in range(2):
            yield site.rebuild((Term(monomial(0.7)), *site.terms))
    for index, term in enumerate(shape[:2]):
        if sum(factor.op != INPUT for factor in term.factors) > 1:
            continue
        for _ in range(2):
            m = monomial(0.6)
            functions = [one_plus(m), one_plus(m, -1.0), one_plus(m, -0.5, free=True)]
            functions += [applied(op, m) for op in ("exp", "expm1", "sin", "cos", "tanh")]
            for factor in (*functions, replace(applied("expm1", m), power=-1.0)):
                yield (*shape[:index], Term((*term.factors, *monomial(0.01), factor)), *shape[index + 1 :])


def power_laws(objective: Objective, library: Library, inputs: Sequence[int]) -> Iterator[Shape]:
    """The product of round powers that matches the response's size in logarithms, and its sign.

    Over many decades a few rows are the whole sum of squares, and with both signs no part of it fits at all.
    """
    X, y = objective.X[:, inputs], objective.y
    usable = (X != 0).all(axis=1) & (y != 0)
    X, y = X[usable], y[usable]
    if len(y) <= len(inputs) + 1:
        return
    logs = np.log(np.abs(X))
    powers = np.linalg.lstsq(logs - logs.mean(axis=0), np.log(np.abs(y)))[0]
    signed = [place for place, column in enumerate(inputs) if library.signed[column]]
    parities = np.array(list(product((0, 1), repeat=len(signed))))
    flips = (parities @ (X[:, signed] < 0).T + (y < 0)) % 2
    odd = parities[np.argmax(np.abs(flips.mean(axis=1) - 0.5))]
    for step in (0.5, 1.0):
        for rounded in (
            np.round(powers / step) * step,
            np.trunc(powers / step + 0.2 * np.sign(powers)) * step,
        ):
            rounded[signed] = 2 * np.round((powers[signed] - odd) / 2) + odd
            yield (Term(tuple(map(library.input, inputs, rounded.tolist()))),)


def binding_polynomials(shape: Shape, library: Library, inputs: Sequence[int]) -> Iterator[Shape]:
    """A mass-action law over a term for each input, and for each pair, that an enzyme might bind.

    Where no such term dominates, none helps on its own.
    """
    if len(shape) > 2 or not all(f.op == INPUT and f.power > 0 for term in shape for f in term.factors):
        return
    inputs = [column for column in inputs if not library.signed[column]]
    above = shape[0].factors if len(shape) == 1 else (Factor(SUM, without_scale(shape)),)
    below: Shape = (ONE,)
    for count in (1, 2) if len(inputs) <= _PAIRS_UP_TO else (1,):
        for some in combinations(inputs, count):
            start = math.prod(1 / library.scales[column] for column in some)
            below = (Term(tuple(map(library.input, some)), start), *below)
        yield (Term((*above, Factor(SUM, below, -1.0))),)


def spreads(shape: Shape, library: Library, inputs: Sequence[int]) -> Iterator[Shape]:
    """Shapes with a term for every input in one sum. Dropping terms does the rest."""
    if len(inputs) < 3:
        return

    def terms(power: float, start: float = math.nan) -> Shape:
        return tuple(Term((library.input(c, power),), start / library.scales[c] ** power) for c in inputs)

    yield (*shape, *terms(1.0), Term())
    if len(shape) == 1:
        factors = shape[0].factors
        yield (Term((*factors, Factor("exp", terms(1.0, 1e-3)))),)
        yield (Term((*factors, Factor(SUM, (*terms(1.0, 1e-3), ONE)))),)
        for power in (1.0, -1.0):
            yield (Term((*factors, Factor(SUM, (*terms(power, 0.1), ONE), -1.0))),)
        # The inputs that belong under a root or in a denominator often stand in for it as odd powers.
        whole = tuple(factor for factor in factors if factor.op == INPUT and factor.is_unraised)
        for power in (0.5, -1.0):
            yield (Term((*whole, Factor(SUM, (*terms(2.0, 0.3), ONE), power))),)
