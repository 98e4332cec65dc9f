"""From a table to checked `Courses`, with notes on what was assumed or left out."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from biosym._api.arguments.arrays import exact_column
from biosym._api.arguments.runs import TIME
from biosym._errors import InputError
from biosym._expressions import identifiers
from biosym._model.dynamics.courses import Courses, run_label
from biosym._model.noise import possible_kind
from biosym._model.observations import LARGEST, Factor
from biosym._model.settings import Options
from biosym._tables import numeric_column

MAX_ROWS = 200_000
MAX_RUNS = 2000
MAX_VARIABLES = 12

_UNLIKE_REPLICATES = 0.3  # of a state's variance


def read_courses(
    table: pd.DataFrame,
    time: Hashable,
    runs: Sequence[Hashable],
    states: Mapping[str, Hashable | None],
    inputs: Mapping[str, Hashable],
    group: Hashable = None,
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
    times, *drivers = (exact_column(table, label) for label in (time, *inputs.values()))
    for name, values in zip([*states, *inputs], [*readings.T, *drivers], strict=True):
        size = np.fmax.reduce(np.abs(values))
        if size > LARGEST**0.25 or 0 < size < LARGEST**-0.25:
            raise InputError(f"Column {name!r} reaches {size:.3g}, which cannot be fitted. Change its unit.")

    if group is not None and (not runs or (table.groupby(list(runs))[group].nunique() > 1).any()):
        runs = [group, *runs]
    labels, which = _run_labels(table, runs)
    if group is not None:
        which = np.where(table[group].isna(), -1, which)
    placed = ~np.isnan(times) & (which >= 0)
    if not placed.all():
        notes.append(
            f"Left out {np.sum(~placed):,} of the rows, which have no time{' or no run' if runs else ''}."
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
        time="t" if time == TIME else str(time),
        headers=tuple(map(str, [*states.values(), *inputs.values()])),
    )
    if group is not None:
        places, names = pd.factorize(table[group].to_numpy(dtype=object)[rows[courses.edges[:-1]]], sort=True)
        courses = replace(courses, group=Factor(str(group), tuple(names.tolist()), places))
    _check_inputs(courses)
    used = [time, group, *runs, *states.values(), *inputs.values()]
    unused = [label for label in table.columns if label not in used]
    if unused and not runs:
        _check_replicates(courses, unused)
    return replace(courses, notes=(*notes, *_remarks(courses, unused)))


def for_courses(options: Options, courses: Courses) -> Options:
    """A state may start from nothing, so noise that is called proportional gets a floor where it needs one."""
    return replace(options, noise=possible_kind(options.noise, courses.readings[courses.seen]))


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
    return [run_label(key) for key, _ in groups], groups.ngroup().fillna(-1).to_numpy(int)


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
            "If one of those names the states, give each state a column of its own instead. "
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
        notes.append(f"{limits:,} of the readings are limits; they are fitted as such.")
    repeats = sum(len(courses.times[rows]) - len(np.unique(courses.times[rows])) for rows in courses.slices)
    if repeats:
        hint = f" If {unused[0]!r} or another column tells runs apart, name it with run." if unused else ""
        notes.append(f"Readings at the same time are taken as replicates of one trajectory.{hint}")
    return notes
