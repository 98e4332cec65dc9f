"""Moves that keep the curve and shorten its description: drop, round, tie, factor, and rewrite."""

import math
from bisect import bisect
from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import Any

from msgspec.structs import replace

from biosym._search.shapes.normal import is_scalable, regauged
from biosym._search.shapes.shape import (
    DECADE,
    HALF_TURN,
    INPUT,
    ROUND,
    SUM,
    TURN,
    Factor,
    Shape,
    Term,
    all_factors,
    all_terms,
    columns,
    degrees,
    raised,
    rebuild,
    ties,
)
from biosym._search.shapes.sites import OUTERMOST, Site, sites

# Among many coefficients some will be near a special constant, so each is tried only inside the function
# that it belongs to, and only in a short shape.
_IN_WAVES = ((HALF_TURN, 0.002), (TURN, 0.002))  # with the share by which a value may differ
_SPECIAL = {"exp": ((DECADE, 0.06),), "sin": _IN_WAVES, "cos": _IN_WAVES}
_SHORT = 7  # factors
_ROUND_VALUES = sorted(ROUND)
_ROUND_EDGES = [math.sqrt(low * high) for low, high in pairwise(_ROUND_VALUES)]


def shrink(shape: Shape) -> Iterator[Shape]:
    is_short = len(list(all_factors(shape))) <= _SHORT
    for site in sites(shape):
        if is_short:
            yield from _special_constants(site)
        yield from _drops(site)
        yield from _roundings(site)
        yield from _gatherings(site)
        yield from _rewritings(site)
    yield from _ties(shape)
    if sum(factor.free for factor in all_factors(shape)) > 1:
        yield with_round_powers(shape, 0.06)
    yield with_round_values(shape, 0.01)


def _drops(site: Site) -> Iterator[Shape]:
    for index in range(len(site.terms) if len(site.terms) > 1 else 0):
        yield site.with_term(index)
    for index, place, factor in site.factors():
        yield site.with_factor(index, place, value=math.nan)
        if factor.inner and factor.op != SUM:
            yield site.with_factor(index, place, replace(factor, op=SUM), value=math.nan)


def _nearest_round(value: float, within: float) -> float | None:
    if not 0.05 < abs(value) < 20:
        return None
    nearest = _ROUND_VALUES[bisect(_ROUND_EDGES, abs(value))]
    return math.copysign(nearest, value) if abs(math.log(abs(value) / nearest)) < within else None


def _with_round_value(term: Term, within: float) -> Term:
    nearest = (
        _nearest_round(term.value, within) if term.free and not any(f.free for f in term.factors) else None
    )
    return term if nearest is None else Term(term.factors, nearest, False)


def with_round_values(shape: Shape, within: float) -> Shape:
    """The shape with each inner coefficient fixed, if it lies within that share of a round one."""
    return rebuild(
        shape, lambda f: (replace(f, inner=tuple(_with_round_value(term, within) for term in f.inner)),)
    )


def with_round_powers(shape: Shape, within: float) -> Shape:
    """The shape with each fitted power fixed, if it lies that near a whole or half number."""

    def on_term(term: Term) -> Term:
        for place, factor in enumerate(term.factors):
            if factor.free and abs(factor.power) < 8:
                whole = round(factor.power)
                power = whole if abs(factor.power - whole) < 0.3 else round(2 * factor.power) / 2
                if abs(power - factor.power) < within:
                    term = _with_power(term, place, power)
        return term

    return rebuild(shape, on_term=on_term)


def _with_power(term: Term, place: int, power: float) -> Term:
    factor = term.factors[place]
    fixed = replace(factor, power=float(power), free=False, scale=1.0, tie=0)
    value = term.value * raised(factor.scale, -power) if term.free else term.value
    return replace(term, factors=(*term.factors[:place], fixed, *term.factors[place + 1 :]), value=value)


def _roundings(site: Site) -> Iterator[Shape]:
    for index, place, factor in site.factors():
        if factor.free and abs(factor.power) < 8:
            for power in {round(factor.power), round(2 * factor.power) / 2} - {0}:
                yield site.with_term(index, _with_power(site.terms[index], place, power))
        if factor.op == "sin" and not factor.inner[-1].factors:
            for op in ("sin", "cos"):
                yield site.with_factor(index, place, replace(factor, op=op, inner=factor.inner[:-1]))
    if site.op != OUTERMOST:
        for index, term in enumerate(site.terms):
            if (rounded := _with_round_value(term, 0.25)) is not term:
                yield site.with_term(index, rounded)


