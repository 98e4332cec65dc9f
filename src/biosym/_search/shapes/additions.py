"""The few moves on a shape that promise most to first order: what to put in, and what to take out."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from biosym._search.shapes.columns import Columns
from biosym._search.shapes.growing import without_scale
from biosym._search.shapes.library import Library, Product
from biosym._search.shapes.normal import normalise
from biosym._search.shapes.shape import INPUT, ONE, SUM, Factor, Shape, Term, raised
from biosym._search.shapes.sites import Site, places, sites
from biosym._search.shapes.tangents import Tangent

_PER_HOME = 3
_MONOMIALS, _FUNCTIONS = 10, 6  # tried on each shape
_DROPS = 4
_IDLE = 3.0  # nats, that a term gains at most
_DEEPEST = 2  # brackets in brackets


class _Home(NamedTuple):
    """A term that a factor may join, after it is multiplied by `shift`. With no site, a new term."""

    site: Site | None
    place: int = 0
    shift: Product = ()


class Additions:
    def __init__(self, shape: Shape, tangent: Tangent, X: np.ndarray) -> None:
        self._shape, self._tangent = shape, tangent
        self._homes, bases = [_Home(*place) for place in places(shape)], list(tangent.effects)
        for home, effect in zip(list(self._homes), tangent.effects, strict=True):
            # A numerator's next term, such as the reverse reaction, may share no input with its first.
            if home.site and not home.site.depth:
                factors = shape[home.place].factors
                own = tuple(f for f in factors if f.op == INPUT and not f.free)
                if 0 < len(own) < len(factors):
                    self._homes.append(home._replace(shift=_inverse(own)))
                    bare = effect / math.prod(X[:, f.column] ** f.power for f in own)
                    bases.append(np.where(np.isfinite(bare), bare, 0.0))
        if all(term.factors for term in shape):
            self._homes.append(_Home(None))
            bases.append(np.ones(len(X)))
        if len(shape) > 1:
            whole = Term((Factor(SUM, without_scale(shape)),), shape[-1].value)
            self._homes.append(_Home(sites((whole,))[0]))
            bases.append(tangent.curve)
        self._bases = np.array(bases)

    def of_monomials(self, columns: Columns, exponentials: bool) -> Iterator[Shape]:
        """Each way to change a term that is `term*(1 + step*g)` to first order, for the best monomials g."""
        for (site, index, shift), g, step, size in self._picks(columns, _MONOMIALS):
            if site is None:
                yield (Term(g, step), *self._shape)
                continue
            term, g = site.terms[index], _merged(g, shift)
            plain = all(f.op == INPUT for f in term.factors)
            if plain and (step > 0 or site.power > 0):
                yield site.with_term(index, term, Term(_merged(term.factors, g), term.value * step))
            if not g:
                continue
            if step > 0 and len(g) <= 2:
                yield site.with_term(index, Term(_merged(term.factors, g), term.value / size))
            if site.depth >= _DEEPEST:
                continue
            if not plain or (site.depth and step > 0 and term.factors):
                yield site.with_term(index, _times(term, g, step, 1.0))
            if step < 0:
                yield site.with_term(index, _times(term, g, -step, -1.0))
            elif len(g) == 1:
                yield site.with_term(
                    index, _times(Term(term.factors, 2 * term.value), _inverse(g), size, -1.0)
                )
            if exponentials and not shift:
                growth = Factor("exp", (Term(g, math.copysign(min(abs(step), 1 / size), step)),))
                yield normalise(site.with_term(index, Term((*term.factors, growth), term.value)))

    def of_functions(self, columns: Columns) -> Iterator[Shape]:
        """The best functions as a new term, as a factor of a term, and as a modulation of it."""
        for (site, index, shift), h, step, size in self._picks(columns, _FUNCTIONS):
            if site is None:
                yield normalise((Term(h, step), *self._shape))
            elif site.depth < _DEEPEST:
                term = site.terms[index]
                factors = term.factors + shift + h
                yield normalise(site.with_term(index, Term(factors, term.value / size)))
                if all(f.op == INPUT for f in term.factors):
                    yield normalise(site.with_term(index, term, Term(factors, term.value * step)))
                else:
                    modulation = Factor(SUM, (Term(shift + h, step), ONE))
                    yield normalise(site.with_term(index, replace(term, factors=(*term.factors, modulation))))

    def _picks(self, columns: Columns, count: int) -> Iterator[tuple[_Home, Product, float, float]]:
        """The best pairs of a home and a product, with the product's best coefficient and its size there."""
        gains, steps, sizes = self._tangent.gains(self._bases, columns)
        merits = np.where(gains > 0, gains - columns.costs, -np.inf)
        taken, curves = set[tuple[int, Product]](), set[int]()
        picks = [0] * len(self._homes)
        best = np.argpartition(-merits, min(20 * count, merits.size - 1), axis=None)[: 20 * count]
        order = best[np.argsort(-merits.ravel()[best], kind="stable")].tolist()
        for home, each in (divmod(place, merits.shape[1]) for place in order):
            if merits[home, each] == -np.inf or len(curves) == count:
                return
            if (
                picks[home] < max(_PER_HOME, count // len(picks))
                and (home, columns.factors[each]) not in taken
            ):
                picks[home] += 1
                taken.add((home, columns.factors[each]))
                curves.add(int(1e3 * gains[home, each]))  # several terms of a sum lead to the same new one
                yield (
                    self._homes[home],
                    columns.product(each),
                    float(steps[home, each]),
                    float(sizes[home, each]),
                )


def _merged(factors: Product, monomial: Product) -> Product:
    """Their product, with each input's powers added up."""
    if not monomial:
        return factors
    powers = {f.column: f.power for f in monomial}
    kept = []
    for f in factors:
        if f.column in powers and not f.free:
            powers[f.column] += f.power
        else:
            kept.append(f)
    return (*(Factor(INPUT, (), power, False, column) for column, power in powers.items() if power), *kept)


def _inverse(factors: Product) -> Product:
    return tuple(Factor(INPUT, (), -f.power, False, f.column) for f in factors)


def _times(term: Term, g: Product, value: float, power: float) -> Term:
    """The term times `(1 + value*g)**power`. Inputs that cancel against the term's go into the bracket."""
    own = {f.column: f.power for f in term.factors if f.op == INPUT and not f.free}
    moved = tuple(f for f in g if own.get(f.column, 0.0) * f.power * power < 0)
    inner = (Term(tuple(f for f in g if f not in moved), value), Term(_inverse(moved), 1.0, False))
    outside = moved if power > 0 else _inverse(moved)
    return Term((*_merged(term.factors, outside), Factor(SUM, inner, power)), term.value, term.free)


def removals(shape: Shape, tangent: Tangent) -> Iterator[Shape]:
    """The shape without each of its least useful terms, and without several of them at once."""
    terms, fitted, idle = places(shape), 0, []
    for i in np.argsort(tangent.worth, kind="stable").tolist():
        site, index = terms[i]
        if len(site.terms) > 1:
            fitted += site.terms[index].free
            if fitted <= _DROPS:
                yield site.with_term(index)
            if 0 < tangent.worth[i] < _IDLE:
                idle.append(site.terms[index])
    if len(idle) > 2:
        yield _without(shape, idle[: (len(idle) + 1) // 2])


def _without(terms: Shape, dropped: list[Term]) -> Shape:
    return tuple(
        replace(term, factors=tuple(replace(f, inner=_without(f.inner, dropped)) for f in term.factors))
        for term in [each for each in terms if each not in dropped] or terms
    )


def other_powers(shape: Shape, library: Library, roots: bool) -> Iterator[Shape]:
    """A short bracket to a higher power, a square as a Hill coefficient, and the `roots` of brackets."""
    for site in sites(shape):
        for index, place, factor in site.factors():
            if factor.free:
                continue
            if factor.op == SUM and len(factor.inner) <= 3 and abs(factor.power) < 4:
                higher = replace(factor, power=factor.power + math.copysign(1, factor.power))
                yield site.with_factor(index, place, higher)
            if factor.op == SUM and roots:
                yield site.with_factor(index, place, replace(factor, power=factor.power / 2))
            if factor.op == INPUT and abs(factor.power) > 1 and not library.signed[factor.column]:
                freed = library.input(factor.column, factor.power, free=True)
                value = site.terms[index].value * raised(freed.scale, factor.power)
                yield site.with_factor(index, place, freed, value=value)
