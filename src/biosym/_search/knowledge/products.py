"""A formula in dimensionless groups, written again in the inputs as a person would."""

from collections.abc import Collection, Mapping
from functools import reduce
from operator import mul

from biosym._expressions import Expr, call, number

Powers = dict[Expr, float]


def factors(expr: Expr, positive: Collection[str] = ()) -> Powers:
    """The power of each factor of a product, in reading order. A root is split only among `positive` inputs."""
    if expr.op in ("*", "/"):
        powers = factors(expr.args[0], positive)
        for factor, power in factors(expr.args[1], positive).items():
            powers[factor] = powers.get(factor, 0.0) + (power if expr.op == "*" else -power)
        return powers
    if expr.op == "sqrt" or (expr.op == "**" and expr.args[1].value):
        times = 0.5 if expr.op == "sqrt" else expr.args[1].value
        inner = factors(expr.args[0], positive)
        if times % 1 == 0 or all(each.name in positive or each == number(1) for each in inner):
            return {factor: power * times for factor, power in inner.items()}
    return {expr: 1.0}


def tidied(expr: Expr, inputs: Collection[str], positive: Collection[str]) -> Expr:
    """Each product as one fraction with no input twice, and with inputs inside a bracket if that is shorter."""

    def times(terms: Expr, product: Expr) -> Expr:
        if terms.op in ("+", "-"):
            return terms.mapped(lambda term: times(term, product))
        return visit(terms * product)

    def visit(node: Expr) -> Expr:
        if node.op not in ("*", "/", "**", "sqrt"):
            return node.mapped(visit)
        powers: Powers = {}
        for factor, power in factors(node, positive).items():
            factor = factor.mapped(visit)
            powers[factor] = powers.get(factor, 0.0) + power
        ways = [_fraction(powers, inputs)]
        bare = {factor: power for factor, power in powers.items() if factor.name in inputs}
        for bracket in (
            each for each, power in powers.items() if bare and power == 1 and each.op in ("+", "-")
        ):
            rest = {each: power for each, power in powers.items() if each not in bare and each != bracket}
            ways.append(_fraction(rest | {times(bracket, _fraction(bare, inputs)): 1.0}, inputs))
        return min(ways, key=Expr.size)

    return visit(expr)


def _fraction(powers: Mapping[Expr, float], inputs: Collection[str]) -> Expr:
    """Constants come first, and the inputs' roots share one sign."""
    rooted = {each: 2 * power for each, power in powers.items() if each.name in inputs and power % 1 == 0.5}
    if len(rooted) > 1:
        whole = {each: power for each, power in powers.items() if each not in rooted}
        powers = whole | {call("sqrt", _fraction(rooted, inputs)): 1.0}
    above, below = list[Expr](), list[Expr]()
    for factor in sorted(powers, key=lambda each: (bool(each.args), each.name in inputs, each.is_symbol)):
        if (size := abs(powers[factor])) and factor != number(1):
            raised = {1.0: factor, 0.5: call("sqrt", factor)}.get(size, factor**size)
            (above if powers[factor] > 0 else below).append(raised)
    top = reduce(mul, above) if above else number(1)
    return top / reduce(mul, below) if below else top


def product(inputs: Mapping[Expr, float], factor: float) -> Expr:
    """`factor` converts between units of one dimension, as between mM and µM."""
    return _fraction({number(float(f"{factor:.12g}")): 1.0, **inputs}, [each.name for each in inputs])
