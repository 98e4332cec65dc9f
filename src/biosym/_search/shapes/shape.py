"""Shapes: sums of terms, each a product of factors, each a power of an input or of an operator on a sum."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

INPUT = "x"
SUM = "+"  # a sum in brackets, with no function applied


class Factor(NamedTuple):
    """`(op(inner)/scale)**power`. The scale is for fitted powers, whose base it keeps near 1."""

    op: str
    inner: Shape = ()
    power: float = 1.0
    free: bool = False
    column: int = -1
    scale: float = 1.0
    tie: int = 0


class Term(NamedTuple):
    """`value` times the factors. A free value is fitted, from a drawn start if it is NaN.

    Free values or powers that share a `tie` are one parameter.
    """

    factors: tuple[Factor, ...] = ()
    value: float = math.nan
    free: bool = True
    tie: int = 0


Shape = tuple[Term, ...]

ONE = Term((), 1.0, False)
HOLE = Factor("?")


def all_terms(shape: Shape) -> Iterator[Term]:
    for term in shape:
        yield term
        for factor in term.factors:
            if factor.inner:
                yield from all_terms(factor.inner)


def all_factors(shape: Shape) -> Iterator[Factor]:
    return (factor for term in all_terms(shape) for factor in term.factors)


def columns(shape: Shape) -> set[int]:
    return {factor.column for factor in all_factors(shape) if factor.op == INPUT}


def ties(shape: Shape) -> list[int]:
    """The tag of each tied value or power."""
    return [tie for term in all_terms(shape) for tie in (term.tie, *(f.tie for f in term.factors)) if tie]


def is_rigid(factor: Factor) -> bool:
    """Whether nothing in the factor is fitted."""
    return not factor.free and not any(t.free or not all(map(is_rigid, t.factors)) for t in factor.inner)


def rebuild(
    shape: Shape,
    on_factor: Callable[[Factor], tuple[Factor, ...]] = lambda factor: (factor,),
    on_term: Callable[[Term], Term] = lambda term: term,
) -> Shape:
    """The shape with the functions applied from the inside out, in the order of its program's tokens."""
    result = []
    for term in shape:
        factors: tuple[Factor, ...] = ()
        for factor in term.factors:
            if factor.inner:
                factor = Factor(factor.op, rebuild(factor.inner, on_factor, on_term), *factor[2:])
            factors += on_factor(factor)
        result.append(on_term(Term(factors, *term[1:])))
    return tuple(result)


def with_values(shape: Shape, values: Iterator[float]) -> Shape:
    """The shape with its free numbers taken from `values`."""
    return rebuild(
        shape,
        lambda factor: (factor._replace(power=next(values)) if factor.free else factor,),
        lambda term: term._replace(value=next(values)) if term.free else term,
    )


def raised(base: float, power: float) -> float:
    """`base**power`, or NaN (a start to be drawn afresh) where that is no usable number."""
    try:
        return math.pow(base, power) or math.nan
    except (ValueError, OverflowError):
        return math.nan


def normalise(shape: Shape) -> Shape:
    """The same function in normal form: merged, flattened, sorted, and with no redundant constant."""
    shape = _sum(shape, outermost=True)
    uses = Counter(ties(shape))
    if not uses:
        return shape
    tags = {tie: tag for tag, tie in enumerate((tie for tie, count in uses.items() if count > 1), 1)}
    return rebuild(
        shape,
        lambda factor: (factor._replace(tie=tags.get(factor.tie, 0)),),
        lambda term: term._replace(tie=tags.get(term.tie, 0)),
    )


def _order(factor: Factor) -> tuple[Any, ...]:
    inner = tuple(tuple(map(_order, term.factors)) for term in factor.inner)
    return (factor.op != INPUT, factor.op, factor.column, inner, math.inf if factor.free else factor.power)


def _sum(shape: Shape, outermost: bool = False) -> Shape:
    terms: list[Term] = []
    for term in (each for whole in shape for each in _unbracketed(_product(whole), outermost)):
        rigid = all(map(is_rigid, term.factors))
        twin = next((i for i, other in enumerate(terms) if rigid and other.factors == term.factors), None)
        if twin is None:
            terms.append(term._replace(free=True, tie=0) if outermost else term)
        else:
            terms[twin] = Term(term.factors, terms[twin].value + term.value, terms[twin].free or term.free)
    # The constant comes last, since its start is drawn from the sum of the others.
    return tuple(sorted(terms, key=lambda term: (not term.factors, tuple(map(_order, term.factors)))))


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
        each._replace(value=each.value * term.value, free=each.free or free) for each in factor.inner
    )


def _product(term: Term) -> Term:
    value, free = term.value, term.free
    pending, factors = list(term.factors), list[Factor]()
    while pending:
        factor = pending.pop()
        if factor.power == 0 and not factor.free:
            continue
        if factor.op != INPUT:
            factor = factor._replace(inner=_sum(factor.inner))
            inner, power = factor.inner, factor.power
            if not any(each.factors for each in inner):
                continue
            if factor.op == SUM and len(inner) == 1 and (not factor.free or len(inner[0].factors) == 1):
                value *= raised(abs(inner[0].value) / factor.scale, power)
                free = free or inner[0].free
                pending += [
                    each._replace(power=each.power * power, free=each.free or factor.free)
                    for each in inner[0].factors
                ]
                continue
            if factor.op == SUM and free and all(each.free for each in inner):
                factor, multiplier = with_gauge(factor, len(inner) - 1)
                value *= multiplier
            if factor.op == "exp":
                value *= raised(math.e, power * sum(each.value for each in inner if not each.factors))
                inner = tuple(
                    each._replace(value=each.value * power, free=each.free or factor.free)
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
                    factor._replace(power=power, free=factor.free or other.free, scale=scale, tie=0)
                )
                break
        else:
            factors.append(factor)
    if not free and value != value:
        value = 1.0
    return Term(tuple(sorted(factors, key=_order)), value, free, term.tie)


def _same_base(a: Factor, b: Factor) -> bool:
    return (a.op, a.column, a.inner) == (b.op, b.column, b.inner) and is_rigid(a._replace(free=False))


def with_gauge(factor: Factor, index: int) -> tuple[Factor, float]:
    """A bracketed sum, rescaled so that term `index` has no coefficient; and what that takes out of it."""
    pivot = factor.inner[index].value
    whole_power = not factor.free and factor.power.is_integer()
    if not 0 < abs(pivot) < math.inf:
        pivot = 1.0
    divisor = pivot if whole_power else abs(pivot)
    release = factor.inner[index].free
    inner = tuple(
        Term(term.factors, math.copysign(1, pivot / divisor), False)
        if i == index
        else term._replace(value=term.value / divisor, free=term.free or release)
        for i, term in enumerate(factor.inner)
    )
    return factor._replace(inner=inner), raised(divisor, factor.power)
