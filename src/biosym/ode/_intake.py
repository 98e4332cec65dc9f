"""From what a user passes (arrays, lists of runs, a table or a file) to checked `Courses`."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._expressions import identifiers
from biosym._input.arrays import as_table
from biosym._input.roles import is_identifier
from biosym._records import LARGEST
from biosym._tables import find_column, is_numeric, numeric_column
from biosym.ode._courses import Courses

MAX_ROWS = 200_000
MAX_RUNS = 2000
MAX_VARIABLES = 12

_UNLIKE_REPLICATES = 0.3  # of a state's variance
_RUN, _TIME = "<run>", "<time>"


def names_in(given: Any) -> list[Any]:
    if given is None:
        return []
    return [given] if isinstance(given, str) or not hasattr(given, "__iter__") else list(given)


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
    loose = dict(inputs) if isinstance(inputs, Mapping) else {}
    if inputs is not None and not loose and not all(isinstance(each, str) for each in names_in(inputs)):
        raise InputError("inputs takes column names, or a mapping from each input's name to its values.")
    listed = isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], pd.DataFrame | Mapping)
    if listed or (t is not None and _holds_runs(t)) or (isinstance(X, list | tuple) and _shares_times(X, t)):
        if run is not None:
            raise InputError("X is already a list of runs. Leave run out, or pass one table.")
        table, runs = _stacked(X, t, loose), list[Hashable]([_RUN])
    else:
        table = _with_columns(X, t, loose, "")
        runs = [find_column(table, name) for name in names_in(run)]
    labels = [find_column(table, name) for name in (loose or names_in(inputs))]
    return table, _TIME if time is None else find_column(table, time), runs, labels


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
            first, own = ([str(c) for c in each.columns if c != _TIME] for each in (tables[0], table))
            raise InputError(
                f"Run {i + 1} has the columns {', '.join(own)}, but run 1 has {', '.join(first)}. "
                "Give every run the same states; one that was not measured may be all NaN."
            )
    return pd.concat([table.assign(**{_RUN: i + 1}) for i, table in enumerate(tables)])


def _with_columns(X: Any, t: Any, loose: Mapping[str, Any], place: str) -> pd.DataFrame:
    table = as_table(X)[0]
    for name, values in (dict(loose) if t is None else {_TIME: t, **loose}).items():
        column = np.asarray(values.array if isinstance(values, pd.Series) else values)
        column = np.full(len(table), column) if name != _TIME and not column.ndim else column
        if column.shape not in ((len(table),), (len(table), 1)):
            raise InputError(
                f"X has {len(table)} rows{place}, but {'t' if name == _TIME else name} has shape {column.shape}. "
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
        if len(names_in(states)) != len(others):
            raise InputError(f"X has {len(others)} columns, but states has {len(names_in(states))} names.")
        chosen = dict(zip(map(str, names_in(states)), others, strict=True))
    elif states is not None:
        chosen = {str(label): label for label in (find_column(table, name) for name in names_in(states))}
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
    return is_numeric(table, label) and not dated and label not in table.attrs.get("origins", {})


def refuse_labels(table: pd.DataFrame, states: Iterable[Hashable]) -> None:
    """A flask's number among the default states would be fitted as if it were a measurement."""
    for label in states:
        values = numeric_column(table, label)[0]
        if (
            is_identifier(table, label, alone=False)
            and np.count_nonzero(np.diff(np.sort(values))) < len(values) / 2
        ):
            raise InputError(
                f"Column {label!r} looks like a label, not a measurement. If it tells the runs apart, name it "
                "with run (--run on the command line); otherwise name the states."
            )


def has_names(X: Any) -> bool:
    X = X[0] if isinstance(X, list | tuple) and len(X) else X
    if isinstance(X, pd.DataFrame):
        return not isinstance(X.columns, pd.RangeIndex)
    return isinstance(X, str | os.PathLike | Mapping) or getattr(X, "name", None) is not None


