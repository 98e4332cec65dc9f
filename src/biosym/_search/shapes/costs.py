"""What each part of a shape costs, in nats: the prior over structures.

The figures say how surprising a part is in a textbook law. Waves and deep nesting imitate anything
over a short range, so they cost most. What the operator set cannot express costs infinity.
"""

import math
from collections.abc import Collection, Mapping

from biosym._search.shapes.shape import INPUT, SUM, Factor, Term
from biosym.operators import TABLE

_OPERATORS = {SUM: 0.3, "exp": 0.9, "expm1": 1.0, "log": 1.8, "tanh": 2.4, "sin": 3.0, "cos": 3.0}
_OF_THEIR_OWN = {"sigmoid": 0.8, "log1p": 1.2, "expm1": 0.6, "relu": 1.5}
_OTHER_OPERATOR = 2.5
_POWERS = {1: 0.0, 2: 1.2, 0.5: 2.2, 3: 2.4, 4: 3.0, 1.5: 3.6, 5: 4.0, 6: 4.0}
_NESTING = 0.6
_TERM = 0.7
_TIE = 0.6
# The usual coefficients, and how much more than 1 each costs.
ROUND = {1.0: 0.0, 2.0: 1.0, 0.5: 1.0, 3.0: 1.8, 1 / 3: 1.8, 4.0: 1.8, 0.25: 1.8, 0.1: 2.2, 10.0: 2.2}
ROUND |= {math.pi: 2.0, 2 * math.pi: 2.0, 1 / (2 * math.pi): 2.0, math.pi**2: 2.5, 1 / (4 * math.pi): 2.5}


class Costs:
    """`round_units` allows a constant that depends on an input's unit to be fixed at a round value.

    `surprises` shifts the cost of each named operator, to follow another prior.
    """

    def __init__(
        self,
        operators: Collection[str],
        inputs: int,
        round_units: bool = False,
        surprises: Mapping[str, float] | None = None,
    ) -> None:
        self.operators = operators
        self.input = 0.3 + 0.6 * math.log(max(inputs, 1))
        self._shift = dict(surprises or {})
        self._unit_cost = 1.3 if round_units else math.inf
        self._adds = "+" in operators or "-" in operators
        self.product = self._shift.get("*", 0.0) if "*" in operators else math.inf
        self.term = _TERM + self._shift.get("+", 0.0) if self._adds else math.inf
        self.tie = _TIE
        self.functions = {name: _OPERATORS.get(name, _OTHER_OPERATOR) for name in _unary(operators)}
        if "exp" in operators and self._adds:
            self.functions["expm1"] = _OPERATORS["expm1"] + self._shift.get("exp", 0.0)
        self.functions |= {name: cost for name, cost in _OF_THEIR_OWN.items() if name in operators}
        for name in self.functions:
            self.functions[name] += self._shift.get(name, 0.0)

    def factor(self, factor: Factor, depth: int) -> float:
        """The factor's own cost, without that of its inner sum."""
        if factor.op == INPUT:
            return self.input + self._power(factor)
        own = _OPERATORS[SUM] if factor.op == SUM else self.functions.get(factor.op, math.inf)
        if factor.op != SUM and factor.power < 0:
            own += 1.0
        return own + _NESTING * depth + self._power(factor)

    def _power(self, factor: Factor) -> float:
        size, has = abs(factor.power), self.operators.__contains__
        if factor.free:
            return 0.4 + self._shift.get("**", 0.0) + self.tie * (factor.tie > 0) if has("**") else math.inf
        if not has("**"):
            whole = size.is_integer() or (has("sqrt") and (2 * size).is_integer())
            repeats = size <= 1 or has("*") or has({2: "squared", 3: "cubed"}.get(size, ""))  # type: ignore[call-overload]
            if not (whole and repeats and (factor.power > 0 or has("/") or has("inv"))):
                return math.inf
        return _POWERS.get(size, 4.5) + (0.1 + self._shift.get("/", 0.0) if factor.power < 0 else 0.0)

    def fixed(self, term: Term, op: str, gauge: Term | None) -> float:
        """The cost of holding a coefficient at a round value, inside `op`.

        `gauge` is an earlier fixed term of the same bracket. The first needs no coefficient at all.
        """
        if op in (SUM, "log", "relu") and gauge is None:
            return 0.0
        roundness = ROUND.get(abs(term.value), 3.0)
        degrees = _degrees(term)
        if gauge is not None and op in (SUM, "log", "relu"):
            for column, power in _degrees(gauge).items():
                degrees[column] = degrees.get(column, 0.0) - power
        powers = [power for power in degrees.values() if power]
        if sum(powers) == 0 or (op in ("sin", "cos") and abs(term.value) == 1):
            return 0.7 + roundness
        return roundness + (min(1.6, self._unit_cost) if len(powers) > 1 else self._unit_cost)


def _degrees(term: Term) -> dict[int, float]:
    return {factor.column: factor.power for factor in term.factors if factor.op == INPUT}


def _unary(operators: Collection[str]) -> list[str]:
    powers = ("neg", "inv", "squared", "cubed", "sqrt")
    return [name for name in operators if TABLE[name].arity == 1 and name not in powers]
