"""New inputs for a fitted model, matched to its symbols by name or by position."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from biosym._api.arguments.records import holds_records
from biosym._errors import InputError


def with_names(X: Any) -> Any:
    """A file, a list of records or a structured array as a table. Anything else needs no pandas."""
    if holds_records(X) or (isinstance(X, str | os.PathLike) and os.path.isfile(X)):
        from biosym._api.arguments.arrays import as_table

        return as_table(X)[0]
    return X


def bind(
    X: Any,
    columns: Sequence[str],
    symbols: Sequence[str],
    used: Sequence[str],
    origins: Mapping[str, tuple[str, str]] | None = None,
) -> tuple[dict[str, Any], int]:
    """The values of the `used` symbols, and the number of rows. Dates count from the fitted data's `origins`."""
    if origins and len(columns) == 1 and not isinstance(X, Mapping) and not hasattr(X, "columns"):
        X = {columns[0]: X}
    is_series = hasattr(X, "keys") and getattr(X, "ndim", 2) == 1
    if (
        hasattr(X, "keys")
        and not (is_series and len(columns) == 1)
        and not all(isinstance(k, int) for k in X.keys())
    ):
        return _by_name(X, {s: c for s, c in zip(symbols, columns, strict=True) if s in used}, origins or {})
    try:
        array = np.asarray(X, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold numbers, the same count in each row: {error}.") from None
    if array.ndim < 2:
        array = array.reshape(-1, 1) if len(columns) == 1 else array.reshape(1, -1)
    if array.shape[1:] != (len(columns),):
        raise InputError(f"X has shape {np.shape(X)}, but needs a column for each of: {', '.join(columns)}.")
    return dict(zip(symbols, array.T, strict=True)), len(array)


def _by_name(
    X: Any, wanted: dict[str, str], origins: Mapping[str, tuple[str, str]]
) -> tuple[dict[str, Any], int]:
    import pandas as pd

    from biosym._tables import find_column, numeric_column

    if not isinstance(X, pd.DataFrame):
        try:
            X = pd.DataFrame(
                dict(zip(X.keys(), np.broadcast_arrays(*(np.ravel(X[k]) for k in X.keys())), strict=True))
            )
        except ValueError:
            raise InputError("The inputs differ in length. Give each one value, or one per row.") from None
    labels = {s: s if s in X.columns and c not in X.columns else find_column(X, c) for s, c in wanted.items()}
    if origins:
        X = X.copy(deep=False)
        X.attrs["origins"] = {labels[symbol]: origins.get(column) for symbol, column in wanted.items()}
    return {symbol: numeric_column(X, label)[0] for symbol, label in labels.items()}, len(X)


def group_numbers(wanted: Iterable[Any], labels: Sequence[Any]) -> list[int]:
    """The place of each label among a model's, whether given as it is or as text; -1 for an unknown one."""
    places = {_spelling(label): place for place, label in enumerate(labels)}
    places |= {key: place for place, label in enumerate(labels) for key in (str(label), label)}
    return [
        places[label] if label in places else places.get(str(label), places.get(_spelling(label), -1))
        for label in wanted
    ]


def _spelling(label: Any) -> str:
    """A column of whole numbers turns into floats where it has a gap, and into text where it has a word."""
    return str(label).removesuffix(".0")
