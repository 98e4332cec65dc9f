"""A candidate system: which rates flow into which equation, and which of their constants are one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from biosym._expressions import Expr, evaluate, number, symbol
from biosym._expressions.numbers import tidy, with_minus
from biosym._kernels.tokens import CONSTANT, FIXED_TERM, TOKEN, token
from biosym._model.dynamics.programs import Equations, term_code
from biosym._search.systems.expanding import expand, times
from biosym._search.systems.rates import Rate, Rates

ROUND = -1  # the slot of a constant that is not fitted
_TERM = 0.7
_REUSED = 0.4  # a rate that another equation has already paid for
_FOREIGN = 0.8  # a meeting of variables that changes a third
_DRAINING = 1.5  # a loss that goes on when a positive state has run out
_NO_CHANGE = 2.0  # the preference for no equation at all


class Flow(NamedTuple):
    equation: int
    rate: Rate
    coefficient: float
    inner: tuple[float, ...] = ()


class Link(NamedTuple):
    """A constant is `factor` times the parameter in `slot`, or just `factor` if the slot is ROUND."""

    slot: int
    factor: float = 1.0


Form = tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class Sketch:
    """`constants` are each term's coefficient, then each distinct rate's inner values; `links` has one for each.

    `surcharge` is the cost in nats of the links that tie or round a constant.
    """

    terms: tuple[tuple[int, Rate], ...]
    constants: np.ndarray
    links: tuple[Link, ...]
    surcharge: float = 0.0

    @classmethod
    def of(cls, flows: Iterable[Flow]) -> Sketch:
        """With every constant free. A rate that flows into several equations keeps its last inner values."""
        merged: dict[tuple[int, Rate], float] = {}
        inner = {}
        for equation, rate, coefficient, settings in flows:
            merged[equation, rate] = merged.get((equation, rate), 0.0) + coefficient
            inner[rate] = settings
        terms = tuple(sorted(merged, key=lambda term: (term[0], term[1].index)))
        constants = [merged[term] for term in terms]
        constants += [value for rate in dict.fromkeys(rate for _, rate in terms) for value in inner[rate]]
        return cls(terms, np.array(constants), tuple(map(Link, range(len(constants)))))

    @classmethod
    def read(cls, exprs: Mapping[int, Expr], values: Mapping[str, float], rates: Rates) -> Sketch | None:
        """From right-hand sides in the rates' variables, by equation. None if a term is no usable rate."""
        flows = []
        for equation, expr in exprs.items():
            for coefficient, part in expand(expr, rates.variables):
                if not (adopted := rates.adopt(part, values)):
                    return None
                rate, inner, multiple = adopted
                flows.append(Flow(equation, rate, multiple * float(evaluate(coefficient, values)), inner))
        return cls.of(flows) if all(np.isfinite(flow.coefficient) for flow in flows) else None

    @cached_property
    def form(self) -> Form:
        return tuple((equation, rate.index) for equation, rate in self.terms)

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
            Flow(equation, rate, constants[i], tuple(constants[j] for j in self.places[rate]))
            for i, (equation, rate) in enumerate(self.terms)
        ]

    @cached_property
    def _owners(self) -> list[int]:
        """For each parameter, the first constant that it sets."""
        slots = [link.slot for link in self.links]
        return [slots.index(slot) for slot in range(max(slots, default=ROUND) + 1)]

    @property
    def values(self) -> np.ndarray:
        return np.array([self.constants[i] / self.links[i].factor for i in self._owners])

    def at(self, values: np.ndarray) -> Sketch:
        padded = [*values.tolist(), 1.0]
        return replace(self, constants=np.array([factor * padded[slot] for slot, factor in self.links]))

    def cost(self, positive: Sequence[bool]) -> float:
        """The structure's cost in nats. A rate is paid for once, in the equation where it is most at home."""
        total = self.surcharge if self.terms else -_NO_CHANGE
        for rate in self.places:
            flows = [flow for flow in self.flows if flow.rate is rate]
            costs = [term_cost(flow.equation, rate) for flow in flows]
            # Mass action is cheap enough to recur by chance, unless it leaves one state and enters another.
            transfers = rate.uses and len({flow.coefficient > 0 for flow in flows}) > 1
            total += (
                min(costs) + _REUSED * (len(flows) - 1) if transfers or not rate.mass_action else sum(costs)
            )
            for equation, _, coefficient, _ in flows:
                total += _DRAINING * (coefficient < 0 and positive[equation] and equation not in rate.factors)
        return total

    def equations(self, variables: int) -> Equations:
        code = bytearray(token(CONSTANT, 0.0) + token(FIXED_TERM, 1.0)) if not self.terms else bytearray()
        for i, (equation, rate) in enumerate(self.terms):
            links = (self.links[i], *(self.links[j] for j in self.places[rate]))
            code += _code(equation, rate, links, variables)
        own = np.zeros((4, len(self.terms)))
        own[0], own[1], own[2] = -np.inf, np.inf, np.abs(self.constants[: len(self.terms)]) + 1e-100
        limits = np.hstack([own, *(rate.limits for rate in self.places)])
        return Equations(np.frombuffer(code, TOKEN), np.ascontiguousarray(limits[:, self._owners]))

    def expressions(self, variables: Sequence[str], states: int) -> tuple[list[Expr], dict[str, float]]:
        """The right-hand sides as a person would write them, and their parameters, which come out positive."""
        signs = [-1.0 if self.constants[i] * self.links[i].factor < 0 else 1.0 for i in self._owners]
        signs = [sign if i < len(self.terms) else 1.0 for sign, i in zip(signs, self._owners, strict=True)]
        renamed = {f"v{i}": symbol(name) for i, name in enumerate(variables)}
        sums: list[list[tuple[bool, Expr]]] = [[] for _ in range(states)]
        for i, (equation, rate) in enumerate(self.terms):
            slot, factor = self.links[i]
            inner = {
                name: _constant(self.links[j]) for name, j in zip(rate.inner, self.places[rate], strict=True)
            }
            term = times(_constant(Link(slot, abs(factor))), rate.expr.substitute(renamed | inner))
            sums[equation].append((factor * [*signs, 1.0][slot] < 0, tidy(term)))
        values = {f"#{slot}": float(value) for slot, value in enumerate(self.values * signs)}
        return [_total(terms) for terms in sums], values


def term_cost(equation: int, rate: Rate) -> float:
    foreign = equation not in rate.uses and len(rate.uses) > 1
    return _TERM + rate.cost + _FOREIGN * foreign


def _constant(link: Link) -> Expr:
    if link.slot == ROUND:
        return number(link.factor)
    return symbol(f"#{link.slot}") if link.factor == 1 else link.factor * symbol(f"#{link.slot}")


@lru_cache(maxsize=4096)
def _code(equation: int, rate: Rate, links: tuple[Link, ...], variables: int) -> bytes:
    inner = {name: _constant(link) for name, link in zip(rate.inner, links[1:], strict=True)}
    slots = range(1 + max(slot for slot, _ in links))
    columns = [f"v{i}" for i in range(variables)] + [f"#{i}" for i in slots]
    return term_code(_constant(links[0]) * rate.expr.substitute(inner), columns, equation)


def _total(terms: list[tuple[bool, Expr]]) -> Expr:
    """Gains first, then losses."""
    if not terms:
        return number(0)
    (negative, total), *rest = sorted(terms, key=lambda term: term[0])
    total = with_minus(total) if negative else total
    for negative, term in rest:
        total = total - term if negative else total + term
    return total
