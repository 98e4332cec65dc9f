"""A sampled equation: an expression in variables x_1, x_2, ... and constants c_1, c_2, ..."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from biosym._errors import InputError
from biosym._expressions import Expr, evaluate, parse, to_sympy, to_text
from biosym.operators import TABLE

_CONSTANT = re.compile(r"c_[0-9]+")


@dataclass(frozen=True, slots=True, repr=False)
class Equation:
    """An expression tree, which prints as infix. Symbols named c_1, c_2, ... are its constants."""

    expr: Expr

    @classmethod
    def parse(cls, text: str) -> "Equation":
        """The equation that prints as this text."""
        return cls(parse(text))

    def __repr__(self) -> str:
        return to_text(self.expr)

    @property
    def prefix(self) -> list[str]:
        """The nodes' names, parents first."""
        return [node.op if node.args else to_text(node) for node in self.expr.walk()]

    @property
    def structure(self) -> list[int]:
        """The nodes' depths, in the order of `prefix`."""
        depths, pending = [], [0]
        for node in self.expr.walk():
            depths.append(pending.pop())
            pending += [depths[-1] + 1] * len(node.args)
        return depths

    @property
    def variables(self) -> list[str]:
        """The distinct variables, in the order of their numbers."""
        return _in_order(name for name in self.expr.symbols() if not is_constant(name))

    @property
    def constants(self) -> list[str]:
        """The constants that have no value yet."""
        return _in_order(filter(is_constant, self.expr.symbols()))

    def evaluate(self, X: Any, constants: Mapping[str, float] | None = None) -> np.ndarray:
        """The value at each row, and NaN where it is undefined.

        X: a table or mapping by name, which may hold constants too, or an array with columns x_1, x_2, ...
        """
        check_defined(self.expr.operators())
        try:
            given = _columns(X) | dict(constants or {})
            values = {name: np.asarray(given[name], dtype=float) for name in self.expr.symbols()}
            shape = np.broadcast_shapes(*map(np.shape, given.values()))
        except KeyError as missing:
            name = missing.args[0]
            remedy = (
                "Give it in constants, or call instantiate_constants" if is_constant(name) else "Add it to X"
            )
            raise InputError(f"There is no value for {name} in {self}. {remedy}.") from None
        except (TypeError, ValueError) as error:
            raise InputError(f"X must hold numbers, in columns of one length: {error}") from None
        return np.array(np.broadcast_to(evaluate(self.expr, values), shape))

    def sympy(self) -> Any:
        """The SymPy expression, in which SymPy has made its automatic simplifications."""
        from sympy import evaluate as simplifying

        check_defined(self.expr.operators())
        try:
            return to_sympy(self.expr)
        except (TypeError, ValueError):  # SymPy refuses to compare an undefined part, as in max(x/(x - x), x)
            with simplifying(False):
                return to_sympy(self.expr)


def is_constant(name: str) -> bool:
    return _CONSTANT.fullmatch(name) is not None


def check_defined(names: Iterable[str]) -> None:
    for name in sorted(names):
        if name not in TABLE:
            raise InputError(
                f"{name!r} can be sampled and printed, but has no definition to compute with. "
                "Check its spelling, or define it with biosym.operators.register."
            )


def as_equation(item: Any) -> Equation:
    """An equation from itself, its tree, its text or a SymPy expression."""
    if isinstance(item, Equation):
        return item
    if isinstance(item, Expr):
        return Equation(item)
    if isinstance(item, str) or hasattr(item, "free_symbols"):
        return Equation.parse(str(item))
    raise InputError(f"Expected an equation or its text, not {type(item).__name__}. Give one at a time.")


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (len(name), name))


def _columns(X: Any) -> dict[str, Any]:
    if hasattr(X, "keys") and getattr(X, "ndim", 2) == 2:
        return {name: X[name] for name in X.keys()}
    array = np.asarray(X, dtype=float)
    if array.ndim > 2:
        raise ValueError(f"it has {array.ndim} dimensions")
    return {f"x_{i}": column for i, column in enumerate(array.T if array.ndim == 2 else [array], start=1)}
