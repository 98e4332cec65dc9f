"""A saved result applied to a table, and the table with its predictions as a file."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._expressions.names import unused
from biosym._model.observations import Factor
from biosym._results import Front, Model
from biosym._results.export.sheets import csv_line, write_workbook
from biosym._results.inputs import bind, column_in
from biosym._results.loading import load
from biosym._results.membership import places_in
from biosym._results.result import summary_of
from biosym._support.writing import replacing, write_text

_SHEET_ROWS = 1_048_576


def predictions(saved: str, table: pd.DataFrame, bands: bool) -> tuple[dict[str, np.ndarray], list[str]]:
    """The new columns, and what the user should know about them. A front applies its best model."""
    result, notes = load(saved), list(table.attrs.get("notes", ()))
    model = result.best if isinstance(result, Front) else result
    if isinstance(model, Model):
        name = summary_of(model).data.response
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
    return columns, notes


def _cautions(model: Model, table: pd.DataFrame) -> list[str]:
    data, notes = summary_of(model).data, list[str]()
    values = bind(table, data.columns, data.inputs, list(model.inputs), data.origins, data.units, notes)[0]
    for symbol, column in model.inputs.items():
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


def _joined(table: pd.DataFrame, added: Mapping[str, np.ndarray]) -> dict[str, pd.Series]:
    columns = {str(name): column for name, column in table.items()}
    for name, values in added.items():
        columns[unused(name, columns)] = pd.Series(values)
    return columns


def write_table(path: str, table: pd.DataFrame, added: Mapping[str, np.ndarray]) -> None:
    """The extension decides the format."""
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx":
        if len(table) >= _SHEET_ROWS:
            raise InputError(f"A workbook holds under {_SHEET_ROWS:,} rows. Write a .csv file.")
        columns = _joined(table, added)
        cells = (column.astype(object).where(column.notna(), None).tolist() for column in columns.values())
        with replacing(path) as draft:
            write_workbook(draft, list(columns), zip(*cells, strict=True))
    elif suffix in (".csv", ".tsv", ".txt", ""):
        text = as_text(table, added, "\t" if suffix == ".tsv" else ",")
        # Excel needs the byte-order mark to show a µ, and some other readers trip over it.
        write_text(path, text if text.isascii() else "\ufeff" + text)
    else:
        raise InputError(f"Predictions go to a .csv, .tsv or .xlsx file, not to {path}.")


def as_text(table: pd.DataFrame, added: Mapping[str, np.ndarray], separator: str = ",") -> str:
    """Column by column, which is several times faster than row by row."""
    columns = [[_quoted(name), *_cells(column)] for name, column in _joined(table, added).items()]
    return "\n".join([*map(separator.join, zip(*columns, strict=True)), ""])


def _quoted(cell: object) -> str:
    return csv_line([cell, ""]).removesuffix(",\r\n")


def _cells(column: pd.Series) -> list[str]:
    if column.dtype == float:
        return [repr(value).removesuffix(".0") if value == value else "" for value in column.tolist()]
    codes, distinct = pd.factorize(column)
    texts = map(str if column.dtype.kind in "iub" else _quoted, distinct.tolist())
    return list(np.array([*texts, ""], dtype=object)[codes])
