"""From what a user passes (arrays, lists of runs, a table or a file) to one table, and its columns' roles."""

import os
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from biosym._arguments.arrays import as_table
from biosym._arguments.roles import is_identifier
from biosym._errors import InputError
from biosym._support.checks import one_or_more
from biosym._tables.columns import find_column, is_numeric, numeric_column

_RUN, TIME = "<run>", "<time>"
_SPREAD = re.compile(r"(?<![a-z])(sd|sem|std|stdev|stderr)(?![a-z])")
_ALIKE = 0.02  # the variance between columns, as a share of that along them
_NAME_THEM = "Say which columns are states with states (--state on the command line)."


def gather(
    X: Any, t: Any, time: Any, run: Any, inputs: Any
) -> tuple[pd.DataFrame, Hashable, list[Hashable], list[Any]]:
    """One table; its time column, its run columns and its input columns.

    Inputs that were given as values, by name, become columns.
    """
    if isinstance(t, str) and time is None:
        t, time = None, t
    if (t is None) == (time is None):
        raise InputError("Say when the readings were taken: either t, the times, or time, a column's name.")
    X = list(X) if isinstance(X, np.ndarray) and X.ndim == 3 else X
    t = list(t) if isinstance(t, np.ndarray) and t.ndim == 2 and min(t.shape) > 1 else t
    if isinstance(X, pd.DataFrame):
        levels = [
            name for name in (time, *one_or_more(run)) if name and name in X.index.names and name not in X
        ]
        X = X.reset_index(levels) if levels else X
    loose = dict(inputs) if isinstance(inputs, Mapping) else {}
    if inputs is not None and not loose and not all(isinstance(each, str) for each in one_or_more(inputs)):
        raise InputError("inputs takes column names, or a mapping from each input's name to its values.")
    listed = isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], pd.DataFrame | Mapping)
    if listed or (t is not None and _holds_runs(t)) or (isinstance(X, list | tuple) and _shares_times(X, t)):
        if run is not None:
            raise InputError("X is already a list of runs. Leave run out, or pass one table.")
        table, runs = _stacked(X, t, loose), list[Hashable]([_RUN])
    else:
        table = _with_columns(as_table(X, run)[0] if run is not None else X, t, loose, "")
        runs = [find_column(table, name) for name in one_or_more(run)]
    labels = [find_column(table, name) for name in (loose or one_or_more(inputs))]
    return table, TIME if time is None else find_column(table, time), runs, labels


def _holds_runs(t: Any) -> bool:
    return isinstance(t, list | tuple) and len(t) > 0 and np.ndim(t[0]) > 0 and np.size(t[0]) > 1


def _shares_times(X: Sequence[Any], t: Any) -> bool:
    """Whether X lists runs that all have the times t, and not the rows of one run."""
    if t is None or not len(X) or not hasattr(X[0], "__len__"):
        return False
    return (
        hasattr(X[0], "shape") and len(X[0].shape) == 2 or (len(X) != np.size(t) and len(X[0]) == np.size(t))
    )


def _stacked(X: Any, t: Any, loose: Mapping[str, Any]) -> pd.DataFrame:
    count = len(X) if isinstance(X, list | tuple | np.ndarray) else 1
    times = t if t is not None and _holds_runs(t) else [t] * count
    for name, values in {"t": times, **loose}.items():
        if not hasattr(values, "__len__") or len(values) != count:
            raise InputError(f"X lists {count} runs, but {name} does not. Give one entry for each run.")
    tables = [
        _with_columns(X[i], times[i], {name: values[i] for name, values in loose.items()}, f" in run {i + 1}")
        for i in range(count)
    ]
    for i, table in enumerate(tables):
        if set(table.columns) != set(tables[0].columns):
            first, own = ([str(c) for c in each.columns if c != TIME] for each in (tables[0], table))
            raise InputError(
                f"Run {i + 1} has the columns {', '.join(own)}, but run 1 has {', '.join(first)}. "
                "Give every run the same states; one that was not measured may be all NaN."
            )
    return pd.concat([table.assign(**{_RUN: i + 1}) for i, table in enumerate(tables)])


