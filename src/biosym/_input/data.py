"""From what a user passes (arrays, a table or a file) to checked `Data`."""

import os
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._expressions import identifiers
from biosym._records import LARGEST, Data
from biosym._tables import find_column, is_numeric, numeric_column, read_table
from biosym._tables.columns import origin_of
from biosym._tables.units import is_unit

MAX_ROWS = 10_000_000
MAX_INPUTS = 500
MAX_CELLS = 100_000_000

_IDENTIFIER_WORDS = {
    "id",
    "row",
    "index",
    "idx",
    "rep",
    "replicate",
    "subject",
    "sample",
    "patient",
    "unnamed",
}
_IDENTIFIER_WORDS |= {
    "animal",
    "run",
    "well",
    "plate",
    "batch",
    "trial",
    "group",
    "no",
    "nr",
    "obs",
    "rownames",
}
_PLATE_EXTRAS = ("value", "channel", "temperature", "raw", "percent_of_control")
_QUANTITY = re.compile(r"^(t|x\d*)$|time|day|hour|week|month|year|min|age|dose|conc|temp|cycle|generation")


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
    response, y_label, (target, censoring) = _vector(table, y, "y")
    taken, weight_values = [y_label], None
    if weights is not None:
        _, weight_label, (weight_values, _) = _vector(table, weights, "weights")
        taken.append(weight_label)
        _refuse_any(table, weight_values < 0, "is negative in weights. Use 1/variance, or 0 to leave it out")
    group_name, codes, group_labels = "", None, list[Any]()
    if group is not None:
        group_name, group_label, codes, group_labels = _groups(table, group)
        taken.append(group_label)
    labels = _named_inputs(table, x, y_label) if x is not None else _other_columns(table, taken, named, notes)
    if len(table) > MAX_ROWS or len(labels) > MAX_INPUTS or len(table) * len(labels) > MAX_CELLS:
        raise InputError(
            f"The data have {len(table):,} rows and {len(labels):,} inputs. The limits are {MAX_ROWS:,} rows, "
            f"{MAX_INPUTS} inputs and {MAX_CELLS:,} cells; pass a sample of the rows, or name the inputs with x."
        )
    columns = [_exact(table, label) for label in labels]

    checked = dict(zip(map(str, labels), columns, strict=True)) | {response: target}
    beside = {"weights": weight_values, group_name: codes}
    usable = _complete_rows(
        {name: each for name, each in beside.items() if each is not None} | checked, notes
    )
    if weight_values is not None and (ignored := usable & (weight_values == 0)).any():
        notes.append(f"Left out {_rows(ignored.sum())} with weight 0.")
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
    unused = [label for label in table.columns if label not in (*taken, *labels)]
    if plate_column(table, "well") is not None:
        unused = _check_plate(table, unused, usable, notes)
    if hidden := [repr(label) for label in unused if _may_hide_groups(table[label])]:
        notes.append(f"Not used: {', '.join(hidden)}. If these label groups, their rows are pooled here.")

    order = np.flatnonzero(usable)
    if censoring[order].all():
        raise InputError(f"Every value of {response!r} is only a limit. A law needs some exact readings.")
    if limits := int(np.count_nonzero(censoring[order])):
        notes.append(f"Censored: {_rows(limits)} with only a limit for {response!r}, fitted as such.")
    keys = [*columns, target] if codes is None else [codes, *columns, target]
    order = order[_canonical_order([each[order] for each in (*keys, censoring)])]
    present, groups = (None, None) if codes is None else np.unique(codes[order], return_inverse=True)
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
        group=group_name,
        groups=groups,
        labels=() if present is None else tuple(group_labels[int(code)] for code in present),
        origins={str(label): origin for label in labels if (origin := origin_of(table, label))},
        units={str(label): unit for label, unit in table.attrs.get("units", {}).items() if is_unit(unit)},
    )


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


def as_table(X: Any) -> tuple[pd.DataFrame, bool]:
    """The inputs as a table, and whether the user gave its columns names."""
    if isinstance(X, str | os.PathLike):
        return read_table(X), True
    if isinstance(X, pd.Series):
        X = X.to_frame("x0" if X.name is None else X.name)
    if isinstance(X, Mapping):
        lengths = {name: np.size(values) for name, values in X.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"The columns differ in length: {lengths}. Give each one value per row.")
        X = pd.DataFrame({name: np.ravel(values) for name, values in X.items()})
    if isinstance(X, pd.DataFrame) and not isinstance(X.columns, pd.RangeIndex):
        return X, True
    array = _array(X, "X")
    if array.ndim not in (1, 2):
        raise InputError(f"X has shape {array.shape}. Give a list of values, or a row per measurement.")
    array = array[:, None] if array.ndim == 1 else array
    names = [f"x{i}" for i in range(array.shape[1])]
    return pd.DataFrame(
        array, columns=names, index=X.index if isinstance(X, pd.DataFrame) else None, copy=False
    ), False


def _array(values: Any, name: str) -> np.ndarray:
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(
            f"The rows of {name} differ in length. Give each the same number of values."
        ) from None
    if array.dtype.kind == "c":
        raise InputError(f"{name} holds complex numbers. Pass their real part or their size.")
    return array


