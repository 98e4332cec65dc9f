"""The places in a shape that a move can change."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from biosym._search.shapes.shape import Factor, Shape, Term

OUTERMOST = ""


class Site(NamedTuple):
    """A sum inside `op`. `rebuild` gives the whole shape with another sum in its place."""

    terms: Shape
    op: str
    depth: int
    rebuild: Callable[[Shape], Shape]
    power: float = 1.0

    def with_term(self, index: int, *terms: Term) -> Shape:
        return self.rebuild(self.terms[:index] + terms + self.terms[index + 1 :])

    def with_factor(self, index: int, place: int, *factors: Factor, value: float | None = None) -> Shape:
        """Replaces one factor of one term, and that term's value if it is free."""
        term = self.terms[index]
        factors = term.factors[:place] + factors + term.factors[place + 1 :]
        value = value if value is not None and term.free else term.value
        return self.with_term(index, Term(factors, value, term.free, term.tie))

    def factors(self) -> Iterator[tuple[int, int, Factor]]:
        for index, term in enumerate(self.terms):
            for place, factor in enumerate(term.factors):
                yield index, place, factor


def sites(shape: Shape) -> list[Site]:
    """Every sum in the shape, the outermost first."""
    found = [Site(shape, OUTERMOST, 0, lambda terms: terms)]
    for site in found:
        found += [_inside(site, *where) for where in site.factors() if where[2].inner]
    return found


def places(shape: Shape) -> list[tuple[Site, int]]:
    """Each term's sum and its index there, in the order of their coefficients in the shape's program."""
    found = []

    def visit(site: Site) -> None:
        for index, term in enumerate(site.terms):
            for place, factor in enumerate(term.factors):
                if factor.inner:
                    visit(_inside(site, index, place, factor))
            found.append((site, index))

    visit(Site(shape, OUTERMOST, 0, lambda terms: terms))
    return found


def _inside(site: Site, index: int, place: int, factor: Factor) -> Site:
    def rebuild(terms: Shape) -> Shape:
        return site.with_factor(index, place, replace(factor, inner=terms))

    return Site(factor.inner, factor.op, site.depth + 1, rebuild, factor.power)
