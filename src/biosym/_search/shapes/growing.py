"""Moves that add to a shape or change one of its parts."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from msgspec.structs import replace

from biosym._search.shapes.library import (
    BASIC,
    DEEP,
    PAIRS,
    POWERS,
    WIDER,
    Filler,
    Library,
    one_plus,
    overlap_of,
)
from biosym._search.shapes.shape import HOLE, INPUT, ONE, SUM, Factor, Shape, Term, columns, raised, rebuild
from biosym._search.shapes.sites import Site, sites

STAGES = SHRINK, NEAR, WIDE, FAR, CLIMB = range(5)  # kinds of move, from the likeliest to pay to the least

# The shelves that each stage draws on, for a sum at each depth.
_SHELVES = {
    NEAR: [[POWERS, BASIC], [POWERS], [POWERS], [POWERS]],
    WIDE: [[WIDER, PAIRS], [BASIC, PAIRS], [BASIC], []],
    FAR: [[DEEP], [WIDER], [WIDER, PAIRS], [BASIC]],
}
_DEEPEST = 3
_FAR_INPUTS = 3


class Family(NamedTuple):
    """The children made by putting each filler into a template's hole."""

    template: Shape
    fillers: list[Filler]


def filled(template: Shape, filler: Filler) -> Shape:
    return rebuild(template, lambda factor: filler.factors if factor.op == HOLE.op else (factor,))


def families(
    shape: Shape, library: Library, inputs: Sequence[int], stage: int, frequencies: dict[int, float]
) -> Iterator[Family]:
    """Adding, multiplying by and swapping in ready-made factors, and waves at the given frequencies."""
    wide, used = stage == WIDE, columns(shape)
    if stage == FAR:
        inputs = sorted(sorted(inputs, key=lambda column: column not in used)[:_FAR_INPUTS])
    for site in sites(shape):
        if site.depth > _DEEPEST:
            continue
        fillers = library.fillers(_SHELVES[stage][site.depth], inputs, site.depth)
        if not site.depth:
            fillers += [
                each for column in frequencies for each in library.waves(column, frequencies[column], 0)
            ]
        alone = library.as_whole_terms(fillers, site.op)
        yield Family(site.rebuild((Term((HOLE,)), *site.terms)), alone)
        for index, term in enumerate(site.terms):
            if not term.factors and (len(site.terms) > 1 and term.free):
                continue
            value = math.nan if term.free else term.value
            for place in range(len(term.factors) + 1):
                others = term.factors[:place] + term.factors[place + 1 :]
                taken = {overlap_of(factor) for factor in others} - {None}
                template = site.with_term(index, Term((*others, HOLE), value, term.free))
                yield Family(
                    template,
                    [each for each in fillers if each.overlap not in taken]
                    if others or not term.free
                    else alone,
                )
        if not site.depth:
            yield from _modulations(site, library, inputs, wide, fillers, frequencies)


def _modulations(
    site: Site,
    library: Library,
    inputs: Sequence[int],
    wide: bool,
    fillers: list[Filler],
    frequencies: dict[int, float],
) -> Iterator[Family]:
    if len(site.terms) > 1:
        yield Family((Term((Factor(SUM, without_scale(site.terms)), HOLE)),), fillers)
    if wide:
        inside = library.fillers([BASIC, PAIRS], inputs, 1)
        inside += [each for column in frequencies for each in library.waves(column, frequencies[column], 1)]
        for index, term in enumerate(site.terms):
            if term.factors:
                yield Family(site.with_term(index, Term((*term.factors, one_plus((HOLE,))))), inside)


def without_scale(terms: Shape) -> Shape:
    """A sum divided by its last coefficient."""
    pivot = terms[-1].value or 1.0
    return (
        *(Term(term.factors, term.value / pivot) for term in terms[:-1]),
        Term(terms[-1].factors, 1.0, False),
    )


