"""From what a user passes (arrays, a table or a file) to checked `Data`."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from biosym._api.arguments.arrays import as_table, exact_column, read_vector, refuse_any
from biosym._api.arguments.roles import check_unused, named_inputs, other_columns
from biosym._errors import InputError
from biosym._expressions import identifiers
from biosym._model.observations import LARGEST, Data, Factor
from biosym._support.wording import count
from biosym._tables import find_column
from biosym._tables.columns import origin_of
from biosym._tables.units import is_unit

MAX_ROWS = 10_000_000
MAX_INPUTS = 500
MAX_CELLS = 100_000_000


def read_data(X: Any, y: Any, x: Any = None, weights: Any = None, group: Any = None) -> Data:
    """`X` is an array, a table, a mapping or a path. `y`, `weights` and `group` are column names or values."""
    if x is None and weights is None and group is None and (data := _clean_curve(X, y)):
        return data
    table, named = as_table(X)
    notes = list(table.attrs.get("notes", ()))
    if not len(table):
        raise InputError("The data have no rows. Check the file, and any filter on it.")
    if y is None:
        raise InputError("Say what the response is: y is a column's name, or its values.")
    response, y_label, (target, censoring) = read_vector(table, y, "y")
    taken, weight_values = [y_label], None
    if weights is not None:
        _, weight_label, (weight_values, _) = read_vector(table, weights, "weights")
        taken.append(weight_label)
        refuse_any(table, weight_values < 0, "is negative in weights. Use 1/variance, or 0 to leave it out")
    group_name, codes, group_labels = "", None, list[Any]()
    if group is not None:
        group_name, group_label, codes, group_labels = _groups(table, group)
        taken.append(group_label)
    labels = named_inputs(table, x, y_label) if x is not None else other_columns(table, taken, named, notes)
    if len(table) > MAX_ROWS or len(labels) > MAX_INPUTS or len(table) * len(labels) > MAX_CELLS:
        raise InputError(
            f"The data have {len(table):,} rows and {len(labels):,} inputs. The limits are {MAX_ROWS:,} rows, "
            f"{MAX_INPUTS} inputs and {MAX_CELLS:,} cells; pass a sample of the rows, or name the inputs with x."
        )
    columns = [exact_column(table, label) for label in labels]

    checked = dict(zip(map(str, labels), columns, strict=True)) | {response: target}
    beside = {"weights": weight_values, group_name: codes}
    usable = _complete_rows(
        {name: each for name, each in beside.items() if each is not None} | checked, notes
    )
    if weight_values is not None and (ignored := usable & (weight_values == 0)).any():
        notes.append(f"Left out {count(ignored.sum(), 'row')} with weight 0.")
        usable &= ~ignored
    if not usable.any():
        raise InputError(f"No row is usable. {notes[-1]}")
    for name, values in checked.items():
        size = np.abs(values[usable]).max()
        if size > LARGEST or 0 < size < 1 / LARGEST:
            raise InputError(f"Column {name!r} reaches {size:.3g}, which cannot be fitted. Change its unit.")
        if np.ptp(values[usable]) == 0 and usable.sum() > 1:
            notes.append(
                f"{name!r} is the same in every row, so no law can {'explain' if name == response else 'use'} it."
            )
    check_unused(table, [*taken, *labels], usable, notes)

    order = np.flatnonzero(usable)
    if censoring[order].all():
        raise InputError(f"Every value of {response!r} is only a limit. A law needs some exact readings.")
    if limits := int(np.count_nonzero(censoring[order])):
        notes.append(f"Censored: {count(limits, 'row')} with only a limit for {response!r}, fitted as such.")
    keys = [*columns, target] if codes is None else [codes, *columns, target]
    order = order[_canonical_order([each[order] for each in (*keys, censoring)])]
    present, groups = ([0], None) if codes is None else np.unique(codes[order], return_inverse=True)
    return Data(
        X=np.column_stack([each[order] for each in columns]),
        y=target[order],
        columns=tuple(map(str, labels)),
        inputs=tuple(identifiers(map(str, labels))),
        response=response,
        rows=table.index.to_numpy()[order],
        censoring=censoring[order],
        weights=None if weight_values is None else weight_values[order] / weight_values[order].mean(),
        notes=tuple(notes),
        curves=groups,
        curve_count=len(present),
        group=Factor(group_name, tuple(group_labels[int(code)] for code in present), np.arange(len(present)))
        if codes is not None
        else None,
        origins={str(label): origin for label in labels if (origin := origin_of(table, label))},
        units={str(label): unit for label, unit in table.attrs.get("units", {}).items() if is_unit(unit)},
    )


def _clean_curve(X: Any, y: Any) -> Data | None:
    """Two plain vectors with nothing to report need no table, which would cost more than their fit."""
    if type(X) is not np.ndarray or type(y) is not np.ndarray or X.dtype != float or y.dtype != float:
        return None
    if y.ndim != 1 or X.shape not in (y.shape, (len(y), 1)) or not 1 < len(y) <= MAX_ROWS:
        return None
    both = np.array([y, X.ravel()])
    low, high = both.min(axis=1), both.max(axis=1)
    size = np.maximum(-low, high)
    if not ((low < high) & (size <= LARGEST) & (size >= 1 / LARGEST)).all():
        return None
    order = np.lexsort(both)
    return Data(both[1, order, None], y[order], ("x0",), ("x0",), "y", order, np.zeros(len(y), np.int8))


def _groups(table: pd.DataFrame, group: Any) -> tuple[str, Hashable, np.ndarray, list[Any]]:
    """The name, the column's label, each row's group number (NaN where missing) and the groups' labels."""
    if isinstance(group, str | int):
        label = find_column(table, group)
        name, values = str(label), table[label].to_numpy(dtype=object)
    else:
        label, name, values = None, "group", np.asarray(group, dtype=object)
    if values.shape != (len(table),):
        raise InputError(f"group must be one column's name, or a label for each of the {len(table)} rows.")
    codes, labels = pd.factorize(np.where(pd.isna(values), None, values), sort=True)
    codes = np.where(np.isin(codes, [-1, *np.flatnonzero(labels == "")]), np.nan, codes)
    if len(labels) == len(table) > 1:
        raise InputError(f"Every row has its own {name!r}. Group by a column whose labels repeat.")
    return name, label, codes, labels.tolist()


def _complete_rows(columns: Mapping[str, np.ndarray], notes: list[str]) -> np.ndarray:
    gaps = {name: np.isnan(values) for name, values in columns.items()}
    missing = np.logical_or.reduce(list(gaps.values()))
    if missing.any():
        where = ", ".join(f"{gap.sum()} in {name!r}" for name, gap in gaps.items() if gap.any())
        notes.append(f"Left out {count(missing.sum(), 'row')} with missing values ({where}).")
    return ~missing


def _canonical_order(columns: list[np.ndarray]) -> np.ndarray:
    """Sorted by the first input, then the next and so on, so that shuffled rows give the same result."""
    order = np.argsort(columns[0])
    return order if np.all(np.diff(columns[0][order])) else np.lexsort(columns[::-1])
