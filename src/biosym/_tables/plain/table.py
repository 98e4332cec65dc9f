"""Build the table of a file that is not a plate."""

import re
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._support.wording import count, some
from biosym._tables import account, times
from biosym._tables.cells import position_of
from biosym._tables.columns import elapsed_scale
from biosym._tables.convert import convert, holds_values, labels, serial_dates
from biosym._tables.numbers import Column
from biosym._tables.plain import large
from biosym._tables.plain.extent import Extent, find_extent
from biosym._tables.plain.headers import Header, key_column, read_header
from biosym._tables.plain.stacking import Attrs, stack
from biosym._tables.plain.wide import stacking_plan
from biosym._tables.plain.widths import check_widths
from biosym._tables.sheet import Sheet
from biosym._tables.units import HOURS_PER, split_unit

_MOST_NOTED = 20  # columns
_REMARKS = re.compile(r"note|comment|remark|flag|event", re.IGNORECASE)


def _follow_clock(sheet: Sheet, table: pd.DataFrame, name: str, column: Column) -> None:
    """Count a time of day on past midnight, for each series that starts with the first.

    A series that merely starts again is left as it is.
    """
    per_unit = HOURS_PER[column.unit]
    first = next((each * per_unit for each in column.numbers if each == each), 0.0)
    if first <= 1 or (hours := pd.Series(column.numbers * per_unit)).max() >= 24 or hours.min() >= first - 1:
        return
    others = [table[label] for label in table if label != name]
    keys = [key for key in others if (hours.groupby(key, sort=False).first() - first).abs().max() <= 1]
    series = hours.groupby(keys or np.zeros(len(hours)), sort=False, dropna=False).ngroup()
    for rows in series.groupby(series).indices.values():
        if (counted := times.past_midnight(hours.to_numpy()[rows])) is not None:
            column.numbers[rows] = counted / per_unit
            sheet.note(f"In {name!r}, added a day each time the clock passes midnight.")
    table[name] = column.stored()


def _fill_down(sheet: Sheet, cells: Any, name: str) -> None:
    """Repeat, in place, a label or dose that is written once for each group of rows."""
    starts = np.flatnonzero(pd.notna(cells) & (cells != "" if cells.dtype == object else True))
    lengths = np.diff(starts, append=len(cells))
    if len(starts) < 2 or starts[0] or lengths.min() < 2 or len(set(cells[starts])) < len(starts):
        return
    is_even = len(set(lengths)) == 1 and len(starts) > 2 and not times.names_time(name)
    if (is_even or not holds_values(cells.astype(object))) and not _REMARKS.match(name):
        cells[:] = np.repeat(cells[starts], lengths)
        sheet.note(f"In {name!r}, each entry also stands for the empty cells under it.")


def _read_column(sheet: Sheet, cells: Any, name: str, unit: str) -> Column:
    if cells.dtype != object:
        column = Column(cells, np.empty(0, np.int8))
        return serial_dates(column, name) or column
    titled = f"{name} ({unit})" if unit and not split_unit(name)[1] else name
    column = convert(cells, titled, sheet.dialect)
    if column.is_duration:
        column.notes.append(f"Read the times in {name!r} as numbers, in {column.unit}.")
    return column


def _settle_doubts(sheet: Sheet, table: pd.DataFrame, doubts: dict[str, str]) -> None:
    """Refuse an ambiguous time axis. A date that only records the day of the experiment stops nothing."""
    for name, message in doubts.items():
        measured = sum(dtype.kind in "iuf" for dtype in table.dtypes)
        if measured < 2 or list(filter(times.names_time, table)) == [name]:
            raise InputError(message)
        sheet.note(f"Left {name!r} as text. {message}")