def _vector(
    table: pd.DataFrame, given: Any, role: str
) -> tuple[str, Hashable, tuple[np.ndarray, np.ndarray]]:
    """The name, the column's label (None for loose values), and the numbers with their censoring."""
    if isinstance(given, str | int):
        label = find_column(table, given)
        return str(label), label, numeric_column(table, label)
    values = _array(given, role)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape != (len(table),):
        raise InputError(
            f"X has {len(table)} rows, but {role} has shape {values.shape}. Give one value per row."
        )
    label = given.name if isinstance(given, pd.Series) and given.name is not None else role
    if isinstance(given, pd.Series) and not given.index.equals(table.index):
        relabelled = not isinstance(table.index, pd.RangeIndex) and not isinstance(given.index, pd.RangeIndex)
        if relabelled and set(given.index) == set(table.index):
            raise InputError(
                f"X and {role} hold the same row labels in different orders. Sort both by index."
            )
    own = isinstance(given, pd.Series) and label in table.columns and given.equals(table[label])
    return (
        str(label),
        label if own else None,
        numeric_column(pd.DataFrame({label: values}, table.index), label),
    )


def _named_inputs(table: pd.DataFrame, x: Any, y_label: Hashable) -> list[Hashable]:
    names = [x] if isinstance(x, str) or not hasattr(x, "__iter__") else list(x)
    labels = list(dict.fromkeys(find_column(table, name) for name in names))
    if not labels:
        raise InputError("x is empty. Name at least one input column.")
    if y_label in labels:
        raise InputError(f"{y_label!r} is both an input and the response. Take it out of x.")
    return labels


def _other_columns(
    table: pd.DataFrame, taken: Sequence[Hashable], named: bool, notes: list[str]
) -> list[Hashable]:
    passed_over = (*taken, *_beside_readings(table))
    others = [label for label in table.columns if label not in passed_over]
    choice = named and (len(others) > 1 or len(passed_over) > len(taken))
    labels = [label for label in others if is_numeric(table, label)] if choice else others
    if not labels:
        raise InputError("There is no numeric column beside the response. Add the input, and name it with x.")
    if named:
        for label in labels:
            if is_identifier(table, label, alone=len(labels) == 1):
                rest = ", ".join(repr(each) for each in labels if each != label) or repr(label)
                raise InputError(
                    f"Column {label!r} looks like an identifier, not a measurement. "
                    f"Name the inputs with x (--x on the command line), for example from: {rest}."
                )
        notes.append(f"Inputs: {', '.join(map(str, labels))}.")
    return labels


def is_identifier(table: pd.DataFrame, label: Hashable, alone: bool) -> bool:
    """Whole numbers under a name such as `subject`, or that count 1, 2, 3 under a name that says nothing."""
    values = np.unique(numeric_column(table, label)[0])
    values = values[~np.isnan(values)]
    if len(values) < 2 or np.any(values % 1):
        return False
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(label)).lower()
    if _IDENTIFIER_WORDS & set(re.findall("[a-z]+", name)) or name.strip() in ("", "#"):
        return True
    counts = values[-1] - values[0] == len(values) - 1 and (
        values[0] == 1 or (values[0] == 0 and len(values) == len(table))
    )
    return bool(counts) and not alone and not _QUANTITY.search(name)


def _exact(table: pd.DataFrame, label: Hashable) -> np.ndarray:
    values, censoring = numeric_column(table, label)
    _refuse_any(
        table,
        censoring != 0,
        f"gives only a limit for the input {label!r}. Write a number, or leave it empty",
    )
    return values


def _refuse_any(table: pd.DataFrame, faulty: np.ndarray, problem: str) -> None:
    if faulty.any():
        raise InputError(f"Row {table.index[np.argmax(faulty)]} {problem}.")


def _complete_rows(columns: Mapping[str, np.ndarray], notes: list[str]) -> np.ndarray:
    gaps = {name: np.isnan(values) for name, values in columns.items()}
    missing = np.logical_or.reduce(list(gaps.values()))
    if missing.any():
        where = ", ".join(f"{gap.sum()} in {name!r}" for name, gap in gaps.items() if gap.any())
        notes.append(f"Left out {_rows(missing.sum())} with missing values ({where}).")
    return ~missing


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (int(count) != 1)}"


def _may_hide_groups(column: Any) -> bool:
    """Text that varies, or numbers that repeat."""
    if column.ndim > 1:
        return False
    distinct = column.iloc[:: 1 + len(column) // 10_000].astype(str).nunique()
    return distinct > 1 and (column.dtype.kind not in "iufmM" or 2 * distinct <= min(len(column), 5000))


def _canonical_order(columns: list[np.ndarray]) -> np.ndarray:
    """Sorted by the first input, then the next and so on, so that shuffled rows give the same result."""
    order = np.argsort(columns[0])
    return order if np.all(np.diff(columns[0][order])) else np.lexsort(columns[::-1])


def response_values(X: Any, y: Any, rows: int) -> np.ndarray:
    """Observed values to compare predictions with: `y` itself, or that column of `X`."""
    return _vector(as_table(X)[0] if isinstance(y, str) else pd.DataFrame(index=range(rows)), y, "y")[2][0]
