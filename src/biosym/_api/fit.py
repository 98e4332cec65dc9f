"""Fitting one given formula or named law."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from biosym._api.arguments.arrays import as_table
from biosym._api.arguments.data import read_data
from biosym._api.arguments.formulas import columns_in, hypothesis, read_formula
from biosym._api.arguments.knowledge import with_units
from biosym._api.arguments.records import holds_records
from biosym._api.arguments.settings import fit_options
from biosym._errors import InputError
from biosym._expressions import Expr, to_text
from biosym._inference.groups import check_shared, share
from biosym._inference.hypotheses import Hypothesis
from biosym._inference.noise import carry_over, check_noise, choose_noise
from biosym._inference.subsample import extend, sample_of
from biosym._model.catalogue.laws import Law
from biosym._model.likelihood import Likelihood
from biosym._records import Data, Noise, Options
from biosym._results import Model
from biosym._tables import find_column

_NATS_IN_REACH = 15.0  # a variant this far behind under constant noise may yet win under another


def fit(
    formula: str | Law,
    X: Any,
    y: Any = None,
    *,
    x: str | Sequence[str] | None = None,
    start: Mapping[str, float] | None = None,
    fixed: Mapping[str, float] | None = None,
    bounds: Mapping[str, Sequence[float | None]] | None = None,
    weights: Any = None,
    noise: str = "auto",
    robust: bool = True,
    group: Any = None,
    shared: str | Iterable[str] | None = None,
    units: Mapping[str, str] | None = None,
) -> Model:
    """Fit a formula, such as "Vmax*S/(Km + S)", or a law from `biosym.laws`, such as "hill".

    X, y, x, weights, noise, robust, group, shared, units: as for `discover`. In a formula, names that match
        columns are inputs and the rest are parameters. An array's columns are x0, x1, ..., or x if there is one.
    start: values to start from. None are needed.
    fixed: parameters to hold, with their values.
    bounds: (low, high) for a parameter, with None for an open end.
    """
    options = fit_options(noise, robust, group, shared)
    if isinstance(X, np.ndarray) and not holds_records(X):
        wanted = read_formula(formula, ())
    else:
        X, named = as_table(X)
        wanted = read_formula(formula, X.columns)
        if not named:
            X = X.set_axis(range(X.shape[1]), axis="columns")
        elif isinstance(wanted, Expr):
            x = _inputs(wanted, X, y, x)
    data = with_units(read_data(X, y, x, weights, group), units, getattr(X, "columns", ()))
    return fit_data(hypothesis(wanted, data, start, fixed, bounds), data, options)


def _inputs(expr: Expr, table: Any, y: Any, x: Any) -> list[Any] | None:
    """Those named by `x`, and then the other columns that the formula names."""
    given = [] if x is None else [x] if isinstance(x, str | int) else list(x)
    response = find_column(table, y) if isinstance(y, str | int) else None
    return [*given, *(each for each in columns_in(expr, table.columns).values() if each != response)] or None


def fit_data(wanted: Hypothesis, data: Data, options: Options) -> Model:
    """The part of `fit` after the checks on its arguments. It needs no pandas, so batches call it directly."""
    check_noise(data, options)
    plain = Likelihood(sample_of(data), Noise())
    fits = wanted.fits(plain)
    near = [each for each in fits[1:] if each.score < fits[0].score + _NATS_IN_REACH]
    choice = choose_noise(plain, fits[:1], options, others=near)
    if choice and choice[0] is not plain:
        # Other weights may favour another valley, or another variant.
        again = wanted.fits(choice[0])
        # A variant that won only in logarithms has yet to be tried under the other kinds of noise.
        if again and (
            any(again[0].form is not tried.form for tried in (choice[1], fits[0]))
            or again[0].loss < 0.999 * choice[1].loss
        ):
            choice = choose_noise(plain, again[:1], options, choice[0])
    if not choice:
        raise _undefined(wanted, data, bool(fits))
    if plain.data is not data:
        whole = Likelihood(data, Noise())
        choice = carry_over(choice, whole, extend(choice[1], whole), options)
    likelihood, best = choice
    check_shared(best, options.shared)
    best = share(likelihood, best, options.shared)
    if not best.loss < math.inf:
        raise _undefined(wanted, data, False)
    if best.count > likelihood.size:
        raise InputError(
            f"The groups need {best.count} parameters but have {likelihood.size} points. Share more."
        )
    return Model(best, likelihood)


def _undefined(wanted: Hypothesis, data: Data, only_in_logs: bool) -> InputError:
    form = wanted.form or wanted.variants[0].form
    if only_in_logs:
        return InputError(
            f"{to_text(form.expr)} is not above 0 on every row, as proportional noise needs. Use 'combined'."
        )
    values = np.array([[wanted.given.get(name, 1.0) for name in form.names]] * len(data.slices))
    faulty = np.flatnonzero(~np.isfinite(form.means(data, values)))
    place = data.called(faulty[0]) if len(faulty) else "some rows"
    return InputError(
        f"{to_text(form.expr)} is undefined at {place} for all values tried. Check it, or give a start."
    )
