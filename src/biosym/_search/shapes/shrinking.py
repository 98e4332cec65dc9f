"""Moves that keep the curve and shorten its description: drop, round, tie, factor, and rewrite."""

import math
from collections.abc import Iterator
from itertools import combinations

from biosym._search.shapes.costs import ROUND
from biosym._search.shapes.shape import (
    INPUT,
    SUM,
    Factor,
    Shape,
    Term,
    all_terms,
    columns,
    is_rigid,
    raised,
    rebuild,
    ties,
    with_gauge,
)
from biosym._search.shapes.sites import OUTERMOST, Site, sites


def shrink(shape: Shape) -> Iterator[Shape]:
    for site in sites(shape):
        yield from _drops(site)
        yield from _roundings(site)
        yield from _gatherings(site)
        yield from _rewritings(site)
    yield from _ties(shape)
    yield rebuild(shape, on_term=lambda term: _with_round_value(term, 0.06))
    yield with_round_powers(shape, 0.06)


def _drops(site: Site) -> Iterator[Shape]:
    for index in range(len(site.terms) if len(site.terms) > 1 else 0):
        yield site.with_term(index)
    for index, place, factor in site.factors():
        yield site.with_factor(index, place, value=math.nan)
        if factor.inner and factor.op != SUM:
            yield site.with_factor(index, place, factor._replace(op=SUM), value=math.nan)


def _nearest_round(value: float, within: float) -> float | None:
    if not 0 < abs(value) < math.inf:
        return None
    nearest = min(ROUND, key=lambda each: abs(math.log(abs(value) / each)) + 0.02 * ROUND[each])
    return math.copysign(nearest, value) if abs(math.log(abs(value) / nearest)) < within else None


def _with_round_value(term: Term, within: float) -> Term:
    nearest = (
        _nearest_round(term.value, within) if term.free and not any(f.free for f in term.factors) else None
    )
    return term if nearest is None else Term(term.factors, nearest, False)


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
    fixed = factor._replace(power=float(power), free=False, scale=1.0, tie=0)
    value = term.value * raised(factor.scale, -power) if term.free else term.value
    return term._replace(factors=(*term.factors[:place], fixed, *term.factors[place + 1 :]), value=value)


def _roundings(site: Site) -> Iterator[Shape]:
    for index, place, factor in site.factors():
        if factor.free and abs(factor.power) < 8:
            for power in {round(factor.power), round(2 * factor.power) / 2} - {0}:
                yield site.with_term(index, _with_power(site.terms[index], place, power))
        if factor.op == "sin" and not factor.inner[-1].factors:
            for op in ("sin", "cos"):
                yield site.with_factor(index, place, factor._replace(op=op, inner=factor.inner[:-1]))
    if site.op != OUTERMOST:
        for index, term in enumerate(site.terms):
            if (rounded := _with_round_value(term, 0.25)) is not term:
                yield site.with_term(index, rounded)


def _gauges(term: Term) -> Iterator[Term]:
    """The term as it is, and with each other choice of which coefficient a bracket goes without."""
    yield term
    for place, factor in enumerate(term.factors):
        if factor.op == SUM and term.free and sum(not each.free for each in factor.inner) == 1:
            for index in (i for i, each in enumerate(factor.inner) if each.free):
                changed, multiplier = with_gauge(factor, index)
                factors = (*term.factors[:place], changed, *term.factors[place + 1 :])
                yield Term(factors, term.value * multiplier)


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


def divided_through(term: Term, place: int, index: int) -> Term:
    """The same term, with the bracket at `place` divided by the powers of inputs in its term `index`."""
    bracket = term.factors[place]
    monomial = [f for f in bracket.inner[index].factors if f.op == INPUT and is_rigid(f)]
    inverse = tuple(f._replace(power=-f.power) for f in monomial)
    inner = tuple(each._replace(factors=each.factors + inverse) for each in bracket.inner)
    outside = tuple(f._replace(power=f.power * bracket.power) for f in monomial)
    factors = (*term.factors[:place], bracket._replace(inner=inner), *term.factors[place + 1 :], *outside)
    return term._replace(factors=factors)


def _rewritings(site: Site) -> Iterator[Shape]:
    for index, place, factor in site.factors():
        if factor.op != SUM or factor.free:
            continue
        for i, each in enumerate(factor.inner):
            if any(f.op == INPUT and not f.free for f in each.factors):
                term = site.terms[index]
                if each.free and term.free and sum(not t.free for t in factor.inner) == 1:
                    changed, multiplier = with_gauge(factor, i)
                    factors = (*term.factors[:place], changed, *term.factors[place + 1 :])
                    term = Term(factors, term.value * multiplier)
                yield site.with_term(index, divided_through(term, place, i))


def _ties(shape: Shape) -> Iterator[Shape]:
    """Two inner coefficients, or two powers, on the same inputs and nearly in a simple ratio, as one."""
    inner = [term for term in all_terms(shape) if term.free and not any(term is each for each in shape)]
    powers = [factor for term in all_terms(shape) for factor in term.factors if factor.free]
    tag = 1 + max(ties(shape), default=0)
    for a, b in combinations(inner, 2):
        ratio = _nearest_round(b.value / a.value, 0.2) if a.value else None
        if ratio and abs(ratio) in (1, 2, 0.5) and not b.tie and columns((a,)) == columns((b,)):
            terms = {a: a._replace(tie=a.tie or tag), b: b._replace(value=ratio * a.value, tie=a.tie or tag)}
            yield rebuild(shape, on_term=lambda term: terms.get(term, term))  # noqa: B023
    for f, g in combinations(powers, 2):
        ratio = _nearest_round(g.power / f.power, 0.2) if f.power else None
        if ratio and abs(ratio) == 1 and not g.tie:
            factors = {
                f: f._replace(tie=f.tie or tag),
                g: g._replace(power=ratio * f.power, tie=f.tie or tag),
            }
            if columns((Term((f,)),)) == columns((Term((g,)),)):
                yield rebuild(shape, on_factor=lambda factor: (factors.get(factor, factor),))  # noqa: B023