def _with_columns(X: Any, t: Any, loose: Mapping[str, Any], place: str) -> pd.DataFrame:
    table = as_table(X)[0]
    for name, values in (dict(loose) if t is None else {TIME: t, **loose}).items():
        column = np.asarray(values.array if isinstance(values, pd.Series) else values)
        column = np.full(len(table), column) if name != TIME and not column.ndim else column
        if column.shape not in ((len(table),), (len(table), 1)):
            raise InputError(
                f"X has {len(table)} rows{place}, but {'t' if name == TIME else name} has shape {column.shape}. "
                "Give X a row for each time, and a column for each state."
            )
        table = table.assign(**{str(name): column.ravel()})
    return table


def state_columns(table: pd.DataFrame, X: Any, states: Any, taken: Sequence[Hashable]) -> dict[str, Hashable]:
    """Each state's name and its column. By default the states are the other numeric columns."""
    others = [label for label in table.columns if label not in taken]
    if isinstance(states, Mapping):
        chosen = {str(name): find_column(table, column) for name, column in states.items()}
    elif states is not None and not has_names(X):
        if len(one_or_more(states)) != len(others):
            raise InputError(f"X has {len(others)} columns, but states has {len(one_or_more(states))} names.")
        chosen = dict(zip(map(str, one_or_more(states)), others, strict=True))
    elif states is not None:
        chosen = {str(label): label for label in (find_column(table, name) for name in one_or_more(states))}
    else:
        chosen = {str(label): label for label in others if not has_names(X) or _holds_amounts(table, label)}
    if not chosen:
        raise InputError(
            "There is no numeric column beside the time. Add the readings, and name them with states."
        )
    for label in chosen.values():
        if label in taken:
            raise InputError(
                f"{label!r} is a state, and also the time, the run or an input. Give it one role."
            )
    return chosen


def _holds_amounts(table: pd.DataFrame, label: Hashable) -> bool:
    dated = table[label].ndim == 1 and table[label].dtype.kind in "mM"
    # `read_table` numbers the columns that it stacks under "replicate".
    passed_over = ["replicate", *table.attrs.get("origins", {})]
    return is_numeric(table, label) and not dated and label not in passed_over


def check_default_states(table: pd.DataFrame, states: Sequence[Hashable]) -> None:
    """A flask's number, a standard deviation or a replicate would each be fitted as a state of its own."""
    columns = np.array([numeric_column(table, label)[0] for label in states])
    for label, values in zip(states, columns, strict=True):
        repeats = np.count_nonzero(np.diff(np.sort(values))) < len(values) / 2
        if repeats and is_identifier(table, label, by_name=False):
            raise InputError(
                f"Column {label!r} looks like a label, not a measurement. If it tells the runs apart, name it "
                "with run (--run on the command line); otherwise name the states."
            )
        if len(states) > 1 and _SPREAD.search(str(label).lower()):
            raise InputError(f"Column {label!r} looks like the spread of other readings. {_NAME_THEM}")
    both = columns[:, np.isfinite(columns).all(axis=0)]
    if min(both.shape) > 1 and both.var(axis=0, ddof=1).mean() < _ALIKE * both.mean(axis=0).var():
        raise InputError(
            f"The columns {', '.join(map(repr, states[:6]))} agree like replicates of one state. "
            f"If so, put them one below another (--wide on the command line). {_NAME_THEM}"
        )


def has_names(X: Any) -> bool:
    X = X[0] if isinstance(X, list | tuple) and len(X) else X
    if isinstance(X, pd.DataFrame):
        return not isinstance(X.columns, pd.RangeIndex)
    return isinstance(X, str | os.PathLike | Mapping) or getattr(X, "name", None) is not None
