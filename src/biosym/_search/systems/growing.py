"""The rates that lie one change away from a rate in use. No library could hold all of their products."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from operator import mul
from typing import NamedTuple

import numpy as np

from biosym._expressions import Expr, evaluate, symbol
from biosym._expressions.expanding import times
from biosym._expressions.names import renamed
from biosym._expressions.numbers import tidy
from biosym._search.systems.kinds import FACTORS, WHOLE_POWERS, inner_range
from biosym._search.systems.rates import Rate, Rates
from biosym._search.systems.sketch import Flow

_A_FACTOR = 0.6  # nats, beyond its own cost
_A_RIVAL, _A_SHARE = 2.0, 2.6  # a further species in a denominator: with a weight, and as part of a total
_WEIGHTS = np.geomspace(0.03, 30, 7)  # of that species' term, beside the rest of the denominator

Range = tuple[np.ndarray, list[float]]  # a parameter's values to try, and its limits


class Change(NamedTuple):
    """`ranges` are those of the parameters that it brings."""

    expr: Expr
    cost: float
    ranges: dict[str, Range]


def relatives(flow: Flow, variables: Sequence[int], rates: Rates) -> dict[Rate, np.ndarray]:
    """Those outside the library, each with rows of inner values to try. What it inherits stays as it was fitted."""
    rate, found = flow.rate, {}
    inherited = {
        name: (np.array([value]), limits)
        for name, value, limits in zip(rate.inner, flow.inner, rate.limits.T.tolist(), strict=True)
    }
    for expr, cost, own in _changes(flow, [i for i in variables if i in rates.bending], rates):
        ranges = inherited | own
        if known := rates.derived(expr, rate.cost + cost, {name: each[1] for name, each in ranges.items()}):
            found[known[0]] = np.array(list(product(*(ranges[name][0] for name in known[1]))))
    return found


def core(flow: Flow, rates: Rates) -> list[Flow]:
    """The mass action that is left of a rate without its other factors, from which it may grow another way."""
    plain = [factor for factor in _factors(flow.rate.expr) if factor.name in rates.variables]
    found = rates.find(reduce(mul, plain)) if plain and not flow.rate.mass_action else None
    return [flow._replace(rate=found[0], inner=())] if found else []


def _changes(flow: Flow, variables: Sequence[int], rates: Rates) -> Iterator[Change]:
    rate, values = flow.rate, dict(zip(flow.rate.inner, flow.inner, strict=True))
    if not rate.uses or rate.signed or not rate.uses <= rates.bending:
        return
    counts, mark = Counter(node.name for node in rate.expr.walk()), str(len(rate.inner))
    while any(name.endswith(mark) for name in rate.inner):
        mark += "0"
    for i in variables:
        u, column = symbol(rates.variables[i]), rates.values[:, i]
        if i not in rate.factors and not rate.mass_action:
            yield Change(times(u, rate.expr), _A_FACTOR + rates.choice, {})
        for kind in FACTORS:
            inner = tuple(name for name in kind.expr.symbols() if name != "u")
            ranges = {name + mark: inner_range(name, [column], inner) for name in inner}
            factor = renamed(kind.expr, {"u": u.name} | {name: name + mark for name in inner})
            if i not in rate.uses:
                yield Change(_product(rate.expr, factor), kind.cost + _A_FACTOR + rates.choice, ranges)
            elif u in _factors(rate.expr) and counts[u.name] == 1 and kind.text.startswith("u"):
                rest = rate.expr.substitute({u.name: 1})
                yield Change(_product(rest, factor), kind.cost + _A_FACTOR, ranges)
        if rate.expr.op == "/" and rate.expr.args[1].op == "+" and u.name not in rate.expr.args[1].symbols():
            above, below = rate.expr.args
            points = dict(zip(rates.variables, rates.values.T, strict=True))
            ratio = float(np.median(evaluate(below, points | values)) / column.mean())
            weight = {"R" + mark: (ratio * _WEIGHTS, [1e-5 * ratio, 1e5 * ratio, ratio, 1])}
            yield Change(above / (below + symbol("R" + mark) * u), _A_RIVAL + rates.choice, weight)
            if below.operators() == {"+"}:
                yield Change(above / (below + u), _A_SHARE + rates.choice, {})
    for name, value in values.items():
        if name.startswith("n") and value > 1.5:
            cost = WHOLE_POWERS.get(round(value), math.log(2 * value))
            yield Change(rate.expr.substitute({name: round(value)}), cost, {})


def _product(rate: Expr, factor: Expr) -> Expr:
    """As one fraction."""
    if rate.op != "/":
        return tidy(times(rate, factor))
    return tidy(rate.args[0] * factor.args[0] / (rate.args[1] * factor.args[1]))


def _factors(expr: Expr) -> list[Expr]:
    if expr.op == "/":
        return _factors(expr.args[0])
    return [factor for arg in expr.args for factor in _factors(arg)] if expr.op == "*" else [expr]
