"""Describe each column of a table in a few words."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._support.wording import count, some
from biosym._tables.columns import is_numeric, numeric_column, unit_of


def describe_columns(table: pd.DataFrame) -> list[dict[str, object]]:
    # pandas copies the attributes with every column that is taken, so each column gets only its own.
    bare, described = table.copy(deep=False), []
    bare.attrs = {}
    for label, series in bare.items():
        alone = series.to_frame()
        for key in ("units", "places", "origins"):
            alone.attrs[key] = {label: table.attrs[key][label]} if label in table.attrs[key] else {}
        described.append(_describe(alone, label))
    return described


def _describe(table: pd.DataFrame, label: Hashable) -> dict[str, object]:
    """A column's kind, unit, range or labels, and its counts of missing and censored cells."""
    series = table[label]
    kind, holds, censored = "labels", "", 0
    if series.isna().all():
        kind = "empty"
    elif series.dtype.kind == "M":
        kind, holds = "dates", f"{series.min()} to {series.max()}".replace(" 00:00:00", "")
    elif is_numeric(table, label):
        try:
            values, censoring = numeric_column(table, label)
            kind, holds = "numbers", f"{np.nanmin(values):.6g} to {np.nanmax(values):.6g}"
            censored = int(np.count_nonzero(censoring))
        except InputError as error:
            kind, holds = "unusable", str(error)
    else:
        distinct = series.dropna().unique()
        holds = f"{count(len(distinct), 'label')}: {some(distinct, 4)}"
    return {
        "name": str(label),
        "kind": kind,
        "unit": unit_of(table, label) if kind != "labels" else "",
        "missing": int(series.isna().sum()),
        "censored": censored,
        "holds": holds,
    }
