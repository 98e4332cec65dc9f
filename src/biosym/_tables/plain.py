"""Build the table of a file that is not a plate."""

from collections.abc import Callable, Iterable
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._tables import times
from biosym._tables.cells import Kind, kind_of, tidy_text
from biosym._tables.columns import elapsed_scale
from biosym._tables.convert import Column, Objects, convert, holds_values, labels
from biosym._tables.extent import Extent
from biosym._tables.headers import Header
from biosym._tables.sheet import Sheet, count, some
from biosym._tables.units import HOURS_PER, split_unit

# Gives the line of the file for a position in the body.
LineOf = Callable[[int], int]


def check_widths(sheet: Sheet, extent: Extent, header: Header) -> None:
    """Refuse rows whose fields cannot be matched to the names."""
    if not sheet.widths or not header.rows:
        return
    width = max(sheet.widths[row] for row in header.rows)
    if sheet.separator != "," and len(header.units) > width and _has_row_names(sheet, extent, width):
        header.levels = [["row", *level[:-1]] for level in header.levels]
    else:
        refuse_longer(sheet, extent.body, width)
    shorter = [row for row in extent.body if sheet.widths[row] < len(sheet.rows[header.rows[-1]])]
    if shorter and sheet.separator == " ":
        raise InputError(
            f"{sheet.place(shorter[:1]).capitalize()} has fewer fields than the header, and spaces do not show "
            "which is missing. Write NA in empty cells, or separate the columns with commas or tabs."
        )
    if shorter:
        sheet.note(f"Read the last cells of {sheet.place(shorter)} as missing, since the fields end early.")


def refuse_longer(sheet: Sheet, rows: Iterable[int], width: int) -> None:
    for row in rows:
        if Kind.VALUE in map(kind_of, sheet.rows[row][width:]):
            raise InputError(
                f"Line {sheet.lines[row]} has {len(sheet.rows[row])} fields, but the header has {width}. "
                f"Name every column, and put quotes around a cell that holds {sheet.separator!r}."
            )


def _has_row_names(sheet: Sheet, extent: Extent, width: int) -> bool:
    """Whether each row starts with a name or count that has no heading, as R writes them."""
    firsts = [sheet.text(row, 0) for row in extent.body]
    counted = firsts[:20] == [str(number + 1) for number in range(len(firsts[:20]))]
    return (counted or 0 not in extent.numeric) and all(sheet.widths[row] == width + 1 for row in extent.body)


def first_places(column: Column, place: Callable[[int], str]) -> dict[str, str]:
    """Where the first few bad cells stand, so that a later error can name the line."""
    infinite = np.flatnonzero(np.isinf(column.numbers))[:20]
    places: dict[str, str] = {}
    for position, text in chain(((row, str(column.numbers[row])) for row in infinite), column.strays.items()):
        if text not in places:
            places[text] = place(position)
            if len(places) == 20:
                break
    return places


def note_strays(sheet: Sheet, column: Column, name: str, place: Callable[[int], str]) -> None:
    for position, text in islice(column.strays.items(), 1):
        cells = count(len(column.strays), "cell")
        sheet.note(f"In {name!r}, {cells} cannot be read, from {text!r} on {place(position)}.")


def position_of(cells: Objects, text: str) -> int:
    return next((row for row, cell in enumerate(cells) if tidy_text(str(cell)).removesuffix(".0") == text), 0)


def _follow_clock(column: Column, name: str) -> None:
    """Count a time of day on past midnight. A series that merely starts again is left as it is."""
    hours = column.numbers * HOURS_PER[column.unit]
    unwrapped = times.past_midnight(hours)
    if unwrapped is not None and hours.min() < hours[0] - 1:
        column.numbers = unwrapped / HOURS_PER[column.unit]
        column.notes.append(f"In {name!r}, added a day each time the clock passes midnight.")


def fill_down(sheet: Sheet, cells: Objects, name: str) -> None:
    """Repeat, in place, a label or dose that is written once for each group of rows."""
    starts = np.flatnonzero(cells != "")
    lengths = np.diff(starts, append=len(cells))
    if len(starts) < 2 or starts[0] or lengths.min() < 2 or len(set(cells[starts])) < len(starts):
        return
    if not holds_values(cells) or (len(set(lengths)) == 1 and len(starts) > 2 and not times.names_time(name)):
        cells[:] = np.repeat(cells[starts], lengths)
        sheet.note(f"In {name!r}, each entry also stands for the empty cells under it.")


def _read_column(sheet: Sheet, cells: Any, name: str, unit: str) -> Column:
    if cells.dtype != object:
        return Column(cells, np.empty(0, np.int8))
    titled = f"{name} ({unit})" if unit and not split_unit(name)[1] else name
    column = convert(cells, titled, sheet.options, sheet.marks, sheet.separator)
    if column.is_duration:
        _follow_clock(column, name)
        column.notes.append(f"Read the times in {name!r} as numbers, in {column.unit}.")
    return column


def _settle_doubts(sheet: Sheet, table: pd.DataFrame, doubts: dict[str, str]) -> None:
    """Refuse an ambiguous time axis. A date that only records the day of the experiment stops nothing."""
    measured = sum(dtype.kind in "iuf" for dtype in table.dtypes)
    timed = [name for name in table if times.names_time(name)]
    for name, message in doubts.items():
        if measured < 2 or timed == [name]:
            raise InputError(message)
        sheet.note(f"Left {name!r} as text. {message}")


def build(sheet: Sheet, header: Header, raw: list[Any], line_of: LineOf) -> tuple[pd.DataFrame, list[int]]:
    """The table, and the sheet's column for each of its own. `raw` has cells, or numbers already parsed."""
    stored, kept, empty, doubts = {}, [], [], {}
    attrs: dict[str, dict[str, Any]] = {"units": {}, "places": {}, "origins": {}}

    def place(position: int) -> str:
        return f"{sheet.line_word} {line_of(position)}"

    for index, (name, unit, cells) in enumerate(zip(header.names(), header.units, raw, strict=True)):
        try:
            column = _read_column(sheet, cells, name, unit)
        except times.Ambiguous as doubt:
            where = place(position_of(cells, doubt.text))
            doubts[name] = f"Column {name!r}, {where}: {doubt}"
            if not (times.is_date(doubt.text) or times.is_duration(doubt.text)):
                raise InputError(doubts[name]) from None
            attrs["places"][name] = {doubt.text: where}
            column = labels(cells)
        values, unit = column.stored(), column.unit or unit
        if values.dtype.kind == "f" and np.isnan(values[0]) and np.isnan(values).all():
            if not header.levels[-1][index]:
                continue
            empty.append(name)
        sheet.notes.extend(column.notes)
        note_strays(sheet, column, name, place)
        if places := first_places(column, place):
            attrs["places"][name] = places
        if values.dtype.kind == "M":
            origin, unit = attrs["origins"][name] = list(elapsed_scale(pd.Series(values), name))
            sheet.note(
                f"As a number, {name!r} is the time in {unit} since {origin.removesuffix('T00:00:00')}."
            )
        if unit:
            attrs["units"][name] = unit
        stored[name] = values
        kept.append(index)
    table = pd.DataFrame(stored, copy=False)
    _settle_doubts(sheet, table, doubts)
    if empty:
        sheet.note(f"No values in {some(map(repr, empty))}.")
    table.attrs.update(attrs)
    return table, kept
