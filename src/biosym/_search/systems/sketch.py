"""A candidate system: which rates flow into which hole, and which of their constants are one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from biosym._expressions import Expr, evaluate, number, symbol
from biosym._expressions.expanding import expand, times
from biosym._expressions.numbers import tidy
from biosym._kernels.tokens import CONSTANT, FIXED_TERM, TOKEN, token
from biosym._model.dynamics.programs import term_code
from biosym._search.systems.rates import Rate, Rates

ROUND = -1  # the slot of a constant that is not fitted


class Flow(NamedTuple):
    hole: int
    rate: Rate
    coefficient: float
    inner: tuple[float, ...] = ()


class Summand(NamedTuple):
    hole: int
    negative: bool
    expr: Expr


class Link(NamedTuple):
    """A constant is `factor` times the parameter in `slot`, or just `factor` if the slot is ROUND."""

    slot: int
    factor: float = 1.0


Form = tuple[tuple[int, int], ...]
Column = tuple[tuple[int, float], ...]  # the states that a hole changes, and by how much


@dataclass(frozen=True, eq=False)
class Sketch:
    """`constants` are each term's coefficient, then each distinct rate's inner values; `links` has one for each.

    `surcharge` is the cost in nats of the links that tie or round a constant. `known` are the values of the
    frame's own parameters.
    """

    terms: tuple[tuple[int, Rate], ...]
    constants: np.ndarray
    links: tuple[Link, ...]
    surcharge: float = 0.0
    known: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, flows: Iterable[Flow], known: Sequence[float] | np.ndarray = ()) -> Sketch:
        """With every constant free. A rate that flows into several holes keeps its last inner values."""
        merged: dict[tuple[int, Rate], float] = {}
        inner = {}
        for hole, rate, coefficient, settings in flows:
            merged[hole, rate] = merged.get((hole, rate), 0.0) + coefficient
            inner[rate] = settings
        terms = tuple(sorted(merged, key=lambda term: (term[0], term[1].index)))
        constants = [merged[term] for term in terms]
        constants += [value for rate in dict.fromkeys(rate for _, rate in terms) for value in inner[rate]]
        return cls(terms, np.array(constants), tuple(map(Link, range(len(constants)))), known=np.array(known))

    @classmethod
    def read(cls, exprs: Mapping[int, Expr], values: Mapping[str, float], rates: Rates) -> Sketch | None:
        """From formulas in the rates' variables, by hole. None if a term is no usable rate."""
        flows = []
        for hole, expr in exprs.items():
            for coefficient, part in expand(expr, rates.variables):
                if not (adopted := rates.adopt(part, values)):
                    return None
                rate, inner, multiple = adopted
                flows.append(Flow(hole, rate, multiple * float(evaluate(coefficient, values)), inner))
        return cls.of(flows) if all(np.isfinite(flow.coefficient) for flow in flows) else None

    @cached_property
    def form(self) -> Form:
        return tuple((hole, rate.index) for hole, rate in self.terms)

    @cached_property
    def places(self) -> dict[Rate, range]:
        """Where each rate's inner values stand among the constants."""
        places, first = {}, len(self.terms)
        for rate in dict.fromkeys(rate for _, rate in self.terms):
            places[rate] = range(first, first + len(rate.inner))
            first += len(rate.inner)
        return places

    @cached_property
    def flows(self) -> list[Flow]:
        constants = self.constants.tolist()
        return [
            Flow(hole, rate, constants[i], tuple(constants[j] for j in self.places[rate]))
            for i, (hole, rate) in enumerate(self.terms)
        ]

    @cached_property
    def _owners(self) -> list[int]:
        """For each parameter, the first constant that it sets."""
        slots = [link.slot for link in self.links]
        return [slots.index(slot) for slot in range(max(slots, default=ROUND) + 1)]

    @property
    def values(self) -> np.ndarray:
        """Its own parameters, and then the frame's."""
        return np.append([self.constants[i] / self.links[i].factor for i in self._owners], self.known)

    def at(self, values: np.ndarray) -> Sketch:
        padded = [*values.tolist(), 1.0]
        constants = np.array([factor * padded[slot] for slot, factor in self.links])
        return replace(self, constants=constants, known=values[len(self._owners) :])

    @property
    def limits(self) -> np.ndarray:
        """Those of its own parameters, as the integrator takes them."""
        own = np.zeros((4, len(self.terms)))
        own[0], own[1], own[2] = -np.inf, np.inf, np.abs(self.constants[: len(self.terms)]) + 1e-100
        return np.ascontiguousarray(np.hstack([own, *(rate.limits for rate in self.places)])[:, self._owners])

    def program(self, variables: int, columns: Sequence[Column]) -> np.ndarray:
        """For equations that are only sums of its terms. This is far quicker than compiling them whole."""
        code = bytearray(token(CONSTANT, 0.0) + token(FIXED_TERM, 1.0)) if not self.terms else bytearray()
        for i, (hole, rate) in enumerate(self.terms):
            links = (self.links[i], *(self.links[j] for j in self.places[rate]))
            code += _code(columns[hole], rate, links, variables)
        return np.frombuffer(code, TOKEN)

    @property
    def signs(self) -> np.ndarray:
        """For each of its own parameters: -1 if it is a negative coefficient."""
        negative = [
            i < len(self.terms) and self.constants[i] * self.links[i].factor < 0 for i in self._owners
        ]
        return np.where(negative, -1.0, 1.0)

    def named(self, known: Sequence[str]) -> dict[str, float]:
        """Its values times their `signs`, by name. The frame's have the `known` names."""
        names = [*(f"#{slot}" for slot in range(len(self._owners))), *known]
        return dict(
            zip(names, (self.values * np.append(self.signs, np.ones(len(known)))).tolist(), strict=True)
        )

    def summands(self, arguments: Sequence[Expr], signs: Sequence[float] | None = None) -> list[Summand]:
        """In the parameters #0, #1, ..., each of which stands for its value times any of the `signs`."""
        renamed, found = {f"v{i}": expr for i, expr in enumerate(arguments)}, []
        for i, (hole, rate) in enumerate(self.terms):
            slot, factor = self.links[i]
            inner = {
                name: _constant(self.links[j]) for name, j in zip(rate.inner, self.places[rate], strict=True)
            }
            term = times(_constant(Link(slot, abs(factor))), rate.expr.substitute(renamed | inner))
            sign = 1.0 if signs is None or slot == ROUND else signs[slot]
            found.append(Summand(hole, factor * sign < 0, tidy(term)))
        return found


def is_plain(flows: Iterable[Flow]) -> bool:
    return all(flow.rate.mass_action for flow in flows)


def _constant(link: Link) -> Expr:
    if link.slot == ROUND:
        return number(link.factor)
    return symbol(f"#{link.slot}") if link.factor == 1 else link.factor * symbol(f"#{link.slot}")


@lru_cache(maxsize=4096)
def _code(column: Column, rate: Rate, links: tuple[Link, ...], variables: int) -> bytes:
    inner = {name: _constant(link) for name, link in zip(rate.inner, links[1:], strict=True)}
    slots = range(1 + max(slot for slot, _ in links))
    columns = [f"v{i}" for i in range(variables)] + [f"#{i}" for i in slots]
    expr = _constant(links[0]) * rate.expr.substitute(inner)
    return b"".join(term_code(tidy(count * expr), columns, state) for state, count in column)
