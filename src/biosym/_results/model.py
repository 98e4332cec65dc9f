"""One fitted law."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from biosym._errors import InputError, unknown_name
from biosym._expressions import Expr, evaluate, symbol, to_sympy, to_text
from biosym._expressions.numbers import with_numbers
from biosym._inference import adequacy
from biosym._inference.uncertainty import Uncertainty
from biosym._inference.verdicts import Verdict
from biosym._model.likelihood import Likelihood
from biosym._records import Fit
from biosym._results import estimates, wording
from biosym._results.curves import Band, band, invert
from biosym._results.estimates import Contrast
from biosym._results.inputs import bind, group_numbers, with_names
from biosym._results.output import ModelOutput
from biosym._results.parameter import Parameter
from biosym._results.units import label_units


class Model(ModelOutput):
    """A formula with fitted parameters. Errors and intervals are computed when first read.

    In a front, `weight` is its share of the belief among the distinct forms, and `rank` counts from 1.
    """

    def __init__(
        self,
        fit: Fit,
        likelihood: Likelihood,
        group: int | None = None,
        weight: float | None = None,
        rank: int | None = None,
    ) -> None:
        self._fit, self._likelihood, self._data = fit, likelihood, likelihood.all_rows
        self._group = 0 if len(fit.table) == 1 else group  # None for the typical one of several
        self._rows = slice(None) if group is None else self._data.slices[group]
        self._is_part = group is not None
        self.weight, self.rank = weight, rank

    def __reduce__(self) -> tuple[Any, ...]:
        given = self._fit, self._likelihood, self._group if self._is_part else None, self.weight, self.rank
        # Without the measurements, nothing could be computed again.
        return Model, given, vars(self) if self._data.withheld else None

    @property
    def name(self) -> str | None:
        """The textbook name of the law, if it has one."""
        return self._fit.naming.name if self._fit.naming else None

    @property
    def law(self) -> str | None:
        """Its key in `biosym.laws`."""
        return self._fit.naming.key if self._fit.naming else None

    @property
    def other_names(self) -> list[str]:
        """What other fields call the same family of curves."""
        return list(self._fit.naming.others) if self._fit.naming else []

    @property
    def formula(self) -> str:
        """The law in Python syntax, with named parameters. With their values, it is what `predict` computes."""
        return to_text(self._fit.form.expr)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """By name. One that varies between groups has its typical value, and an interval from their spread."""
        meanings = self._fit.naming.meanings if self._fit.naming else {}
        found = {
            name: estimates.estimate(
                self._uncertainty, symbol(name), self._group, meanings.get(name, ""), value
            )
            for name, value in self._values.items()
        }
        return label_units(found, self._fit, self._values, self._data)

    @cached_property
    def derived(self) -> dict[str, Parameter]:
        """A named law's usual quantities, such as EC50 or half-life. None where the data show no effect."""
        if not self._fit.naming or self.verdict == "no_effect":
            return {}
        found = estimates.derived(self._uncertainty, self._group, self._data.X[self._rows])
        return label_units(found, self._fit, self._values, self._data)

    @cached_property
    def verdict(self) -> Verdict:
        """On this formula alone: `too_few_points`, `no_effect`, `poor_fit`, or else `adequate`."""
        return adequacy.judge(self._likelihood, self._fit, self.name or "The formula")

    @property
    def noise(self) -> str:
        """The noise model: "constant", "proportional", "combined" or "poisson"."""
        return self._likelihood.noise.kind

    @property
    def correlation(self) -> float:
        """The correlation between neighbouring residuals that was allowed for."""
        return self._likelihood.noise.correlation

    @property
    def outliers(self) -> list[Any]:
        """The labels of the rows that were left out of the fit as gross outliers."""
        return self._labels_at(np.array(self._likelihood.noise.outliers, dtype=int))

    @property
    def censored(self) -> list[Any]:
        """The labels of the rows that give only a limit."""
        return self._labels_at(np.flatnonzero(self._data.censoring))

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What was assumed about the data, and which rows were left out."""
        return (*self._data.notes, *wording.noise_notes(self._likelihood, self._fit))

    @property
    def shared(self) -> list[str]:
        """The parameters that all groups have in common."""
        return list(self._fit.shared)

    @cached_property
    def groups(self) -> dict[Any, Model]:
        """Each group's own model, by its label."""
        labels = () if self._is_part else self._data.labels
        groups = {label: Model(self._fit, self._likelihood, place) for place, label in enumerate(labels)}
        for model in groups.values():
            model._whole = self
        return groups

    def contrast(self, name: str, a: Any, b: Any) -> Contrast:
        """A parameter or derived quantity in group `a` against group `b`: a/b and a - b, with intervals."""
        known = self._quantities
        if name not in known:
            raise unknown_name("parameter", name, known)
        if not self._data.labels:
            raise InputError("This model has no groups to contrast. Fit it with group='column'.")
        first, second = group_numbers([a, b], self._data.labels)
        if min(first, second) < 0:
            raise unknown_name("group", a if first < 0 else b, self._data.labels)
        found = estimates.contrast(self._uncertainty, known[name], first, second)
        found.ratio.unit = ""
        label_units({name: found.difference}, self._fit, self._values, self._data)
        return found

    @property
    def inputs(self) -> dict[str, str]:
        """The column that each of the formula's input symbols stands for."""
        used = self._fit.form.expr.symbols()
        return {s: c for s, c in zip(self._data.inputs, self._data.columns, strict=True) if s in used}

    @property
    def expression(self) -> str:
        """The formula with its numbers, to enough digits to stay within 1% of the residual scatter."""
        return to_text(self._rounded)

    @cached_property
    def rmse(self) -> float:
        """The plain root mean squared error, outliers included. A censored row counts by how far it is broken."""
        if self._is_part:
            data, table = self._data.take(np.r_[self._rows]), self._fit.table[self._group, None]
        else:
            data, table = self._data, self._fit.table
        misses = data.y - self._fit.form.means(data, table)
        return float(np.sqrt(np.mean(np.where(misses * data.censoring < 0, 0.0, misses) ** 2)))

    @property
    def description_length(self) -> float:
        """The score that ranks the models of a front, in nats. Lower is better."""
        return self._fit.score

    @property
    def complexity(self) -> int:
        """The number of operators, inputs and constants in `formula`."""
        return self._fit.form.expr.size()

    def predict(self, X: Any) -> np.ndarray:
        """The law's value for each row, or NaN where it is undefined. A table's columns are matched by name.

        If it has the column of the groups, a row from a known group gets that group's parameters.
        """
        bindings, groups = self._bind(X)
        values = np.broadcast_to(evaluate(self._fit.form.expr, bindings), len(groups))
        return np.where(np.isfinite(values), values, np.nan)

    def band(self, X: Any) -> Band:
        """For each row: the law, and 95% limits for it (`confidence`) and for a new reading (`prediction`)."""
        return band(self._uncertainty, *self._bind(X))

    def solve(self, y: Any) -> Any:
        """The input at which a one-input law gives each `y`, or NaN if it never does.

        Of several, it is the lowest within the tested range, or else the nearest to that range.
        """
        if len(self.inputs) != 1:
            raise InputError(f"solve needs a law in one input, but {self.formula} has {len(self.inputs)}.")
        [name] = self.inputs
        tested = self._data.X[:, self._data.inputs.index(name)]
        return invert(lambda x: evaluate(self._fit.form.expr, self._values | {name: x}), y, tested)

    def score(self, X: Any, y: Any) -> float:
        """The RMSE on other data. `y` is its values, or a column of `X`. Rows with no `y` do not count."""
        from biosym._api.arguments.arrays import response_values

        X = with_names(X)
        predicted = self.predict(X)
        observed = response_values(X, y, len(predicted))
        if np.isnan(observed).all():
            raise InputError("y has no values to score against.")
        return float(np.sqrt(np.mean((predicted - observed)[~np.isnan(observed)] ** 2)))

    def sympy(self) -> Any:
        """The law as a SymPy expression in its inputs, with the parameters at full precision."""
        return to_sympy(self._fit.form.expr.substitute(self._values))

    def latex(self) -> str:
        """`expression`, typeset."""
        import sympy

        return str(sympy.latex(to_sympy(self._rounded)))

    def __repr__(self) -> str:
        return f"{self._data.response} = {self.expression}"

    def __str__(self) -> str:
        return "\n".join([*wording.summary(self, self._data), str(self.verdict), *self.notes])

    _whole: Model | None = None

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        return self._whole._uncertainty if self._whole else Uncertainty(self._likelihood, self._fit)

    @property
    def _quantities(self) -> dict[str, Expr]:
        """Each derived quantity and parameter, as a formula in the parameters."""
        derived = self._fit.naming.derived if self._fit.naming else {}
        return {key: each[0] for key, each in derived.items()} | {key: symbol(key) for key in self._values}

    def _is_typical(self, name: str) -> bool:
        """Whether a parameter or a derived quantity stands for values that differ between the groups."""
        return bool(self.groups) and estimates.varies(self._fit, self._quantities[name])

    @cached_property
    def _values(self) -> dict[str, float]:
        fit = self._fit
        if self._group is None:
            return {name: estimates.typical_value(fit, name) for name in fit.form.names}
        return fit.named(self._group)

    @cached_property
    def _rounded(self) -> Expr:
        inputs = dict(zip(self._data.inputs, self._data.X[self._rows].T, strict=True))
        return with_numbers(self._fit.form.expr, self._values, inputs, 0.005 * self.rmse)

    def _bind(self, X: Any) -> tuple[dict[str, Any], np.ndarray]:
        """Every symbol's value, and each row's group, which is -1 for the typical one."""
        data, X = self._data, with_names(X)
        bindings, rows = bind(X, data.columns, data.inputs, list(self.inputs), data.origins)
        if self._group is not None or not hasattr(X, "keys") or data.group not in X.keys():
            return bindings | self._values, np.broadcast_to(-1 if self._group is None else self._group, rows)
        groups = np.broadcast_to(
            group_numbers(np.array(X[data.group], dtype=object, ndmin=1), data.labels), rows
        )
        table = np.vstack([self._fit.table, list(self._values.values())])
        return bindings | dict(zip(self._values, table[groups].T, strict=True)), groups

    def _labels_at(self, places: np.ndarray) -> list[Any]:
        start, stop, _ = self._rows.indices(len(self._data.y))
        return list(self._data.rows[places[(places >= start) & (places < stop)]].tolist())
