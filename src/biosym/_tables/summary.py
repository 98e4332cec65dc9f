"""Describe each column of a table in a few words."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._tables.columns import is_numeric, numeric_column, unit_of
from biosym._tables.sheet import count, some


def describe_column(table: pd.DataFrame, label: Hashable) -> dict[str, object]:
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
        holds = f"{count(len(distinct), 'label')}: {some(distinct[:4])}{', ...' * (len(distinct) > 4)}"
    return {
        "name": str(label),
        "kind": kind,
        "unit": unit_of(table, label) if kind != "labels" else "",
        "missing": int(series.isna().sum()),
        "censored": censored,
        "holds": holds,
    }
