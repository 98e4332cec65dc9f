"""Shapes: sums of terms, each a product of factors, each a power of an input or of an operator on a sum."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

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
