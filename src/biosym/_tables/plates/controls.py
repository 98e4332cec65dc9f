"""Subtract a plate's blanks, and express readings as a percentage of its controls."""

import re
from collections.abc import Hashable
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biosym._errors import InputError, unknown_name
from biosym._support.wording import count, some
from biosym._tables import times
from biosym._tables.cells import fold
from biosym._tables.columns import is_numeric
from biosym._tables.numbers import Column, numbers
from biosym._tables.plates.layout import wells_of
from biosym._tables.sheet import POINTED

SUBTRACTED = "Subtracted from"
_BLANK = re.compile(r"(media|medium|buffer|reagent)?[_-]?(blanks?|blk)[_-]?\d*")
_CONTROL = re.compile(r"(vehicle|untreated|dmso)?[_-]?(controls?|ctrl|ctl)[_-]?\d*|vehicle|untreated")
_OTHER = re.compile(r"(pos|neg|high|low|max|min)[a-z]*[._-]?(controls?|ctrl)|pos(itive)?|neg(ative)?")
# Readings are compared only where these agree.
_SETTINGS = ("channel", "cycle", "plate", "wavelength")
_FLAGS = ("true", "yes", "y", "x", "1", "1.0")
Mask = NDArray[np.bool_]
Names = list[Hashable]


def is_blank(label: str) -> bool:
    """Whether it is a usual name for a well with nothing to measure."""
    return bool(_BLANK.fullmatch(fold(label).rstrip(".")))


def _labels(table: pd.DataFrame, mapped: Names) -> dict[Hashable, list[str]]:
    return {label: [each for each in table[label].unique() if isinstance(each, str)] for label in mapped}


def _marked(table: pd.DataFrame, mapped: Names, usual: re.Pattern[str], asked: str | None) -> pd.DataFrame:
    """For each column of the map, the rows that it marks with the label asked for, or with a usual one."""
    marks = {}
    for label, texts in _labels(table, mapped).items():
        if asked is not None:
            wanted = [text for text in texts if fold(text) == fold(asked)]
        elif usual.fullmatch(fold(label).removeprefix("is_")):
            wanted = [each for each in table[label].unique() if fold(each) in _FLAGS]
        else:
            wanted = [text for text in texts if usual.fullmatch(fold(text).rstrip("."))]
        marks[label] = table[label].isin(wanted)
    marked = pd.DataFrame(marks, index=table.index)
    if asked not in (None, "none") and not marked.any(axis=None):
        raise unknown_name("label in the plate map", asked, sum(_labels(table, mapped).values(), []))
    return marked.loc[:, marked.any() & (asked != "none")]


def _value_column(table: pd.DataFrame, mapped: Names, settings: Names) -> Hashable:
    others = [label for label in table if label not in (*mapped, *settings) and is_numeric(table, label)]
    others = [label for label in others if fold(label) not in ("well", "row", "column", "col", "temperature")]
    named = [label for label in others if fold(label) == "value"] or others
    if len(named) != 1:
        raise InputError(
            f"The plate map has blanks or controls, but it is unclear which column to correct: {some(named)}. "
            "Name it 'value', or pass --blank none --control none."
        )
    return named[0]


def _means(
    table: pd.DataFrame, readings: Column, chosen: Mask, needed: Mask, settings: Names, conditions: Names
) -> tuple[NDArray[np.float64], Names]:
    """For each row, the mean of the chosen wells that match it, and the conditions on which they match.

    A condition counts where each of its values has such wells, as when each medium has its own blanks.
    """
    matched: Names = []
    for label in conditions:
        keys = table[[*matched, label]]
        ours, theirs = (set(keys[rows].value_counts().index) for rows in (chosen, needed))
        if len(theirs) > 1 and theirs <= ours:
            matched.append(label)
    is_exact = (readings.censoring == 0) & np.isfinite(readings.numbers)
    values = pd.Series(readings.numbers).where(chosen & is_exact)
    means = pd.Series(np.nan, index=values.index)
    usable = table[matched].notna().all(axis=1).to_numpy()
    for keys, rows in (([*settings, *matched], usable), (settings, ~usable)):
        groups = [table[label] for label in keys] or np.zeros(len(table))
        means = means.mask(rows, values.groupby(groups, dropna=False).transform("mean"))
    return means.to_numpy(), matched


