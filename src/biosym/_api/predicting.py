"""A saved result applied to a table, and the table with its predictions as CSV."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._results import Front, Model
from biosym._results.export.sheets import csv_line
from biosym._results.files import load
from biosym._results.inputs import group_numbers


def predictions(saved: str, table: pd.DataFrame, bands: bool) -> tuple[dict[str, np.ndarray], list[str]]:
    """The new columns, and what the user should know about them. A front applies its best model."""
    result, notes = load(saved), list(table.attrs.get("notes", ()))
    model = result.best if isinstance(result, Front) else result
    if isinstance(model, Model):
        name = model._data.response
        columns = {f"predicted {name}": model.predict(table)}
        notes += _cautions(model, table)
        for kind, limits in zip(
            ("confidence", "prediction"), model.band(table)[1:] if bands else (), strict=False
        ):
            columns |= {f"{kind} low": limits.low, f"{kind} high": limits.high}
    elif bands:
        raise InputError("--bands applies to a law, but this is a system of differential equations.")
    else:
        columns = {f"rate of {state}": equation.predict(table) for state, equation in model.items()}
    if undefined := int(np.isnan(next(iter(columns.values()))).sum()):
        notes.append(
            f"No prediction on {undefined:,} of the rows: an input is missing, or the law is undefined."
        )
    return columns, notes


def _cautions(model: Model, table: pd.DataFrame) -> list[str]:
    data, values, notes = model._data, model._bind(table)[0], []
    for symbol, column in model.inputs.items():
        tested = data.X[:, data.inputs.index(symbol)]
        low, high = tested.min(), tested.max()
        if count := np.count_nonzero((values[symbol] < low) | (values[symbol] > high)):
            notes.append(
                f"{column!r} is outside the tested range, {low:g} to {high:g}, on {count:,} of the rows."
            )
    if model.groups and data.group not in table:
        notes.append(f"There is no column {data.group!r}, so every row has the typical group's parameters.")
    elif model.groups and (new := group_numbers(table[data.group], data.labels).count(-1)):
        notes.append(
            f"{data.group!r} is a new group on {new:,} of the rows; they have the typical parameters."
        )
    return notes


def as_csv(table: pd.DataFrame, added: Mapping[str, np.ndarray]) -> str:
    """Column by column, which is several times faster than row by row."""
    names = [str(name) for name in table.columns]
    for name in added:
        while name in names:
            name += "_"
        names.append(name)
    columns = [_cells(column) for _, column in table.items()] + [
        _cells(pd.Series(each)) for each in added.values()
    ]
    return "\n".join([csv_line(names).removesuffix("\r\n"), *map(",".join, zip(*columns, strict=True)), ""])


def _cells(column: pd.Series) -> list[str]:
    if column.dtype == float:
        return [repr(value).removesuffix(".0") if value == value else "" for value in column.tolist()]
    codes, distinct = pd.factorize(column)
    plain = column.dtype.kind in "iub"
    texts = [str(each) if plain else csv_line([each, ""]).removesuffix(",\r\n") for each in distinct.tolist()]
    return list(np.array([*texts, ""], dtype=object)[codes])
