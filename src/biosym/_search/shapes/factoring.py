"""Moves that regroup a ratio of polynomials: common denominators, partial fractions, and factors."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, permutations

from msgspec.structs import replace

from biosym._search.shapes.library import Product
from biosym._search.shapes.normal import normalise
from biosym._search.shapes.polynomials import (
    Powers,
    factors_of,
    flattened,
    multiplied_out,
    powers_of,
    without_fractions,
)
from biosym._search.shapes.shape import ONE, SUM, Factor, Shape, Term, raised
from biosym._search.shapes.sites import Site, sites

_MOST_TERMS = 12
_MOST_FACTORINGS = 4


def regroupings(shape: Shape) -> Iterator[Shape]:
    cleared = normalise(tuple(map(without_fractions, shape)))
    if len(shape) > 1 or any(site.depth > 1 for site in sites(shape)):
        yield flattened(shape)
    outer, *inner = sites(cleared)
    yield from _common_denominators(outer)
    yield from _partial_fractions(outer)
    for site in (outer, *inner):
        yield from _joined_brackets(site)
        terms = site.terms
        if site.depth == 1 and site.op == SUM and len(terms) < len(opened := multiplied_out(terms)):
            terms = opened
            yield site.rebuild(terms)
        yield from map(site.rebuild, _factorings(terms))


def _is_divisor(factor: Factor) -> bool:
    return factor.op == SUM and factor.power < 0


def _is_multiplier(factor: Factor) -> bool:
    return factor.op == SUM and factor.power == 1 and not factor.free


def _at_zero(factors: Product) -> float:
    """What the divisors multiply by where all their inputs are small."""
    divisors = (f for f in factors if _is_divisor(f) and not f.inner[-1].factors)
    return math.prod(raised(f.inner[-1].value, f.power) for f in divisors)


def _common_denominators(site: Site) -> Iterator[Shape]:
    """Two terms over the brackets that one of them divides by."""
    for (i, a), (j, b) in permutations(enumerate(site.terms[:4]), 2):
        if (below := tuple(filter(_is_divisor, a.factors))) and a.value:
            first, second = (tuple(f for f in t.factors if not _is_divisor(f)) for t in (a, b))
            ratio = b.value / a.value * _at_zero(b.factors) / _at_zero(below)
            above = Factor(SUM, (Term(first, 1.0, False), Term(second, ratio)))
            others = tuple(term for k, term in enumerate(site.terms) if k not in (i, j))
            yield (Term((above, *below)), *others)


def _partial_fractions(site: Site) -> Iterator[Shape]:
    """`s/D + t/E` for `(s + t + ...)/(D*E)`, and `s + t/E` for `(s + t + ...)/E`."""
    for index, place, above in site.factors():
        if not _is_multiplier(above) or len(above.inner) != 3:
            continue
        factors = site.terms[index].factors
        divisors = [(), *((f,) for f in factors if _is_divisor(f))][:4]
        for (s, t), (D, E) in (
            (a, b) for a in combinations(above.inner, 2) for b in permutations(divisors, 2)
        ):
            if s.value:
                ratio = t.value / s.value * _at_zero(D) / _at_zero(E)
                split = Factor(SUM, (Term(s.factors + D, 1.0, False), Term(t.factors + E, ratio)))
                rest = tuple(f for k, f in enumerate(factors) if k != place and f not in D + E)
                yield site.with_term(index, Term((*rest, split)))


def _joined_brackets(site: Site) -> Iterator[Shape]:
    """Two brackets of a term multiplied out, or one of them as a further power of the other."""
    for index, term in enumerate(site.terms):
        brackets = [(k, f) for k, f in enumerate(term.factors) if f.op == SUM and not f.free]
        for (i, a), (j, b) in combinations(brackets, 2):
            joined = []
            if a.power == b.power and len(a.inner) * len(b.inner) <= _MOST_TERMS:
                both = Term((replace(a, power=1.0), replace(b, power=1.0)), 1.0)
                joined.append(replace(a, inner=multiplied_out((both,))))
            if a.power * b.power > 0 and _inputs(a) == _inputs(b):
                joined += [replace(each, power=a.power + b.power) for each in (a, b)]
            rest = tuple(f for k, f in enumerate(term.factors) if k not in (i, j))
            yield from (site.with_term(index, replace(term, factors=(*rest, each))) for each in joined)


def _inputs(bracket: Factor) -> set[int]:
    return {f.column for term in bracket.inner for f in term.factors}


def _factorings(terms: Shape) -> Iterator[Shape]:
    """`(a + b)*(c + d) + rest`, for the largest sets of terms that such a product would give."""
    if not 4 <= len(terms) <= _MOST_TERMS or not all(term.value for term in terms):
        return
    steps: dict[Powers, dict[int, int]] = defaultdict(dict)  # for each ratio: from which term, to which
    for (i, a), (j, b) in permutations(enumerate(terms), 2):
        steps[powers_of(b.factors, a.factors)][i] = j
    steps = {ratio: leads for ratio, leads in steps.items() if len(leads) > 1}
    grids = {}
    for rows in dict.fromkeys(r for leads in steps.values() for n in (2, 3) for r in combinations(leads, n)):
        covered, columns = set(rows), []
        for leads in steps.values():
            reached = {leads[row] for row in rows if row in leads}
            if len(reached) == len(rows) and not reached & covered:
                covered |= reached
                columns.append(leads[rows[0]])
        if columns:
            grids[frozenset(covered)] = rows, columns
    for used in sorted(grids, key=len, reverse=True)[:_MOST_FACTORINGS]:
        (first, *others), columns = grids[used]
        corner = terms[first]
        brackets = [_relative_sum([terms[k] for k in side], corner) for side in (others, columns)]
        rest = (Term(term.factors, term.value) for k, term in enumerate(terms) if k not in used)
        yield (Term((*corner.factors, *brackets), corner.value), *rest)


def _relative_sum(terms: list[Term], first: Term) -> Factor:
    """`(first + terms)/first`."""
    ratios = (Term(factors_of(powers_of(t.factors, first.factors)), t.value / first.value) for t in terms)
    return Factor(SUM, (*ratios, ONE))
