"""One fitted law."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from biosym._errors import InputError
from biosym._expressions import Expr, evaluate, to_sympy, to_text
from biosym._expressions.numbers import with_numbers
from biosym._records import Data, Fit
from biosym._results.inputs import bind


@dataclass(frozen=True)
class Parameter:
    value: float


class Model:
    """A formula with fitted parameters."""

    def __init__(self, fit: Fit, data: Data) -> None:
        self._fit = fit
        self._data = data

    @property
    def formula(self) -> str:
        """The law in Python syntax, with named parameters. With their values, it is what `predict` computes."""
        return to_text(self._fit.expr)

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {name: Parameter(value) for name, value in self._fit.values.items()}

    @property
    def inputs(self) -> dict[str, str]:
        """The column that each of the formula's input symbols stands for."""
        used = self._fit.expr.symbols()
        return {s: c for s, c in zip(self._data.inputs, self._data.columns, strict=True) if s in used}

    @property
    def expression(self) -> str:
        """The formula with its numbers, to enough digits to stay within 1% of the residual scatter."""
        return to_text(self._rounded)

    @property
    def rmse(self) -> float:
        """The root mean squared error on the fitted rows, unweighted."""
        return self._fit.rmse

    @property
    def complexity(self) -> int:
        """The number of operators, inputs and constants in `formula`."""
        return self._fit.expr.size()

    def predict(self, X: Any) -> np.ndarray:
        """The law's value for each row, or NaN where it is undefined. A table's columns are matched by name."""
        bindings, rows = bind(X, self._data.columns, self._data.inputs, list(self.inputs))
        values = np.broadcast_to(evaluate(self._fit.expr, bindings | self._fit.values), rows)
        return np.where(np.isfinite(values), values, np.nan)

    def score(self, X: Any, y: Any) -> float:
        """The RMSE on other data. `y` is its values, or a column of `X`. Rows with no `y` do not count."""
        from biosym._intake import response_values

        predicted = self.predict(X)
        observed = response_values(X, y, len(predicted))
        if np.isnan(observed).all():
            raise InputError("y has no values to score against.")
        return float(np.sqrt(np.mean((predicted - observed)[~np.isnan(observed)] ** 2)))

    def sympy(self) -> Any:
        """The law as a SymPy expression in its inputs, with the parameters at full precision."""
        return to_sympy(self._fit.expr.substitute(self._fit.values))

    def latex(self) -> str:
        """`expression`, typeset."""
        import sympy

        return str(sympy.latex(to_sympy(self._rounded)))

    def __repr__(self) -> str:
        return f"{self._data.response} = {self.expression}"

    @cached_property
    def _rounded(self) -> Expr:
        return with_numbers(self._fit.expr, self._fit.values, self._data.bindings(), 0.005 * self._fit.rmse)
