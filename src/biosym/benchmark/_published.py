"""Laws as they are published, with their numbers in place: rate laws from BioModels, and SRSD-Feynman."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from biosym._errors import InputError
from biosym._expressions import Expr, evaluate, parse, symbol, to_text
from biosym.benchmark._problem import draw, predict

_SINGLE = np.finfo(np.float32)
_REDRAWS = 200


def with_coefficients(formula: str) -> tuple[str, dict[str, float]]:
    """The formula with a parameter for each number and for each term's coefficient, and their values.

    A constant is 1 only in some unit, so no term goes without one. Whole powers and roots stay fixed.
    """
    values: dict[str, float] = {}

    def parameter(value: float, name: str = "") -> Expr:
        name = name or f"p{len(values)}"
        values[name] = value
        return symbol(name)

    def visit(node: Expr) -> Expr:
        if not node.symbols():
            return parameter(float(evaluate(node, {})))
        if node.op == "**" and not node.args[1].symbols():
            power = float(evaluate(node.args[1], {}))
            if power.is_integer() or abs(power) == 0.5:
                return visit(node.args[0]) ** power
            # A Hill coefficient is the same wherever it recurs.
            same = [name for name, value in values.items() if name[0] == "n" and value == power]
            return visit(node.args[0]) ** parameter(power, same[0] if same else f"n{len(values)}")
        node = node.mapped(visit)
        if node.op in ("+", "-", "exp", "tanh"):
            return node.mapped(lambda arg: parameter(1.0) * arg if _is_bare(arg, values) else arg)
        return node

    return to_text(visit(parse(formula))), values


def _is_bare(term: Expr, parameters: Mapping[str, float]) -> bool:
    if term.op in ("*", "/", "neg"):
        return all(_is_bare(arg, parameters) for arg in term.args)
    return term.op not in ("+", "-") and term.name not in parameters


def signed_rows(law: Mapping[str, Any], rows: int, rng: np.random.Generator) -> np.ndarray:
    """Inputs as SRSD draws them: sizes, then signs, and again wherever float32 cannot hold the response."""
    kept = np.empty((0, len(law["inputs"])))
    for _ in range(_REDRAWS):
        X = draw(law["inputs"], rows, rng)
        for column in law.get("integer_inputs", ()):
            X[:, column] = np.round(X[:, column])
        for column, signs in enumerate(law["signs"]):
            X[:, column] *= rng.choice([float(f"{sign}1") for sign in signs], rows)
        size = np.abs(predict(law["formula"], X))
        kept = np.vstack([kept, X[(size >= _SINGLE.tiny) & (size <= _SINGLE.max)]])
        if len(kept) >= rows:
            return kept[:rows]
    raise InputError(f"The law {law['name']!r} is undefined in nearly all of its ranges. Narrow them.")