def variations(shape: Shape, library: Library, inputs: Sequence[int], wide: bool) -> Iterator[Shape]:
    """Changes that reuse the shape's own parts: other powers and functions, wrapping, shifting, freeing."""
    for site in sites(shape):
        if not wide and site.op != "exp" and site.terms[-1].factors:
            yield site.rebuild((*site.terms, Term()))
        for index, term in enumerate(site.terms):
            if term.factors and site.depth < _DEEPEST and (wide or not site.depth):
                for wrapped in _wrappings(term.factors, library, wide and site.depth == 0):
                    yield site.with_term(
                        index, Term((wrapped,), math.nan if term.free else term.value, term.free)
                    )
            if wide and not site.depth:
                yield from (site.with_term(index, Term(each)) for each in _bendings(term.factors))
            if not wide and site.depth and len(term.factors) > 1:
                for power in (2.0, 0.5):
                    factors = tuple(replace(factor, power=power * factor.power) for factor in term.factors)
                    yield site.with_term(index, Term(factors))
            if not wide and term.factors and (not term.free or term.tie):
                yield site.with_term(index, Term(term.factors, term.value))
        for index, place, factor in site.factors():
            for other in _wide_changes(factor, site, library, inputs) if wide else _changes(factor, library):
                yield site.with_factor(index, place, other, value=math.nan)
            term = site.terms[index]
            if not wide and not factor.free and factor.op != "exp":
                scale = library.scales[factor.column] if factor.op == INPUT else 1.0
                freed = replace(_with_positive_base(factor), free=True, scale=scale)
                yield site.with_factor(index, place, freed, value=term.value * raised(scale, factor.power))
    if wide:
        yield from distributions(shape)
    if wide and len(shape) > 1:
        bracket = Factor(SUM, without_scale(shape))
        yield from ((Term((replace(bracket, power=power),)),) for power in (0.5, 2.0, -1.0))
        yield (Term((Factor("exp", tuple(Term(term.factors) for term in shape if term.factors)),)),)


def distributions(shape: Shape) -> Iterator[Shape]:
    """The shape with one of its outer brackets multiplied out."""
    site = sites(shape)[0]
    for index, place, factor in site.factors():
        if factor.op == SUM and factor.is_unraised:
            term = shape[index]
            rest = term.factors[:place] + term.factors[place + 1 :]
            yield site.with_term(index, *(Term(rest + t.factors, term.value * t.value) for t in factor.inner))


def _with_positive_base(factor: Factor) -> Factor:
    """`1 - exp(S)` for a falling `exp(S) - 1`, which is negative and so has no fitted power."""
    if factor.op == "expm1" and factor.inner[0].value < 0:
        return replace(factor, op=SUM, inner=(Term((Factor("exp", factor.inner),), -1.0, False), ONE))
    return factor


def _wrappings(factors: tuple[Factor, ...], library: Library, wide: bool) -> Iterator[Factor]:
    if len(factors) == 1 and factors[0].op == INPUT and not wide:
        return
    yield from library.wrappings(factors, wide)
    inverse = tuple(replace(factor, power=-factor.power) for factor in factors)
    yield one_plus(inverse, -1.0)


def _bendings(factors: tuple[Factor, ...]) -> Iterator[tuple[Factor, ...]]:
    """A power of one input or of two, as the limit for small arguments of that power of a function."""
    inputs = [f for f in factors if f.op == INPUT and not f.free and f.power.is_integer()]
    pairs = [(a, b) for a, b in combinations(inputs, 2) if abs(a.power) == abs(b.power)]
    for bent in (*zip(inputs), *pairs):
        power, rest = bent[0].power, tuple(f for f in factors if f not in bent)
        argument = (Term(tuple(replace(f, power=f.power / power) for f in bent)),)
        yield from ((*rest, Factor(op, argument, power)) for op in ("sin", "expm1"))


def _changes(factor: Factor, library: Library) -> Iterator[Factor]:
    if factor.op != "exp":
        power = float(round(factor.power)) if abs(factor.power) < 8 else 0.0
        for other in {power + 1, power - 1, -power, 2 * power, power / 2} - {0.0, factor.power}:
            yield replace(factor, power=other, free=False, scale=1.0, tie=0)
    if factor.inner:
        varying = tuple(Term(term.factors) for term in factor.inner if term.factors)
        for op in ("exp", "expm1", "tanh", "log"):
            if op != factor.op:
                yield Factor(op, varying)
        if factor.op != SUM:
            yield from (Factor(SUM, (*varying, ONE), power) for power in (1.0, -1.0))
        if factor.op in ("sin", "cos"):
            yield replace(factor, op="cos" if factor.op == "sin" else "sin")


def _wide_changes(factor: Factor, site: Site, library: Library, inputs: Sequence[int]) -> Iterator[Factor]:
    if site.depth >= _DEEPEST:
        return
    if factor.op == INPUT:
        # A shifted input, or its sum with another, under the same power.
        x = (library.input(factor.column),)
        yield Factor(SUM, (Term(x, 1.0, False), Term()), factor.power, factor.free)
        for column in inputs:
            if column != factor.column:
                pair = (Term(x, 1.0, False), Term((library.input(column),)))
                yield Factor(SUM, pair, factor.power, factor.free)
    else:
        yield from library.wrappings((factor,), wide=False)
        if factor.op != "exp" and not factor.free:
            yield from (replace(factor, power=math.copysign(p, factor.power)) for p in (3.0, 4.0, 1.5))
