"""The normal form of a shape, and the gauge of a bracket: which of its terms goes without a coefficient."""

import math
from collections import defaultdict
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from biosym._search.shapes.shape import (
    INPUT,
    ROUND,
    SPECIAL,
    SUM,
    Factor,
    Shape,
    Term,
    all_terms,
    is_rigid,
    raised,
    rebuild,
    ties,
)


def normalise(shape: Shape) -> Shape:
    """The same function in normal form: merged, flattened, sorted, and with no redundant constant."""
    shape = _sum(shape, outermost=True)
    if not ties(shape):
        return shape
    # A tie lasts only while it has two members of equal size.
    members = defaultdict(list)
    for term in all_terms(shape):
        members[term.tie].append(
            term.value if term.free and not any(f.free for f in term.factors) else math.nan
        )
        for factor in term.factors:
            members[factor.tie].append(factor.power if factor.free else math.nan)
    intact = [
        tie
        for tie, (first, *rest) in members.items()
        if tie and first and rest and all(math.isclose(abs(each), abs(first)) for each in rest)
    ]
    tags = {tie: tag for tag, tie in enumerate(intact, 1)}
    return rebuild(
        shape,
        lambda factor: (replace(factor, tie=tags.get(factor.tie, 0)),),
        lambda term: replace(term, tie=tags.get(term.tie, 0)),
    )


@lru_cache(maxsize=4096)
def _order(factor: Factor) -> tuple[Any, ...]:
    inner = tuple(tuple(map(_order, term.factors)) for term in factor.inner)
    return (factor.op != INPUT, factor.op, factor.column, inner, math.inf if factor.free else factor.power)


@lru_cache(maxsize=4096)
def _sum(shape: Shape, outermost: bool = False) -> Shape:
    terms: list[Term] = []
    for whole in shape:
        for term in _unbracketed(_product(whole), outermost):
            for i, other in enumerate(terms):
                if other.factors == term.factors and all(map(is_rigid, term.factors)):
                    terms[i] = Term(term.factors, other.value + term.value)
                    break
            else:
                terms.append(Term(term.factors, term.value) if outermost else term)
    if len(terms) > 1:
        # The constant comes last, since its start is drawn from the sum of the others.
        terms.sort(key=lambda term: (not term.factors, tuple(map(_order, term.factors))))
    return tuple(terms)


def _unbracketed(term: Term, outermost: bool) -> Shape:
    """The terms of `value*(sum)`, where opening the bracket adds no parameter."""
    if len(term.factors) != 1:
        return (term,)
    factor = term.factors[0]
    if factor.op != SUM or factor.free or factor.power != 1 or term.tie:
        return (term,)
    if term.free and (sum(not each.free for each in factor.inner) > 1 or any(t.tie for t in factor.inner)):
        return (term,)
    free = term.free or outermost
    return tuple(
        _product(replace(each, value=each.value * term.value, free=each.free or free))
        for each in factor.inner
    )


@lru_cache(maxsize=4096)
def _product(term: Term) -> Term:
    value, free = term.value, term.free
    pending, factors = list(term.factors), list[Factor]()
    while pending:
        factor = pending.pop()
        if factor.power == 0 and not factor.free:
            continue
        if factor.op != INPUT:
            factor = replace(factor, inner=_sum(factor.inner))
            inner, power = factor.inner, factor.power
            if not any(each.factors for each in inner):
                continue
            if factor.op == SUM and len(inner) == 1 and (not factor.free or len(inner[0].factors) == 1):
                value *= raised(abs(inner[0].value) / factor.scale, power)
                free = free or inner[0].free
                pending += [
                    replace(each, power=each.power * power, free=each.free or factor.free)
                    for each in inner[0].factors
                ]
                continue
            if factor.op == SUM and free and inner[-1].free and is_scalable(factor):
                factor, multiplier = with_gauge(factor, len(inner) - 1)
                value *= multiplier
            if factor.op == "exp" and (power != 1 or factor.free or not inner[-1].factors):
                value *= raised(math.e, power * sum(each.value for each in inner if not each.factors))
                inner = tuple(
                    replace(each, value=each.value * power, free=each.free or factor.free)
                    for each in inner
                    if each.factors
                )
                factor = Factor("exp", inner)
        for i, other in enumerate(factors):
            if factor.op == other.op == "exp":
                factors[i] = Factor("exp", _sum(other.inner + factor.inner))
                break
            if _same_base(factor, other):
                power, scale = factor.power + other.power, factor.scale if factor.free else other.scale
                value *= raised(scale / factor.scale, factor.power) * raised(scale / other.scale, other.power)
                del factors[i]
                pending.append(
                    replace(factor, power=power, free=factor.free or other.free, scale=scale, tie=0)
                )
                break
        else:
            factors.append(factor)
    if not free and value != value:
        value = 1.0
    free = (
        free or (abs(value) not in ROUND and abs(value) not in SPECIAL) or any(f.scale != 1 for f in factors)
    )
    return Term(tuple(sorted(factors, key=_order)), value, free, term.tie)


def _same_base(a: Factor, b: Factor) -> bool:
    return (a.op, a.column, a.inner) == (b.op, b.column, b.inner) and is_rigid(replace(a, free=False))


def is_scalable(bracket: Factor) -> bool:
    """Whether any of the bracket's terms could be the one that goes without a coefficient."""
    return sum(not term.free for term in bracket.inner) <= 1 and not any(term.tie for term in bracket.inner)


def with_gauge(bracket: Factor, index: int) -> tuple[Factor, float]:
    """A bracketed sum, rescaled so that term `index` has no coefficient; and what that takes out of it."""
    chosen = bracket.inner[index]
    pivot = chosen.value * math.prod(raised(f.scale, -f.power) for f in chosen.factors if f.scale != 1)
    if not 0 < abs(pivot) < math.inf:
        pivot = 1.0
    divisor = pivot if not bracket.free and bracket.power.is_integer() else abs(pivot)
    inner = [Term(term.factors, term.value / divisor) for term in bracket.inner]
    inner[index] = Term(
        tuple(replace(f, scale=1.0) for f in chosen.factors), math.copysign(1, pivot / divisor), False
    )
    return replace(bracket, inner=tuple(inner)), raised(divisor, bracket.power)


def regauged(term: Term, place: int, index: int) -> Term:
    """The same free term, with the gauge of the bracket at `place` moved to its term `index`."""
    bracket, multiplier = with_gauge(term.factors[place], index)
    return Term((*term.factors[:place], bracket, *term.factors[place + 1 :]), term.value * multiplier)
