"""Which of a table's columns are the inputs, and what the unused ones say about pooling its rows."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._support.checks import one_or_more
from biosym._tables.columns import find_column, is_numeric, numeric_column

_IDENTIFIER = re.compile(
    r"(?<![a-z])(id|row|rownames|index|idx|no|nr|obs|rep|replicate|subject|sample|patient|animal|run|well|plate"
    r"|batch|trial|group|unnamed)([\W\d_]|num(ber)?)*$"
)
_QUANTITY = re.compile(r"^(t|x\d*)$|time|day|hour|week|month|year|min|age|dose|conc|temp|cycle|generation")
_SCATTER = re.compile(r"\b(SE|se|(?i:sd|sem|stdev|stddev|stderr|std\W*(dev\w*|err\w*|$)))\b")
_PLATE_EXTRAS = ("value", "channel", "temperature", "raw", "percent_of_control")


def named_inputs(table: pd.DataFrame, x: Any, y_label: Hashable) -> list[Hashable]:
    labels = list(dict.fromkeys(find_column(table, name) for name in one_or_more(x)))
    if not labels:
        raise InputError("x is empty. Name at least one input column.")
    if y_label in labels:
        raise InputError(f"{y_label!r} is both an input and the response. Take it out of x.")
    return labels


def other_columns(
    table: pd.DataFrame, taken: Sequence[Hashable], named: bool, notes: list[str]
) -> list[Hashable]:
    passed_over = [*taken, *_beside_readings(table)]
    if "replicate" in table and len(table.columns) > 2:  # as `read_table` numbers the columns that it stacks
        passed_over.append("replicate")
    others = [label for label in table.columns if label not in passed_over]
    choice = named and (len(others) > 1 or len(passed_over) > len(taken))
    labels = [label for label in others if is_numeric(table, label)] if choice else others
    if not labels:
        raise InputError("There is no numeric column beside the response. Add the input, and name it with x.")
    if named:
        for label in labels:
            alone = len(labels) == 1
            scatter = not alone and _SCATTER.search(str(label).replace("_", " "))
            if scatter or is_identifier(table, label, by_name=alone or table[label].duplicated().any()):
                rest = ", ".join(repr(each) for each in labels if each != label) or repr(label)
                raise InputError(
                    f"Column {label!r} looks like {'an error bar' if scatter else 'an identifier'}, not a "
                    f"measurement. Name the inputs with x (--x on the command line), for example from: {rest}."
                )
        notes.append(f"Inputs: {', '.join(map(str, labels))}.")
    return labels


def is_identifier(table: pd.DataFrame, label: Hashable, by_name: bool) -> bool:
    """Whole numbers under a name such as `subject`. Unless `by_name`, also 1, 2, 3 under one that says nothing."""
    values = np.unique(numeric_column(table, label)[0])
    values = values[~np.isnan(values)]
    if len(values) < 2 or np.any(values % 1):
        return False
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(label)).lower()
    if _IDENTIFIER.search(name) or name.strip() in ("", "#"):
        return True
    counts = values[-1] - values[0] == len(values) - 1 and (
        values[0] == 1 or (values[0] == 0 and len(values) == len(table))
    )
    return bool(counts) and not by_name and not _QUANTITY.search(name)


def check_unused(table: pd.DataFrame, used: Sequence[Hashable], usable: np.ndarray, notes: list[str]) -> None:
    unused = [label for label in table.columns if label not in used]
    if plate_column(table, "well") is not None:
        unused = _check_plate(table, unused, usable, notes)
    if hidden := [repr(label) for label in unused if _may_hide_groups(table[label])]:
        notes.append(f"Not used: {', '.join(hidden)}. If these label groups, their rows are pooled here.")


def _may_hide_groups(column: Any) -> bool:
    """Text that varies, or numbers that repeat."""
    if column.ndim > 1:
        return False
    distinct = column.iloc[:: 1 + len(column) // 10_000].astype(str).nunique()
    return distinct > 1 and (column.dtype.kind not in "iufmM" or 2 * distinct <= min(len(column), 5000))


def plate_column(table: pd.DataFrame, name: str) -> Hashable:
    """The label of the one column with this name in any case, or None."""
    found = [label for label in table.columns if str(label).strip().lower() == name]
    return found[0] if len(found) == 1 else None


def _beside_readings(table: pd.DataFrame) -> list[Hashable]:
    """A plate's columns that describe or restate its readings."""
    if plate_column(table, "well") is None or plate_column(table, "value") is None:
        return []
    return [label for name in _PLATE_EXTRAS if (label := plate_column(table, name)) is not None]


def _check_plate(
    table: pd.DataFrame, unused: list[Hashable], usable: np.ndarray, notes: list[str]
) -> list[Hashable]:
    """Refuses to pool channels, and says when wells are pooled. Returns the other unused columns."""
    well, channel = plate_column(table, "well"), plate_column(table, "channel")
    if channel in unused and len(names := table[channel][usable].unique()) > 1:
        raise InputError(
            f"The plate has {len(names)} channels ({', '.join(map(str, names[:12]))}), which measure different "
            f"things. Keep one, as with --where '{channel}={names[0]}', or fit each curve with `biosym batch`."
        )
    if well in unused and 1 < (wells := table[well][usable].nunique()) < usable.sum():
        notes.append(
            f"The readings of {wells:,} wells are pooled. To fit each on its own, use `biosym batch` or "
            "discover_each."
        )
    return [label for label in unused if label not in (well, *_beside_readings(table))]
