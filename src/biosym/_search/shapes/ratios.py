"""Moves between ratios of polynomials, and sums of them, chosen by what they would gain to first order."""

import math
from collections.abc import Iterator

import numpy as np

from biosym._search.shapes.growing import without_scale
from biosym._search.shapes.library import Library, Product
from biosym._search.shapes.shape import INPUT, ONE, SUM, Factor, Shape, Term, raised
from biosym._search.shapes.sites import Site, places
from biosym._search.shapes.tangents import Monomials, Tangent

_PER_TERM = 3  # monomials
_ADDITIONS = 12
_DROPS = 4
_IDLE = 3.0  # nats
_DEEPEST = 2  # brackets in brackets


def additions(shape: Shape, tangent: Tangent, library: Monomials, X: np.ndarray) -> Iterator[Shape]:
    """The shape with each of the most promising monomials put in, in each way that its sign allows."""
    terms = places(shape)
    homes: list[tuple[Site, int, Product]] = [(site, index, ()) for site, index in terms]
    bases = list(tangent.effects)
    for (site, index), effect in zip(terms, tangent.effects, strict=True):
        # A numerator's next term, such as the reverse reaction, may share no input with its first.
        own = tuple(f for f in site.terms[index].factors if f.op == INPUT and not f.free)
        if not site.depth and 0 < len(own) < len(site.terms[index].factors):
            homes.append((site, index, _inverse(own)))
            bases.append(
                np.nan_to_num(effect / math.prod(X[:, f.column] ** f.power for f in own), posinf=0, neginf=0)
            )
    bases += [np.ones(len(X)), tangent.curve][: 1 + (len(shape) > 1)]
    gains, steps, sizes = tangent.gains(np.array(bases), library)
    merits = np.nan_to_num(gains - library.costs, nan=-np.inf)
    best = np.argsort(-merits, axis=1, kind="stable")[:, :_PER_TERM]
    rows = np.repeat(np.arange(len(best)), best.shape[1])
    order = np.argsort(-merits[rows, best.ravel()], kind="stable")
    picks = zip(rows[order].tolist(), best.ravel()[order].tolist(), strict=True)
    count, known = 0, set()
    for base, each in picks:
        g, step = library.factors[each], float(steps[base, each])
        if not step or merits[base, each] == -np.inf:
            continue
        if base == len(homes):
            yield (Term(g, step), *shape)
        elif base > len(homes):
            whole = Term((Factor(SUM, without_scale(shape)),), shape[-1].value)
            if g:
                yield (_times(whole, g, abs(step), math.copysign(1.0, step)),)
                if step > 0:
                    yield (_times(whole, _inverse(g), float(sizes[base, each]), -1.0),)
        else:
            site, index, shift = homes[base]
            yield from _with_monomial(site, index, _merged(g, shift), step, float(sizes[base, each]))
        mark = int(1e3 * gains[base, each])
        count += mark not in known
        known.add(mark)
        if count == _ADDITIONS:
            return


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
    return tuple(Factor(INPUT, (), -f.power, column=f.column) for f in factors)


def _with_monomial(site: Site, index: int, g: Product, step: float, typical: float) -> Iterator[Shape]:
    """The changes to a term that are all `term*(1 + step*g)` to first order."""
    term = site.terms[index]
    plain = all(f.op == INPUT for f in term.factors)
    if plain and (step > 0 or not site.depth or site.power > 0):
        yield site.with_term(index, term, Term(_merged(term.factors, g), term.value * step))
    if not g:
        return
    if site.depth < _DEEPEST:
        if not plain or (site.depth and step > 0 and term.factors):
            yield site.with_term(index, _times(term, g, step, 1.0))
        if step < 0:
            yield site.with_term(index, _times(term, g, -step, -1.0))
    if len(g) <= 2:
        if step > 0:
            yield site.with_term(index, Term(_merged(term.factors, g), term.value / typical))
        if step > 0 and site.depth < _DEEPEST and len(g) == 1:
            yield site.with_term(
                index, _times(Term(term.factors, 2 * term.value, term.free), _inverse(g), typical, -1.0)
            )


def _times(term: Term, g: Product, value: float, power: float) -> Term:
    """The term times `(1 + value*g)**power`. Inputs that cancel against the term's go into the bracket."""
    own = {f.column: f.power for f in term.factors if f.op == INPUT and not f.free}
    moved = tuple(f for f in g if own.get(f.column, 0.0) * f.power * power < 0)
    inner = (Term(tuple(f for f in g if f not in moved), value), ONE._replace(factors=_inverse(moved)))
    outside = moved if power > 0 else _inverse(moved)
    return Term((*_merged(term.factors, outside), Factor(SUM, inner, power)), term.value, term.free)


def _without(terms: Shape, dropped: list[Term]) -> Shape:
    return tuple(
        term._replace(factors=tuple(f._replace(inner=_without(f.inner, dropped)) for f in term.factors))
        for term in [each for each in terms if each not in dropped] or terms
    )


def changes(shape: Shape, tangent: Tangent, library: Library) -> Iterator[Shape]:
    """The shape without its least useful terms, and with other powers."""
    terms = places(shape)
    droppable = [i for i in np.argsort(tangent.worth, kind="stable").tolist() if len(terms[i][0].terms) > 1]
    fitted = 0
    for i in droppable:
        site, index = terms[i]
        fitted += site.terms[index].free
        if fitted > _DROPS:
            break
        yield site.with_term(index)
    idle = [terms[i][0].terms[terms[i][1]] for i in droppable if 0 < tangent.worth[i] < _IDLE]
    if len(idle) > 2:
        yield _without(shape, idle[: (len(idle) + 1) // 2])
    for site, index in terms:
        term = site.terms[index]
        for place, factor in enumerate(term.factors):
            if factor.free:
                continue
            if factor.op == SUM and len(factor.inner) <= 3 and abs(factor.power) < 4:
                higher = factor._replace(power=factor.power + math.copysign(1, factor.power))
                yield site.with_factor(index, place, higher)
            if factor.op == INPUT and (abs(factor.power) > 1) and not library.signed[factor.column]:
                scale = library.scales[factor.column]
                freed = factor._replace(free=True, scale=scale)
                yield site.with_factor(index, place, freed, value=term.value * raised(scale, factor.power))
