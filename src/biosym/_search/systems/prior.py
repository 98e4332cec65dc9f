"""What a rate costs in a hole, in nats: the prior over mechanisms, and what they may not do."""

import math
from collections.abc import Sequence

import numpy as np

from biosym._expressions import Expr, symbol
from biosym._model.constraints.proof import unproved
from biosym._model.constraints.region import Region
from biosym._model.observations import Data
from biosym._model.settings import Knowledge
from biosym._search.systems.frame import Frame
from biosym._search.systems.rates import Rate, Rates
from biosym._search.systems.sketch import Sketch

REUSED = 0.4  # a rate that another equation has already paid for
FORBIDDEN = 1e6
_TERM = 0.7
_FOREIGN = 1.2  # a meeting of molecules that changes none of them
_NO_CHANGE = 2.0  # the preference for no equation at all
_KINETIC = 1.4  # among amounts, the rarer kinds of rate are rarer still
# A loss that goes on when its state has run out. If some state goes negative, the others may be no amounts either.
_DRAINING, _DRAINING_A_READING, _DRAINING_AMONG_SIGNED = 12.0, 0.05, 1.5


class Prior:
    """`positive` says which states are never clearly below zero."""

    def __init__(self, frame: Frame, rates: Rates, positive: np.ndarray) -> None:
        self.frame, self.amounts, courses = frame, bool(positive.all()), frame.courses
        self._draining = _DRAINING_AMONG_SIGNED
        if self.amounts:
            self._draining = _DRAINING + _DRAINING_A_READING * int(courses.counted.sum())
        places = {expr: place for place, expr in enumerate(frame.arguments)}
        self._at_home, self.needs = list[frozenset[int]](), list[tuple[frozenset[int], ...]]()
        for hole, pulls, last in zip(frame.holes, frame.pulls(False), frame.pulls(True), strict=True):
            own = {i: places.get(symbol(name)) for i, name in enumerate(courses.states)}
            within = {state: place for state, place in own.items() if place in hole.arguments}
            changed = frozenset(place for state, place in within.items() if pulls[state])
            self._at_home.append(
                frozenset(hole.arguments) if frame.columns is None else changed | hole.factors
            )
            drained = ([i for i in within if positive[i] and sign * last[i] < 0] for sign in (1, -1))
            self.needs.append(tuple(frozenset(map(within.__getitem__, each)) for each in drained))
        self._regions = {
            place: self._region(place, rates) for place, h in enumerate(frame.holes) if h.constraints
        }
        self._costs: dict[tuple[int, Rate], tuple[float, float]] = {}

    def term(self, hole: int, rate: Rate) -> tuple[float, float]:
        """With a positive coefficient, and with a negative one."""
        if (hole, rate) not in self._costs:
            cost = self.plain(hole, rate)
            gain, loss = (cost + self._draining * self.drains(hole, rate, each) for each in (False, True))
            self._costs[hole, rate] = gain, loss
        return self._costs[hole, rate]

    def plain(self, hole: int, rate: Rate) -> float:
        """Whatever its sign. Infinite if the hole cannot take it."""
        own = self.frame.holes[hole]
        if not (rate.uses <= set(own.arguments) and own.factors <= rate.factors):
            return math.inf
        foreign = not rate.uses & self._at_home[hole] and (len(rate.uses) > 1 or rate.degree > 1)
        return _TERM + rate.cost * (_KINETIC if self.amounts else 1.0) + _FOREIGN * foreign

    def drains(self, hole: int, rate: Rate, negative: bool) -> bool:
        """Whether it can take from a state that is empty."""
        needs = self.needs[hole]
        return not (needs[0] | needs[1] if rate.signed else needs[negative]) <= rate.factors

    def is_physical(self, sketch: Sketch) -> bool:
        return not any(self.drains(flow.hole, flow.rate, flow.coefficient < 0) for flow in sketch.flows)

    def cost(self, sketch: Sketch) -> float:
        """A rate is paid for once, in the hole where it is most at home."""
        total = sketch.surcharge if sketch.terms else -_NO_CHANGE
        for rate in sketch.places:
            flows = [flow for flow in sketch.flows if flow.rate is rate]
            costs = [min(self.plain(flow.hole, rate), FORBIDDEN) for flow in flows]
            # Mass action is cheap enough to recur by chance, unless it leaves one state and enters another.
            transfers = rate.uses and len({flow.coefficient > 0 for flow in flows}) > 1
            once = (transfers or not rate.mass_action) and not self.frame.is_given
            total += min(costs) + REUSED * (len(flows) - 1) if once else sum(costs)
            total += self._draining * sum(self.drains(f.hole, rate, f.coefficient < 0) for f in flows)
        return total + FORBIDDEN * (self.frame.is_given and not self.allows(sketch, False))

    def allows(self, sketch: Sketch, proved: bool) -> bool:
        """Whether each named hole has a rate, and keeps to its constraints: on a grid, or `proved` everywhere."""
        for place, hole in enumerate(self.frame.holes):
            terms: Sequence[Expr] = [
                flow.coefficient
                * flow.rate.expr.substitute(dict(zip(flow.rate.inner, flow.inner, strict=True)))
                for flow in sketch.flows
                if flow.hole == place
            ]
            if hole.name and not terms:
                return False
            if region := self._regions.get(place):
                body = sum(terms[1:], terms[0])
                if unproved(body, {}, region) if proved else region.broken(body, {}):
                    return False
        return True

    def _region(self, place: int, rates: Rates) -> Region:
        hole = self.frame.holes[place]
        names, X = tuple(rates.variables[i] for i in hole.arguments), rates.values[:, hole.arguments]
        # A breach counts against the size of a rate, which is about that of a state over the length of a run.
        size = np.full(len(X), min(self.frame.courses.scales.min() / self.frame.courses.span, 1e-3))
        data = Data(X, size, names, names, hole.name, np.arange(len(X)), np.zeros(len(X), np.int8))
        # Vanishing is left to the choice of terms.
        shapes = {i: tuple(k for k in kinds if k != "zero_at_zero") for i, kinds in hole.constraints.items()}
        return Region(Knowledge({rates.variables[i]: kinds for i, kinds in shapes.items()}), data)
