"""What each part of a shape costs, in nats: the prior over structures.

The figures say how surprising a part is in a textbook law. They are rounded from weights fitted so that
the true form outscores its closest impostors (docs/how-it-works.md). Waves imitate anything over a short
range, so they cost most. What the operator set cannot express costs infinity.
"""

import math
from collections.abc import Collection, Mapping

from biosym._search.shapes.shape import DECADE, INPUT, ROUND, SPECIAL, SUM, Factor, Term, degrees
from biosym.operators import TABLE

_FUNCTIONS = {"exp": 0.6, "expm1": 1.4, "log": 2.2, "tanh": 3.0, "sin": 3.0, "cos": 3.0}
_OF_THEIR_OWN = {"sigmoid": 0.6, "log1p": 1.5, "expm1": 0.8, "relu": 1.5}
_OTHER_FUNCTION = 3.0
_USERS_FUNCTION = 0.6  # it was registered and listed because it is expected
_ANY_FUNCTION = 0.2  # before the choice of which; the plain set's costs add up to this
_POWER_OPERATORS = ("neg", "inv", "squared", "cubed", "sqrt")
_POWERS = {1: 0.0, 2: 2.0, 0.5: 3.0, 3: 3.4, 4: 3.8, 5: 5.0, 6: 5.0, 1.5: 5.5}
_OTHER_POWER = 7.5
_FITTED_POWER = 0.8
_DIVISION = 0.5
_NESTING = 0.7
_TERM = 1.1
_BRACKET = -0.8  # its first plus sign is no surprise
_TIE = 1.4  # for each member


class Costs:
    """`round_units` allows a constant that depends on an input's unit to be fixed at a round value.

    `surprises` makes the costs follow another prior, as `Task` describes.
    """

    def __init__(
        self,
        operators: Collection[str],
        inputs: int,
        round_units: bool = False,
        surprises: Mapping[str, float] | None = None,
    ) -> None:
        self._operators = operators
        self._round_units = round_units
        self._shift = shift = dict(surprises or {})
        adds = "+" in operators or "-" in operators
        self._input = 1.6 + 0.5 * math.log(max(inputs, 1))
        self._division = _DIVISION + shift.get("/", 0.0)
        self._fitted_power = _FITTED_POWER + shift.get("**", 0.0) if "**" in operators else math.inf
        self.product = shift.get("*", 0.0) if "*" in operators else math.inf
        self.term = _TERM + min(shift.get("+", 0.0), shift.get("-", 0.0)) if adds else math.inf
        self.tie = _TIE
        unary = (name for name in operators if TABLE[name].arity == 1 and name not in _POWER_OPERATORS)
        self.functions = {
            name: _ANY_FUNCTION + shift[name]
            if name in shift
            else _USERS_FUNCTION
            if TABLE[name].formula
            else _OF_THEIR_OWN.get(name, _FUNCTIONS.get(name, _OTHER_FUNCTION))
            for name in unary
        }
        if "exp" in operators and adds:
            self.functions.setdefault(
                "expm1", _FUNCTIONS["expm1"] + (self.functions["exp"] - _FUNCTIONS["exp"])
            )

    def factor(self, factor: Factor, depth: int) -> float:
        """The factor's own cost, without that of its inner sum."""
        if factor.op == INPUT:
            return self._input + self._power(factor)
        if factor.op == SUM:
            own = _BRACKET - (_DIVISION if factor.power < 0 and not factor.free else 0.0) / 2
        else:
            own = self.functions.get(factor.op, math.inf) + (0.5 if factor.power < 0 else 0.0)
            own += self._nesting(factor) if self._shift else 0.0
        return own + _NESTING * depth + self._power(factor)

    def _nesting(self, factor: Factor) -> float:
        """The surprise of a sum, or of a lone function or its coefficient, directly inside this function."""
        first, *others = factor.inner
        lone = [each.op for each in first.factors if each.power == 1 and len(first.factors) == 1]
        scaled = ["*", "/", "neg"] if lone and (first.free or first.value != 1) else []
        children = ["+", "-"] if others else lone + scaled
        parent = factor.op if factor.op in self._operators else "exp"  # expm1 is then written with exp
        inside = (f"{parent}({child})" for child in children if child in self._operators)
        return min((self._shift.get(key, 0.0) for key in inside), default=0.0)

    def _power(self, factor: Factor) -> float:
        size, has = abs(factor.power), self._operators.__contains__
        if factor.free:
            return self._fitted_power + (self.tie if factor.tie else 0.0)
        if not has("**"):
            rooted = size.is_integer() or (has("sqrt") and (2 * size).is_integer())
            repeated = size <= 1 or has("*") or (size == 2 and has("squared")) or (size == 3 and has("cubed"))
            if not (rooted and repeated and (factor.power > 0 or has("/") or has("inv"))):
                return math.inf
        root = self._shift.get("sqrt", 0.0) if size == 0.5 else 0.0
        return _POWERS.get(size, _OTHER_POWER) + root + (self._division if factor.power < 0 else 0.0)

    def fixed(self, term: Term, op: str, gauge: Term | None, depth: int) -> float:
        """The cost of holding a coefficient at a round value, inside `op`.

        `gauge` is an earlier fixed term of the same bracket. The first needs no coefficient at all.
        """
        if abs(term.value) == DECADE:
            # Titration curves hold it in a bracket. Elsewhere it would only be a rate near 2.3 by chance.
            plain = depth > 1 and [(f.op, f.power) for f in term.factors] == [(INPUT, 1)]
            return 1.8 if op == "exp" and plain and "**" in self._operators else math.inf
        if abs(term.value) in SPECIAL:
            return 3.7 if op in ("sin", "cos") and self._round_units else math.inf
        scale_free, roundness = op in (SUM, "log", "relu"), ROUND.get(abs(term.value), math.inf)
        if scale_free and gauge is None and not roundness:
            return 0.0
        powers = degrees(term)
        if scale_free and gauge is not None:
            for column, power in degrees(gauge).items():
                powers[column] = powers.get(column, 0.0) - power
        uneven = [power for power in powers.values() if power]
        if self._round_units:
            return 1.5 * roundness + (0.7 if sum(uneven) == 0 or op in ("sin", "cos") else 1.5)
        if roundness:
            return math.inf
        if op in ("sin", "cos"):
            return 2.0
        # Laws take differences of like quantities far more often than they add them unweighted.
        opposed = gauge is not None and term.value * gauge.value < 0
        if sum(uneven) == 0:
            return 0.8 if opposed else 4.0
        return 4.5 if len(uneven) > 1 else math.inf