def _align_times(table: pd.DataFrame, settings: Names) -> pd.DataFrame:
    """Where each well has times of its own, readings match by their order within the well."""
    clock = next((label for label in settings if times.names_time(str(label))), None)
    well = next((label for label in table if fold(label) == "well"), None)
    if clock is None or well is None or table.groupby(settings, dropna=False).size().median() > 1:
        return table
    others = [label for label in settings if label != clock]
    order = table.groupby([well, *others], dropna=False)[clock].rank(method="first")
    return table.assign(**{str(clock): order})


def _sentence(table: pd.DataFrame, chosen: Mask, kind: str, matched: Names) -> str:
    wells = pd.unique(wells_of(table[chosen]))
    matching = f", matched by {some(matched)}" if matched else ""
    return f"the mean of {count(len(wells), kind + ' well')} ({some(wells)}){matching}"


def correct(
    table: pd.DataFrame, mapped: Names, blank: str | None = None, control: str | None = None
) -> pd.DataFrame:
    attrs, notes = table.attrs, table.attrs["notes"]
    table.attrs = {}
    blanks, controls = _marked(table, mapped, _BLANK, blank), _marked(table, mapped, _CONTROL, control)
    is_blank = blanks.any(axis=1).to_numpy()
    is_control = controls.any(axis=1).to_numpy() & ~is_blank
    texts = chain(*_labels(table, mapped).values())
    doubtful = [repr(text) for text in texts if _OTHER.fullmatch(fold(text))]
    if doubtful and control is None and not is_control.any():
        notes.append(f"For a percentage of control, say with --control which is 100%: {some(doubtful)}.")
    if is_blank.any() or is_control.any():
        settings = [c for c in table.columns.drop(mapped) if fold(c) in _SETTINGS or times.names_time(str(c))]
        label = _value_column(table, mapped, settings)
        readings = numbers(table[label].to_numpy(object, na_value=""), str(label), POINTED)
        readings.is_whole = False
        aligned = _align_times(table, settings)
        conditions = [each for each in mapped if each not in blanks and each not in controls]
    if is_blank.any():
        means, matched = _means(aligned, readings, is_blank, ~is_blank, settings, conditions)
        _report_gaps(readings, means, "blank", notes)
        readings.numbers = readings.numbers - means
        table = table.assign(**{"raw": table[label], str(label): readings.stored()})
        subtracted = _sentence(table, is_blank, "blank", matched)
        notes.append(f"{SUBTRACTED} {label!r} {subtracted}; 'raw' is as read.")
    if is_control.any():
        means, matched = _means(aligned, readings, is_control, ~is_blank & ~is_control, settings, conditions)
        means = np.where(means > 0, means, np.nan)
        _report_gaps(readings, means, "control above zero", notes)
        readings.numbers = 100 * readings.numbers / means
        table = table.assign(percent_of_control=readings.stored())
        notes.append(f"In 'percent_of_control', 100 is {_sentence(table, is_control, 'control', matched)}.")
    # A blank that kept the dose 0 or a strain's name would be fitted as if it were a sample.
    cleared = [each for each in mapped if each not in blanks and table[each][is_blank].notna().any()]
    if cleared:
        table = table.assign(**{str(each): table[each].mask(is_blank) for each in cleared})
        notes.append(f"Blank wells are given no {some(map(repr, cleared))}, to keep them out of fits.")
    table.attrs = attrs
    return table


def _report_gaps(readings: Column, means: NDArray[np.float64], kind: str, notes: list[str]) -> None:
    lost = np.isnan(means) & ~np.isnan(readings.numbers)
    readings.censoring = np.where(lost, 0, readings.censoring).astype(np.int8)
    if lost.any():
        notes.append(f"With no {kind} to match, {count(int(lost.sum()), 'reading')} became missing.")