def _special_constants(site: Site) -> Iterator[Shape]:
    for index, term in enumerate(site.terms):
        for special, within in _SPECIAL.get(site.op, ()):
            if term.free and term.factors and math.isclose(abs(term.value), special, rel_tol=within):
                yield site.with_term(index, Term(term.factors, math.copysign(special, term.value), False))


def _gauges(term: Term) -> Iterator[Term]:
    """The term as it is, and with each other choice of which coefficient a root goes without."""
    yield term
    for place, factor in enumerate(term.factors):
        if factor.op == SUM and term.free and abs(factor.power) == 0.5 and is_scalable(factor):
            yield from (regauged(term, place, i) for i, each in enumerate(factor.inner) if each.free)


def _alike(a: Factor, b: Factor) -> bool:
    """Whether two factors differ only in their fitted numbers."""
    return (
        (a.op, a.column, a.free, len(a.inner)) == (b.op, b.column, b.free, len(b.inner))
        and (a.free or a.power == b.power)
        and all(
            s.free == t.free
            and (s.free or s.value == t.value)
            and len(s.factors) == len(t.factors)
            and all(map(_alike, s.factors, t.factors))
            for s, t in zip(a.inner, b.inner, strict=True)
        )
    )


def _gatherings(site: Site) -> Iterator[Shape]:
    """Two terms as one: what they share, times a bracket with the rest."""
    if len(site.terms) > 6:
        return
    for i, j in combinations(range(len(site.terms)), 2):
        others = tuple(term for k, term in enumerate(site.terms) if k not in (i, j))
        pairs = [(a, site.terms[j]) for a in _gauges(site.terms[i])]
        for a, b in pairs + [(site.terms[i], b) for b in _gauges(site.terms[j])][1:]:
            if not (a.free and b.free and a.value):
                continue
            shared = tuple(f for f in a.factors if any(_alike(f, g) for g in b.factors))
            first = Term(tuple(f for f in a.factors if f not in shared), 1.0, False)
            second = Term(
                tuple(g for g in b.factors if not any(_alike(f, g) for f in shared)), b.value / a.value
            )
            rounded = _with_round_value(second, 0.25)
            for each in {second, rounded} if shared else {rounded} - {second}:
                yield site.rebuild((Term((*shared, Factor(SUM, (first, each))), a.value), *others))


def _divided_through(term: Term, place: int, monomial: tuple[Factor, ...]) -> Term:
    """The same term, with a product of inputs taken out of the bracket at `place`."""
    bracket = term.factors[place]
    inverse = tuple(replace(f, power=-f.power) for f in monomial)
    inner = tuple(replace(each, factors=each.factors + inverse) for each in bracket.inner)
    outside = tuple(replace(f, power=f.power * bracket.power) for f in monomial)
    factors = (*term.factors[:place], replace(bracket, inner=inner), *term.factors[place + 1 :], *outside)
    return replace(term, factors=factors)


def _rewritings(site: Site) -> Iterator[Shape]:
    """The same function with its inputs placed otherwise, which may be shorter or have better neighbours."""
    for index, place, factor in site.factors():
        if factor.op == SUM and not factor.free:
            monomials = [tuple(f for f in t.factors if f.op == INPUT and not f.free) for t in factor.inner]
            for monomial in dict.fromkeys([*monomials, *((f,) for each in monomials for f in each)]):
                if monomial:
                    yield site.with_term(index, _divided_through(site.terms[index], place, monomial))


def _ties(shape: Shape) -> Iterator[Shape]:
    """Two inner coefficients with like units, or two powers of one input, as one if they are nearly equal."""
    inner = [term for term in all_terms(shape) if term.free and term not in shape]
    tag = 1 + max(ties(shape), default=0)
    for a, b in combinations(inner, 2):
        if _close(a.value, b.value) and not b.tie and sum(degrees(a).values()) == sum(degrees(b).values()):
            tied = replace(b, value=math.copysign(a.value, b.value), tie=a.tie or tag)
            yield _swapped(shape, {a: replace(a, tie=tied.tie), b: tied})
    for f, g in combinations([factor for factor in all_factors(shape) if factor.free], 2):
        if _close(f.power, g.power) and not g.tie and columns((Term((f,)),)) == columns((Term((g,)),)):
            twin = replace(g, power=math.copysign(f.power, g.power), tie=f.tie or tag)
            yield _swapped(shape, {f: replace(f, tie=twin.tie), g: twin})


def _close(a: float, b: float) -> bool:
    return math.isclose(abs(a), abs(b), rel_tol=0.3)


def _swapped(shape: Shape, parts: dict[Any, Any]) -> Shape:
    return rebuild(shape, lambda factor: (parts.get(factor, factor),), lambda term: parts.get(term, term))
