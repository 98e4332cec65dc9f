"""The units that a formula forces on its parameters: a sum's terms share one, a function's argument has none."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from biosym._expressions import Expr, evaluate
from biosym._expressions.homogeneity import ALIKE, COMPARISONS, DEGREES
from biosym._expressions.inlining import inline
from biosym._model.scales import ICE_POINT
from biosym._model.units.reading import Powers, written

_TRUTHS = (*COMPARISONS, "and_", "or_", "nor", "not_", "arg")
_LARGEST_PURE = 10  # a larger number in a formula, such as 760, is a quantity whose unit is not stated
_NUDGE = 0.0137
_ZERO = 1e-9


class _Unknown:
    """A unit still to be found, or never to be known."""


Linear = dict[str | _Unknown, float]  # a unit, as powers of named and unknown ones


def _plus(first: Linear, second: Linear, times: float = 1.0) -> Linear:
    total = {key: first.get(key, 0.0) + times * second.get(key, 0.0) for key in first | second}
    return {key: power for key, power in total.items() if abs(power) > _ZERO}


class Balance:
    """The equations between units in one formula, solved by elimination in order of their certainty.

    `known` gives the units of the inputs. One that is None is a unit of its own that has no name.
    If `pure`, no parameter or number has a unit.
    """

    def __init__(
        self,
        expr: Expr,
        values: Mapping[str, float],
        known: Mapping[str, Powers | None],
        result: Powers | None,
        pure: bool = False,
    ) -> None:
        self._values, self._pure = values, pure
        self._symbols: dict[str, Linear] = {name: {} if pure else {_Unknown(): 1.0} for name in values}
        self._symbols |= {name: self._given(name, unit) for name, unit in known.items()}
        self._degrees: Linear = {_Unknown(): 1.0}  # the unit of a temperature that is not absolute
        self._solved: dict[_Unknown, Linear] = {}
        self._equations: list[tuple[int, Linear]] = []
        self._equations.append((1, _plus(self._visit(inline(expr)), self._given("", result), -1)))
        imposed = [self._impose(each) for _, each in sorted(self._equations, key=lambda e: e[0])]
        self.consistent = all(imposed)

    @staticmethod
    def _given(name: str, unit: Powers | None) -> Linear:
        return {f"?{name}": 1.0} if unit is None else dict(unit.items())

    def _visit(self, node: Expr) -> Linear:
        if not node.args:
            if node.is_symbol:
                return self._symbols[node.name]
            return {} if self._pure or 0 < abs(node.value) <= _LARGEST_PURE else {_Unknown(): 1.0}
        first, *rest = map(self._visit, node.args)
        if node.op in ("*", "/"):
            return _plus(first, rest[0], 1 if node.op == "*" else -1)
        if node.op == "+" and node.args[1].value == ICE_POINT:
            self._equations.append((0, _plus(first, self._degrees, -1)))
            return {"K": 1.0}
        if node.op == "-" and node.args[1].value == ICE_POINT:
            return self._degrees
        if node.op in ALIKE:
            if not any(arg.is_number and arg.value == 0 for arg in node.args):
                self._equations.append((0, _plus(first, rest[0], -1)))
            if node.op in _TRUTHS:
                return {}
            return rest[0] if node.args[0].is_number else first
        if node.op == "**":
            self._equations.append((0, rest[0]))
            if set(node.args[1].symbols()) <= set(self._values):
                return _plus({}, first, float(evaluate(node.args[1], self._values)))
        if node.op in DEGREES:
            return _plus({}, first, DEGREES[node.op])
        if node.op not in (*_TRUTHS, "if_then"):
            # People take logarithms of quantities with units, so that equation gives way to the others.
            self._equations.append((2 if node.op.startswith("log") else 0, first))
        return rest[0] if node.op == "if_then" else {}

    def _reduced(self, unit: Linear) -> Linear:
        for unknown, solution in self._solved.items():
            if unknown in unit:
                unit = _plus(unit, _plus(solution, {unknown: 1.0}, -1), unit[unknown])
        return unit

    def _impose(self, equation: Linear) -> bool:
        """Makes a unit equal to none at all. False if the earlier equations forbid that."""
        equation = self._reduced(equation)
        for key, power in equation.items():
            if isinstance(key, _Unknown):
                self._solved[key] = _plus({key: 1.0}, equation, -1 / power)
                return True
        return not equation

    def unit(self, quantity: Expr) -> Powers | None:
        unit = self._reduced(self._visit(inline(quantity)))
        named = {key: power for key, power in unit.items() if isinstance(key, str) and key[0] != "?"}
        return named if len(named) == len(unit) and all(map(math.isfinite, named.values())) else None


def unit_text(
    quantity: Expr,
    expr: Expr,
    values: Mapping[str, float],
    known: Mapping[str, Powers | None],
    result: Powers | None,
) -> str | None:
    """The unit of a function of the parameters. A power that is itself fitted goes by its name: `W/kg^b`."""
    unit = Balance(expr, values, known, result).unit(quantity)
    if unit is None:
        return None
    powers: dict[str, float | str] = {name: unit[name] for name in (*(result or ()), *unit) if name in unit}
    for name in _exponents(expr, values):
        nudged = Balance(expr, {**values, name: values[name] + _NUDGE}, known, result).unit(quantity) or {}
        for key, power in unit.items():
            slope = (nudged.get(key, 0.0) - power) / _NUDGE
            rest = round(power - slope * values[name], 6)
            if np.isclose(abs(slope), 1.0):
                size = f"({name}{rest * round(slope):+g})" if rest else name
                powers[key] = f"-{size}" if slope < 0 else size
    return written(powers)


def _exponents(expr: Expr, values: Mapping[str, float]) -> Iterator[str]:
    powers = (node.args[1] for node in inline(expr).walk() if node.op == "**")
    return iter({name: None for power in powers for name in power.symbols() if name in values})
