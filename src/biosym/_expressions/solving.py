"""An equation solved for a symbol that stands in it once."""

import math

from biosym._expressions.tree import Expr, call


def isolate(expr: Expr, name: str, value: Expr) -> Expr | None:
    """What the symbol must be for `expr` to equal `value`. Roots are the positive ones."""
    if name in value.symbols() or sum(node.name == name for node in expr.walk()) != 1:
        return None
    while expr.args:
        first = name in expr.args[0].symbols()
        inner, other = expr.args[0 if first else 1], expr.args[-1 if first else 0]
        undone = {
            "+": value - other,
            "-": value + other if first else other - value,
            "*": value / other,
            "/": value * other if first else other / value,
            "**": value ** (1 / other) if first else call("log", value) / call("log", other),
            "neg": -value,
            "sqrt": value**2,
            "exp": call("log", value),
            "log": call("exp", value),
            "log2": call("exp", math.log(2) * value),
            "log10": call("exp", math.log(10) * value),
        }
        if expr.op not in undone:
            return None
        expr, value = inner, undone[expr.op]
    return value