def read_courses(
    table: pd.DataFrame,
    time: Hashable,
    runs: Sequence[Hashable],
    states: Mapping[str, Hashable | None],
    inputs: Mapping[str, Hashable],
) -> Courses:
    """`states` and `inputs` map names to columns. A state without one is unobserved."""
    notes = list(table.attrs.get("notes", ()))
    if not len(table):
        raise InputError("The data have no rows. Check the file, and any filter on it.")
    if len(table) > MAX_ROWS or len(states) + len(inputs) > MAX_VARIABLES:
        raise InputError(
            f"The data have {len(table):,} rows and {len(states) + len(inputs)} states and inputs. The limits are "
            f"{MAX_ROWS:,} and {MAX_VARIABLES}: thin the rows, or name fewer columns with states. "
            "Wells or flasks go one below another, with a column for run."
        )
    blank = np.full(len(table), np.nan), np.zeros(len(table), np.int8)
    columns = [blank if label is None else numeric_column(table, label) for label in states.values()]
    readings, censoring = (np.column_stack(each) for each in zip(*columns, strict=True))
    times, *drivers = (_exact(table, label) for label in (time, *inputs.values()))
    for name, values in zip([*states, *inputs], [*readings.T, *drivers], strict=True):
        size = np.fmax.reduce(np.abs(values))
        if size > LARGEST**0.25 or 0 < size < LARGEST**-0.25:
            raise InputError(f"Column {name!r} reaches {size:.3g}, which cannot be fitted. Change its unit.")

    labels, which = _run_labels(table, runs)
    placed = ~np.isnan(times) & (which >= 0)
    if not placed.all():
        notes.append(
            f"Left out {np.sum(~placed):,} of the rows, which have no time{' or no run' * bool(runs)}."
        )
    labels, which = _usable_runs(labels, np.where(placed, which, -1), times, readings, notes)
    rows = np.flatnonzero(which >= 0)
    rows = rows[np.lexsort((*readings[rows].T, times[rows], which[rows]))]
    courses = Courses(
        times=times[rows],
        readings=readings[rows],
        censoring=censoring[rows],
        drivers=np.column_stack([np.empty((len(table), 0)), *drivers])[rows],
        edges=np.searchsorted(which[rows], np.arange(len(labels) + 1)),
        runs=tuple(labels),
        states=tuple(identifiers([*states, *inputs])[: len(states)]),
        inputs=tuple(identifiers([*states, *inputs])[len(states) :]),
        columns=tuple(map(str, [*states, *inputs])),
        time="t" if time == _TIME else str(time),
        headers=tuple(map(str, [*states.values(), *inputs.values()])),
    )
    _check_inputs(courses)
    used = [time, *runs, *states.values(), *inputs.values()]
    unused = [label for label in table.columns if label not in used]
    if unused and not runs:
        _check_replicates(courses, unused)
    return replace(courses, notes=(*notes, *_remarks(courses, unused)))


def _exact(table: pd.DataFrame, label: Hashable) -> np.ndarray:
    values, censoring = numeric_column(table, label)
    if censoring.any():
        raise InputError(
            f"Row {table.index[np.argmax(censoring != 0)]} gives only a limit for {label!r}. "
            "Write a number, or leave it empty."
        )
    return values


def _run_labels(table: pd.DataFrame, runs: Sequence[Hashable]) -> tuple[list[str], np.ndarray]:
    """The runs' labels in order, and each row's run, or -1."""
    if not runs:
        return ["1"], np.zeros(len(table), int)
    cells = table[list(runs)].map(lambda cell: (cell.strip() or None) if isinstance(cell, str) else cell)
    groups = cells.groupby(list(runs), sort=True, observed=True)
    if groups.ngroups > MAX_RUNS:
        raise InputError(
            f"There are {groups.ngroups:,} runs; the limit is {MAX_RUNS:,}. Check the run column."
        )
    labels = [
        ", ".join(f"{part:g}" if isinstance(part, float) else str(part) for part in key) for key, _ in groups
    ]
    return labels, groups.ngroup().fillna(-1).to_numpy(int)


