"""Differential equations read as reactions: each a rate, with the states that it uses and makes."""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import reduce
from typing import NamedTuple

from biosym._expressions import Expr, number, to_text
from biosym._expressions.numbers import tidy, without_minus

_ONE = number(1)

Factors = Counter[tuple[Expr, str]]  # each with "*" or "/"


class Scheme(NamedTuple):
    """The counts are numbers, or yields in the parameters."""

    used: dict[str, Expr]
    made: dict[str, Expr]
    rate: Expr

    @property
    def text(self) -> str:
        """Such as `2 A + B -> C`."""
        sides = (" + ".join(_counted(*each) for each in side.items()) for side in (self.used, self.made))
        return " -> ".join(sides).strip()


def _counted(state: str, count: Expr) -> str:
    if count == _ONE:
        return state
    return f"({to_text(count)}) {state}" if count.args else f"{to_text(count)} {state}"


def steps_of(rates: Mapping[str, Expr], parameters: Collection[str]) -> list[Scheme]:
    """A term that stands in several equations is one reaction, as is a multiple of it by a number or a yield."""
    terms = [(state, *each) for state, expr in rates.items() for each in signed_terms(expr, parameters)]
    found: dict[int, tuple[Factors, Scheme]] = {}
    for place in sorted(range(len(terms)), key=lambda place: _factors(terms[place][2]).total()):
        state, sign, term = terms[place]
        own = _factors(term)
        for factors, step in found.values():
            more = own - factors
            constant = all(set(expr.symbols()) <= set(parameters) for expr, _ in more)
            # Two terms that merely follow one state have nothing in common.
            tied = not more or any(name in parameters for name in step.rate.symbols())
            moves = not set(step.rate.symbols()) <= set(parameters)
            if factors <= own and constant and tied and moves and state not in step.used | step.made:
                break
        else:
            more, step = Counter(), Scheme({}, {}, term)
            found[place] = own, step
        ordered = sorted(more.elements(), key=lambda each: each[1])
        count = reduce(lambda total, each: Expr(each[1], (total, each[0])), ordered, _ONE)
        (step.made if sign > 0 else step.used)[state] = tidy(count)
    return [found[place][1] for place in sorted(found) if found[place][1].rate != number(0)]


def signed_terms(expr: Expr, parameters: Collection[str] = (), sign: int = 1) -> list[tuple[int, Expr]]:
    """The terms of a sum. A factor that is a sum of the `parameters` alone is multiplied out."""
    if expr.op in ("+", "-"):
        last = sign if expr.op == "+" else -sign
        return signed_terms(expr.args[0], parameters, sign) + signed_terms(expr.args[1], parameters, last)
    if positive := without_minus(expr):
        return signed_terms(positive, parameters, -sign)
    if expr.op == "*" and expr.args[0].op == "+":
        first, rest = expr.args
        if all(each.name in parameters for _, each in signed_terms(first)):
            return [(sign * own, each * rest) for own, each in signed_terms(first)]
    return [(sign, expr)]


def _factors(expr: Expr, op: str = "*") -> Factors:
    if expr.op not in ("*", "/"):
        return Counter([(expr, op)])
    return _factors(expr.args[0], op) + _factors(expr.args[1], "*" if expr.op == op else "/")
