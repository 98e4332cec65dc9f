"""A saved result applied to a table."""

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._expressions.names import unused
from biosym._model.observations import Factor
from biosym._results import Front, Model
from biosym._results.inputs import bind, column_in
from biosym._results.loading import load
from biosym._results.membership import places_in
from biosym._results.result import summary_of


def predictions(saved: str, table: pd.DataFrame, bands: bool) -> tuple[pd.DataFrame, list[str]]:
    """The table with new columns, and what the user should know about them. A front applies its best model."""
    result, notes = load(saved), list(table.attrs.get("notes", ()))
    model = result.best if isinstance(result, Front) else result
    if isinstance(model, Model):
        name = summary_of(model).data.response + (" (share)" if model.noise == "binomial" else "")
        columns = {f"predicted {name}": model.predict(table)}
        notes += _cautions(model, table)
        if bands:
            for kind, limits in zip(("confidence", "prediction"), model.band(table)[1:], strict=True):
                columns |= {f"{kind} low": limits.low, f"{kind} high": limits.high}
    elif bands:
        raise InputError("--bands applies to a law, but this is a system of differential equations.")
    else:
        columns = {f"rate of {state}": equation.predict(table) for state, equation in model.items()}
    if undefined := int(np.isnan(next(iter(columns.values()))).sum()):
        notes.append(
            f"No prediction on {undefined:,} of the rows: an input is missing, or the law is undefined."
        )
    return table.assign(**{unused(name, table): each for name, each in columns.items()}), notes


def _cautions(model: Model, table: pd.DataFrame) -> list[str]:
    data, notes = summary_of(model).data, list[str]()
    inputs = summary_of(model).inputs
    values = bind(table, data.columns, data.inputs, list(inputs), data.origins, data.units, notes)[0]
    for symbol, column in inputs.items():
        tested = data.X[:, data.inputs.index(symbol)]
        low, high = tested.min(), tested.max()
        if count := np.count_nonzero((values[symbol] < low) | (values[symbol] > high)):
            notes.append(
                f"{column!r} is outside the tested range, {low:g} to {high:g}, on {count:,} of the rows."
            )
    if model.groups and data.group:
        notes += _about_groups(table, data.group)
    return notes


def _about_groups(table: pd.DataFrame, group: Factor) -> list[str]:
    for name in group.headers:
        if column_in(table, name) is None:
            return [f"There is no column {name!r}, so every row has the typical group's parameters."]
    if new := np.count_nonzero(places_in(group, table, len(table)) < 0):
        return [f"{group.name!r} is a new group on {new:,} of the rows; they have the typical parameters."]
    return []
