"""What each part of a shape costs, in nats: the prior over structures.

prior.json says how surprising each part is in a textbook law. benchmarks/priors.py fits it to the training
laws, from the guesses that it also holds. What the operator set cannot express costs infinity.
"""

import json
import math
from collections.abc import Collection, Mapping
from importlib.resources import files

from biosym._search.shapes.shape import DECADE, INPUT, ROUND, SPECIAL, SUM, Factor, Term, degrees
from biosym.operators import TABLE

_PARTS = json.loads(files(__package__).joinpath("prior.json").read_bytes())
PRIOR: Mapping[str, float] = {name: part["fitted"] for name, part in _PARTS.items()}

# The training laws use the plain operators alone, so these are stated.
_OF_THEIR_OWN = {"sigmoid": 0.6, "log1p": 1.5, "expm1": 0.8, "relu": 1.5}
_USERS_FUNCTION = 0.6  # it was registered and listed because it is expected
_ANY_FUNCTION = 0.2  # before the choice of which; the plain set's costs add up to this
_POWER_OPERATORS = ("neg", "inv", "squared", "cubed", "sqrt")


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
        prior: Mapping[str, float] = PRIOR,
    ) -> None:
        self._prior = prior
        self._operators = operators
        self._round_units = round_units
        self._shift = shift = dict(surprises or {})
        adds = "+" in operators or "-" in operators
        self._input = prior["input"] + prior["choice of input"] * math.log(max(inputs, 1))
        self._division = prior["division"] + shift.get("/", 0.0)
        self._fitted_power = prior["fitted power"] + shift.get("**", 0.0) if "**" in operators else math.inf
        self._product = shift.get("*", 0.0) if "*" in operators else math.inf
        self.term = prior["term"] + min(shift.get("+", 0.0), shift.get("-", 0.0)) if adds else math.inf
        self.tie = prior["tie"]
        unary = (name for name in operators if TABLE[name].arity == 1 and name not in _POWER_OPERATORS)
        self.functions = {name: self._function(name) for name in unary}
        if "exp" in operators and adds:
            self.functions.setdefault("expm1", prior["expm1"] + self.functions["exp"] - prior["exp"])

    def _function(self, name: str) -> float:
        if name in self._shift:
            return _ANY_FUNCTION + self._shift[name]
        if TABLE[name].formula:
            return _USERS_FUNCTION
        return _OF_THEIR_OWN.get(name, self._prior.get(name, self._prior["other function"]))

    def factor(self, factor: Factor, depth: int) -> float:
        """The factor's own cost, without that of its inner sum."""
        prior = self._prior
        if factor.op == INPUT:
            return self._input + self._power(factor)
        if factor.op == SUM:
            own = prior["bracket"] + (
                prior["dividing bracket"] if factor.power < 0 and not factor.free else 0.0
            )
        else:
            own = self.functions.get(factor.op, math.inf) + (
                prior["dividing function"] if factor.power < 0 else 0.0
            )
            own += self._nesting(factor) if self._shift else 0.0
        return own + prior["nesting"] * depth + self._power(factor)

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
        return self._exponent(size) + root + (self._division if factor.power < 0 else 0.0)

    def _exponent(self, size: float) -> float:
        return 0.0 if size == 1 else self._prior.get(f"power {size:g}", self._prior["other power"])

    def joining(self, factor: Factor, earlier: tuple[Factor, ...]) -> float:
        """The cost of multiplying by a factor. A power is less of a surprise on a second input, as in sqrt(u/v)."""
        size = abs(factor.power)
        if size == 1 or factor.op != INPUT or factor.free:
            return self._product
        if any(each.op == INPUT and abs(each.power) == size and not each.free for each in earlier):
            return self._product + self._prior["repeated power"] - self._exponent(size)
        return self._product

    def fixed(self, term: Term, op: str, gauge: Term | None, depth: int) -> float:
        """The cost of holding a coefficient at a round value, inside `op`.

        `gauge` is an earlier fixed term of the same bracket. The first needs no coefficient at all.
        """
        prior = self._prior
        if abs(term.value) == DECADE:
            # Titration curves hold it in a bracket. Elsewhere it would only be a rate near 2.3 by chance.
            plain = depth > 1 and [(f.op, f.power) for f in term.factors] == [(INPUT, 1)]
            return prior["decade"] if op == "exp" and plain and "**" in self._operators else math.inf
        if abs(term.value) in SPECIAL:
            return prior["turn"] if op in ("sin", "cos") and self._round_units else math.inf
        scale_free, roundness = op in (SUM, "log", "relu"), ROUND.get(abs(term.value), math.inf)
        if scale_free and gauge is None and not roundness:
            return 0.0
        powers = degrees(term)
        if scale_free and gauge is not None:
            for column, power in degrees(gauge).items():
                powers[column] = powers.get(column, 0.0) - power
        uneven = [power for power in powers.values() if power]
        if self._round_units:
            pure = sum(uneven) == 0 or op in ("sin", "cos")
            return prior["roundness"] * roundness + prior["round number" if pure else "round in units"]
        if roundness:
            return math.inf
        if op in ("sin", "cos"):
            return prior["one in a wave"]
        # Laws take differences of like quantities far more often than they add them unweighted.
        opposed = gauge is not None and term.value * gauge.value < 0
        if sum(uneven) == 0:
            return prior["plain difference" if opposed else "plain sum"]
        return prior["one in units"] if len(uneven) > 1 else math.inf
