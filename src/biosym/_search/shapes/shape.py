"""Shapes: sums of terms, each a product of factors, each a power of an input or of an operator on a sum."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

INPUT = "x"
SUM = "+"  # a sum in brackets, with no function applied

# The values that a coefficient may be fixed at, and how many nats more surprising than 1 each is.
ROUND = {1.0: 0.0, 2.0: 1.0, 0.5: 1.0, 3.0: 1.8, 1 / 3: 1.8, 4.0: 1.8, 0.25: 1.8, 0.1: 2.2, 10.0: 2.2}
HALF_TURN, TURN = math.pi, math.tau  # for a wave whose input counts its cycles
DECADE = math.log(10)  # the rate that makes exp a power of ten, for pH and log doses
SPECIAL = (HALF_TURN, TURN, DECADE)


class _Part(Struct, frozen=True, order=True, cache_hash=True, gc=False, array_like=True):
    """Far quicker to make than a named tuple. It hashes only once, so that caches find it at once."""


class Factor(_Part, frozen=True):
    """`(op(inner)/scale)**power`. The scale is for fitted powers, whose base it keeps near 1."""

    op: str
    inner: Shape = ()
    power: float = 1.0
    free: bool = False
    column: int = -1
    scale: float = 1.0
    tie: int = 0

    @property
    def is_unraised(self) -> bool:
        return self.power == 1 and not self.free


class Term(_Part, frozen=True):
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
    found = []
    for term in shape:
        if term.tie:
            found.append(term.tie)
        for factor in term.factors:
            if factor.tie:
                found.append(factor.tie)
            if factor.inner:
                found += ties(factor.inner)
    return found


def degrees(term: Term) -> dict[int, float]:
    """The power of each input in a term, which gives the unit of its coefficient."""
    return {factor.column: factor.power for factor in term.factors if factor.op == INPUT}


def has_special_constant(shape: Shape) -> bool:
    return any(not term.free and abs(term.value) in SPECIAL for term in all_terms(shape))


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
                factor = replace(factor, inner=rebuild(factor.inner, on_factor, on_term))
            factors += on_factor(factor)
        result.append(on_term(replace(term, factors=factors)))
    return tuple(result)


def with_values(shape: Shape, values: Iterator[float]) -> Shape:
    """The shape with its free numbers taken from `values`."""
    return rebuild(
        shape,
        lambda f: (replace(f, power=next(values)) if f.free else f,),
        lambda term: Term(term.factors, next(values), True, term.tie) if term.free else term,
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
