"""Arithmetic on the sums of a fitted shape, as polynomials in whatever cannot be multiplied out."""

import math
from collections import defaultdict

from msgspec.structs import replace

from biosym._search.shapes.library import Product
from biosym._search.shapes.normal import normalise
from biosym._search.shapes.shape import INPUT, SUM, Factor, Shape, Term, raised

Powers = frozenset[tuple[Factor, float]]  # a product, as each base with its power

_MOST_TERMS = 24
_ALIKE = 0.3  # fitted coefficients that differ by less than this share may be one


def powers_of(factors: Product, over: Product = ()) -> Powers:
    total: dict[Factor, float] = defaultdict(float)
    for sign, product in ((1, factors), (-1, over)):
        for factor in product:
            if factor.free:
                total[factor] += sign
            else:
                total[Factor(factor.op, factor.inner, 1.0, False, factor.column)] += sign * factor.power
    return frozenset(each for each in total.items() if each[1])


def factors_of(powers: Powers) -> Product:
    return tuple(sorted(replace(base, power=base.power * power) for base, power in powers))


def is_whole_bracket(factor: Factor) -> bool:
    return factor.op == SUM and not factor.free and factor.power.is_integer()


def multiplied_out(terms: Shape) -> Shape:
    """The sum without the brackets that multiply its terms, and with every coefficient free."""
    values: dict[Powers, float] = defaultdict(float)
    pending = list(terms)
    while pending:
        term = pending.pop()
        factors, value = term.factors, term.value
        place = next((k for k, f in enumerate(factors) if is_whole_bracket(f) and f.power > 0), None)
        if place is None:
            values[powers_of(factors)] += value
            if len(values) > _MOST_TERMS:
                return terms
            continue
        bracket, rest = factors[place], factors[:place] + factors[place + 1 :]
        if bracket.power > 1:
            rest += (replace(bracket, power=bracket.power - 1),)
        pending += [Term(rest + each.factors, value * each.value) for each in bracket.inner]
    return tuple(Term(factors_of(powers), value) for powers, value in values.items())


def flattened(shape: Shape) -> Shape:
    """The shape as one product of powers of polynomials. Brackets that are nearly alike cancel."""
    known: list[Shape] = []

    def of_product(term: Term) -> Term:
        factors: Product = ()
        value = term.value
        for factor in term.factors:
            if is_whole_bracket(factor):
                inner = of_sum(factor.inner)
                value *= raised(inner.value, factor.power)
                factors += tuple(replace(each, power=each.power * factor.power) for each in inner.factors)
            else:
                factors += (factor,)
        return Term(factors_of(powers_of(factors)), value)

    def of_sum(terms: Shape) -> Term:
        terms = tuple(map(of_product, terms))
        if len(terms) == 1:
            return terms[0]
        common = _common_factor(terms)
        opened = multiplied_out(tuple(Term(factors_of(powers_of(t.factors, common)), t.value) for t in terms))
        opened = tuple(sorted(opened))
        scale = opened[0].value or 1.0
        opened = tuple(Term(term.factors, term.value / scale) for term in opened)
        known.append(next((each for each in known if _are_alike(each, opened)), opened))
        return Term((*common, Factor(SUM, known[-1])), scale)

    return normalise((of_sum(shape),))


def _common_factor(terms: Shape) -> Product:
    """Each base to the lowest power that any term has of it."""
    powers = [dict(powers_of(term.factors)) for term in terms]
    lowest = {base: min(each.get(base, 0.0) for each in powers) for base in set().union(*powers)}
    return factors_of(frozenset(each for each in lowest.items() if each[1]))


def _are_alike(first: Shape, second: Shape) -> bool:
    return len(first) == len(second) and all(
        a.factors == b.factors and math.isclose(a.value, b.value, rel_tol=_ALIKE)
        for a, b in zip(first, second, strict=True)
    )


def without_fractions(term: Term) -> Term:
    """Multiplies out the inputs that a bracket divides by, which also makes it defined at a zero dose."""
    factors: list[Factor] = []
    for factor in term.factors:
        if factor.op == SUM and not factor.free and factor.power < 0 and factor.power.is_integer():
            lowest: dict[int, float] = {}
            for each in (f for t in factor.inner for f in t.factors if f.op == INPUT and not f.free):
                lowest[each.column] = min(lowest.get(each.column, 0.0), each.power)
            cleared = tuple(
                Factor(INPUT, (), -power, column=column) for column, power in lowest.items() if power
            )
            factor = replace(
                factor, inner=tuple(replace(t, factors=t.factors + cleared) for t in factor.inner)
            )
            factors += [replace(each, power=-each.power * factor.power) for each in cleared]
        elif factor.op == SUM and abs(factor.power) == 0.5 and all(map(_is_reciprocal, factor.inner)):
            # sqrt(1/u**2 - 1/v**2) reads better as sqrt(1 - u**2/v**2)/u.
            first = max(factor.inner, key=lambda each: each.value > 0).factors
            cleared = tuple(replace(each, power=-each.power) for each in first)
            factor = replace(
                factor, inner=tuple(replace(t, factors=t.factors + cleared) for t in factor.inner)
            )
            factors += [replace(each, power=each.power * factor.power) for each in first]
        factors.append(factor)
    return replace(term, factors=tuple(factors))


def without_minus(term: Term) -> Term:
    """`a*(1 - b*x)` for `-a*(b*x - 1)`, and `a*log(u/v)` for `-a*log(v/u)`."""
    for place, factor in enumerate(term.factors if term.value < 0 else ()):
        if factor.op == "log" and factor.is_unraised and len(factor.inner) == 1:
            (ratio,) = factor.inner
            if ratio.value and not ratio.tie and any(f.power < 0 for f in ratio.factors):
                inverse = tuple(replace(f, power=-f.power) for f in ratio.factors)
                flipped = replace(factor, inner=(Term(inverse, 1 / ratio.value, ratio.free),))
                return Term((*term.factors[:place], flipped, *term.factors[place + 1 :]), -term.value)
        if (
            factor.op == SUM
            and not factor.free
            and factor.power % 2 == 1
            and any(t.value < 0 for t in factor.inner)
        ):
            flipped = replace(factor, inner=tuple(replace(each, value=-each.value) for each in factor.inner))
            return Term((*term.factors[:place], flipped, *term.factors[place + 1 :]), -term.value)
    return term


def _is_reciprocal(term: Term) -> bool:
    return bool(term.factors) and all(f.op == INPUT and not f.free and f.power < 0 for f in term.factors)
