"""Keep the rows that have given values."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from biosym._errors import InputError, unknown_name
from biosym._tables import times
from biosym._tables.cells import fold, parse_reading, text_of, tidy_text
from biosym._tables.columns import find_column, unit_of
from biosym._tables.units import conversion
from biosym._tables.wells import well_name


def _matching(distinct: list[object], wanted: str, unit: str) -> list[object]:
    """The values that `wanted` spells: exactly, or else as a number, a date, a well or in another case."""
    exact: list[object] = [value for value in distinct if value == tidy_text(wanted)]
    if exact:
        return exact
    reading = parse_reading(tidy_text(wanted))
    number = np.nan
    if reading and not reading.censoring:
        number = reading.value * (conversion(reading.unit or unit, unit) or np.nan)
    moment = times.parse_dates([wanted], False)[0] if times.is_date(wanted) else None
    spellings = {fold(wanted), fold(well_name(wanted) or wanted)}
    return [
        value
        for value in distinct
        if fold(value) in spellings
        or (moment is not None and value == moment)
        or (isinstance(value, int | float) and abs(value - number) <= 1e-9 * abs(number))
    ]


def select_rows(table: pd.DataFrame, conditions: Iterable[str]) -> pd.DataFrame:
    """The rows that meet `COLUMN=VALUE` conditions. Several values for one column mean any of them."""
    allowed: dict[Hashable, list[object]] = {}
    asked = list(conditions)
    for condition in asked:
        name, equals, wanted = condition.partition("=")
        if not equals:
            raise InputError(f"Write the condition {condition!r} as COLUMN=VALUE, such as state=treated.")
        label = find_column(table, name)
        distinct = table[label].dropna().drop_duplicates().tolist()
        matches = _matching(distinct, wanted, unit_of(table, label))
        if not matches:
            known = map(text_of, distinct[:1000])
            raise unknown_name(str(label), wanted, known)
        allowed.setdefault(label, []).extend(matches)
    if not allowed:
        return table
    kept = table[np.logical_and.reduce([table[label].isin(values) for label, values in allowed.items()])]
    if kept.empty:
        raise InputError(f"No row has {' and '.join(asked)} together. Leave out one of the conditions.")
    sentence = f"Kept the {len(kept):,} of {len(table):,} rows with {', '.join(asked)}."
    kept.attrs["notes"] = [*table.attrs.get("notes", []), sentence]
    return kept