def _usable_runs(
    labels: list[str], which: np.ndarray, times: np.ndarray, readings: np.ndarray, notes: list[str]
) -> tuple[list[str], np.ndarray]:
    """Without the runs that show no change, since they were read at fewer than two times."""
    read = (which >= 0) & ~np.isnan(readings).all(axis=1)
    counts = pd.Series(times[read]).groupby(which[read]).nunique().reindex(range(len(labels)), fill_value=0)
    usable = counts.to_numpy() > 1
    if not usable.any():
        raise InputError(
            "No run has readings at two different times. Check the time column, and the run column."
        )
    if not usable.all():
        short = ", ".join(label for label, kept in zip(labels, usable, strict=True) if not kept)
        notes.append(f"Left out the runs with readings at fewer than two times: {short}.")
    places = np.append(np.where(usable, np.cumsum(usable) - 1, -1), -1)
    return [label for label, kept in zip(labels, usable, strict=True) if kept], places[which]


def _check_inputs(courses: Courses) -> None:
    for label, rows in zip(courses.runs, courses.slices, strict=True):
        for name, values in zip(courses.columns[len(courses.states) :], courses.drivers[rows].T, strict=True):
            if np.isnan(values).all():
                raise InputError(f"The input {name!r} has no value in run {label}. Give it one, such as 0.")
            known = pd.Series(values).groupby(courses.times[rows]).agg(["min", "max"]).dropna()
            differs = (known["max"] - known["min"] > 0.2 * np.ptp(values[~np.isnan(values)])).to_numpy()
            if differs.mean() > 0.5:
                raise InputError(
                    f"The input {name!r} has several values at time {known.index[differs][0]:g}. "
                    "Name the column that tells the runs apart with run (--run on the command line)."
                )


def _check_replicates(courses: Courses, unused: Sequence[Hashable]) -> None:
    """Readings at one time that differ about as much as all of them do come from different runs."""
    table = pd.DataFrame(courses.readings)
    groups = table.groupby(courses.times)
    if len(table) > 1.5 * groups.ngroups and (groups.var().mean() > _UNLIKE_REPLICATES * table.var()).any():
        raise InputError(
            "Readings at the same time differ too much to be replicates. Name the column that tells the runs "
            f"apart with run (--run on the command line), from: {', '.join(map(repr, unused))}. "
            "If they are replicates, leave those columns out of the table."
        )


def _remarks(courses: Courses, unused: Sequence[Hashable]) -> list[str]:
    notes = []
    for name, values in zip(courses.columns, courses.readings.T, strict=False):
        known = values[~np.isnan(values)]
        if 0 < len(known) < len(values):
            notes.append(f"{name!r} is missing in {len(values) - len(known):,} of {len(values):,} rows.")
        if len(known) and np.ptp(known) == 0:
            notes.append(f"{name!r} is the same in every row.")
    for name, held, values in zip(
        courses.columns[len(courses.states) :], courses.settings, courses.driven.T, strict=True
    ):
        if any(np.ptp(values[rows]) for rows in courses.slices) and name != courses.time:
            notes.append(
                f"{name!r} is {'held until its next reading' if held else 'joined by straight lines'}."
            )
    if limits := np.count_nonzero(courses.censoring):
        notes.append(
            f"{limits:,} of the readings are limits; they count only where the trajectory passes them."
        )
    repeats = sum(len(courses.times[rows]) - len(np.unique(courses.times[rows])) for rows in courses.slices)
    if repeats:
        hint = f" If {unused[0]!r} or another column tells runs apart, name it with run." if unused else ""
        notes.append(f"Readings at the same time are taken as replicates of one trajectory.{hint}")
    return notes