def _build(
    sheet: Sheet, header: Header, raw: list[Any], lines: large.Lines
) -> tuple[pd.DataFrame, Attrs, list[int]]:
    """The table, its attributes, and the sheet's column for each of its own. `raw` has cells or numbers."""
    stored, kept, empty, doubts, clocks, notes = {}, [], [], {}, {}, {}
    attrs: Attrs = {"units": {}, "places": {}, "origins": {}}

    def place(positions: list[int]) -> str:
        return f"{sheet.line_word}{'s' if len(positions) > 1 else ''} {some(lines[positions])}"

    for index, (name, unit, cells) in enumerate(zip(header.names(), header.units, raw, strict=True)):
        try:
            column = _read_column(sheet, cells, name, unit)
        except times.Ambiguous as doubt:
            where = place([position_of(cells, doubt.text)])
            doubts[name] = f"Column {name!r}, {where}: {doubt}"
            if not (times.is_date(doubt.text) or times.is_duration(doubt.text)):
                raise InputError(doubts[name]) from None
            attrs["places"][name] = {doubt.text: where}
            column = labels(cells, name)
        values, unit = column.stored(), column.unit or unit
        if values.dtype.kind == "f" and np.isnan(values[0]) and np.isnan(values).all():
            if not header.levels[-1][index]:
                continue
            empty.append(name)
        if column.is_duration:
            clocks[name] = column
        if places := column.locate(name, place):
            attrs["places"][name] = places
        if column.notes:
            notes[name] = column.notes
        if values.dtype.kind == "M":
            origin, unit = attrs["origins"][name] = list(elapsed_scale(pd.Series(values), name))
            since = origin.removesuffix("T00:00:00")
            sheet.note(f"As a number, {name!r} is the time in {unit} since {since}.")
        if unit:
            attrs["units"][name] = unit
        stored[name] = values
        kept.append(index)
    sheet.notes.extend(chain.from_iterable(islice(notes.values(), _MOST_NOTED)))
    if further := list(notes)[_MOST_NOTED:]:
        sheet.note(f"Cells were also missing, censored or unreadable in {some(map(repr, further))}.")
    table = pd.DataFrame(stored, copy=False)
    _settle_doubts(sheet, table, doubts)
    for name, column in clocks.items():
        _follow_clock(sheet, table, name, column)
    if empty:
        sheet.note(f"No values in {some(map(repr, empty))}.")
    return table, attrs, kept


def _check_left(sheet: Sheet, extent: Extent, header: Header, height: int) -> None:
    """Refuse a table that leaves most numbers unread, or whose names are readings."""
    left = account.skipped_blocks(sheet, {*header.rows, *extent.body})
    sizes = [len(account.numbers_in(sheet, rows)) for rows in left]
    if max(*sizes, sum(sizes) / 3, 0) > height * len(extent.numeric):
        raise account.too_much_left(sheet, extent.body, left)
    for level, row in zip(header.levels, header.rows, strict=False):
        if account.are_readings(level):
            raise account.NotUnderstood(
                f"The names of the columns would come from {sheet.place([row])}, which seems to hold readings. "
                "Give the line of the names with --header (header= in Python), or 0 if there is none."
            )


def plain_table(sheet: Sheet, ends: large.Excerpt | None = None) -> pd.DataFrame:
    extent = find_extent(sheet)
    header = read_header(sheet, extent)
    if not extent.body:
        raise InputError(f"There are no rows of data under the header on {sheet.place(header.rows)}.")
    check_widths(sheet, extent, header)
    key = key_column(sheet, extent)
    if ends is None:
        raw = list(sheet.block(extent.body, range(len(header.units))).T)
        lines = np.array(sheet.lines)[extent.body]
    else:
        raw, lines = large.read_body(ends, extent, header.names())
    if sheet.options.header is None and extent.numeric:
        _check_left(sheet, extent, header, len(lines))
    if any(sheet.cell(row, key) == "" for row in extent.body[:2]):
        _fill_down(sheet, raw[key], header.names()[key])
    table, attrs, kept = _build(sheet, header, raw, lines)
    shape = f"{count(len(table), 'row')} of data ({sheet.line_word}s {lines[0]}-{lines[-1]})"
    shape += f" under the header on {sheet.place(header.rows)}" if header.rows else ""
    if len(header.levels) > 1 and key in kept[1:]:
        order = sorted(range(len(kept)), key=lambda position: kept[position] != key)
        table, kept = table.iloc[:, order], [kept[position] for position in order]
    levels = [[level[column] for column in kept] for level in header.levels]
    if extent.headings:
        table["block 2" if "block" in table else "block"] = np.array(extent.headings, dtype=object)
        levels = [[*level, "block"] for level in levels]
    if plan := stacking_plan(table, levels, sheet):
        table = stack(table, attrs, plan, sheet)
    # Last of all, since pandas copies the attributes with every column that is taken.
    table.attrs = {key: {name: each[name] for name in table if each.get(name)} for key, each in attrs.items()}
    table.attrs.update(shape=[shape], notes=sheet.notes, lines=sheet.placing(np.resize(lines, len(table))))
    return table
