"""New inputs for a fitted model, matched to its symbols by name or by position."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from biosym._arguments.records import holds_records
from biosym._errors import InputError
from biosym._tables.units import is_unit, split_unit

_LOGARITHM = re.compile(r"\W*(log|ln\b|ln_|(?-i:p[A-Z]))|.*\blog", re.IGNORECASE)


def with_names(X: Any) -> Any:
    """A file, a list of records or a structured array as a table. Anything else needs no pandas."""
    if isinstance(X, str | os.PathLike) and os.path.isfile(X):
        from biosym._tables.read import read_file
        from biosym._tables.sheet import Options

        return read_file(X, Options(labels=True))
    return _as_table(X) if holds_records(X) else X


def bind(
    X: Any,
    columns: Sequence[str],
    symbols: Sequence[str],
    used: Sequence[str],
    origins: Mapping[str, tuple[str, str]] | None = None,
    units: Mapping[str, str] | None = None,
    notes: list[str] | None = None,
) -> tuple[dict[str, Any], int]:
    """The values of the `used` symbols, and the number of rows.

    Dates count from the fitted data's `origins`, and numbers are converted to its `units`, with `notes` of that.
    """
    if origins and len(columns) == 1 and not isinstance(X, Mapping) and not hasattr(X, "columns"):
        X = {columns[0]: X}
    is_series = hasattr(X, "keys") and getattr(X, "ndim", 2) == 1
    if (
        hasattr(X, "keys")
        and not (is_series and len(columns) == 1)
        and not all(isinstance(k, int) for k in X.keys())
    ):
        table, notes = _as_table(X), [] if notes is None else notes
        values = {
            symbol: _input(
                table, symbol, column, (origins or {}).get(column), (units or {}).get(column), notes
            )
            for symbol, column in zip(symbols, columns, strict=True)
            if symbol in used
        }
        return values, len(table)
    try:
        array = np.asarray(X, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold numbers, the same count in each row: {error}.") from None
    if array.ndim < 2:
        array = array.reshape(-1, 1) if len(columns) == 1 else array.reshape(1, -1)
    if array.shape[1:] != (len(columns),):
        raise InputError(f"X has shape {np.shape(X)}, but needs a column for each of: {', '.join(columns)}.")
    return dict(zip(symbols, array.T, strict=True)), len(array)


def _as_table(X: Any) -> Any:
    import pandas as pd

    if isinstance(X, pd.DataFrame) or holds_records(X):
        return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
    try:
        columns = np.broadcast_arrays(*(np.ravel(X[key]) for key in X.keys()))
    except ValueError:
        raise InputError("The inputs differ in length. Give each one value, or one per row.") from None
    return pd.DataFrame(dict(zip(X.keys(), columns, strict=True)))


def _label(table: Any, symbol: str, column: str) -> Any:
    """The table's column for a fitted one, which may have its symbol for a name, or another unit, or none."""
    from biosym._model.units.reading import unit_of
    from biosym._tables.columns import find_column

    if symbol in table.columns and column not in table.columns:
        return symbol
    try:
        return find_column(table, column)
    except InputError:
        if unit_of(column, {}) is not None:
            with suppress(InputError):
                return find_column(table, split_unit(column)[0])
        raise


def column_in(table: Any, column: str) -> Any:
    """The table's column for a fitted one that it need not have, such as the groups'; or None."""
    if column in table.keys():
        return column
    import pandas as pd

    with suppress(InputError):
        return _label(pd.DataFrame(columns=list(table.keys())), column, column)
    return None


def _input(
    table: Any, symbol: str, column: str, origin: tuple[str, str] | None, unit: str | None, notes: list[str]
) -> np.ndarray:
    """One input's numbers, on the scale on which it was fitted."""
    from biosym._model.units.reading import factor
    from biosym._tables.columns import numeric_column, unit_in_cells, unit_of

    label = _label(table, symbol, column)
    if origin:
        table = table.copy(deep=False)
        table.attrs["origins"] = {label: origin}
        return numeric_column(table, label)[0]
    values = numeric_column(table, label)[0]
    fitted, given = unit or split_unit(column)[1], unit_of(table, label) or unit_in_cells(table, label)
    if not fitted or not given or fitted == given or (label == column and not is_unit(fitted)):
        return values
    size = factor(given, fitted)
    if size is None or (size != 1 and _LOGARITHM.match(column)):
        raise InputError(f"{label!r} is in {given}, but the law was fitted in {fitted}. Give it in {fitted}.")
    notes.append(f"Converted {label!r} from {given} to {fitted}, in which the law was fitted.")
    return values * size


def group_numbers(wanted: Iterable[Any], labels: Sequence[Any]) -> list[int]:
    """The place of each label among a model's, whether given as it is or as text; -1 for an unknown one."""
    places = {key: place for place, label in enumerate(labels) for key in (str(label), label)}
    found = []
    for label in wanted:
        if label not in places and (key := str(label)) not in places:
            places[key] = _by_value(label, labels)
        found.append(places[label] if label in places else places[str(label)])
    return found


def _by_value(wanted: Any, labels: Sequence[Any]) -> int:
    """The number 0.5 is the label `0.50`, but the texts `1.1` and `1.10` are two."""
    same = [
        place
        for place, label in enumerate(labels)
        if isinstance(label, str) != isinstance(wanted, str) and _number(label) == _number(wanted)
    ]
    return same[0] if len(same) == 1 else -1


def _number(label: Any) -> float:
    with suppress(TypeError, ValueError):
        return float(label)
    return np.nan
