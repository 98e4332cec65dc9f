"""Build the table of a file that is not a plate."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._tables import limits, times
from biosym._tables.cells import Kind, kind_of, tidy_text
from biosym._tables.columns import elapsed_scale
from biosym._tables.convert import Column, Objects, convert, labels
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
    longer = [row for row in extent.body if Kind.VALUE in map(kind_of, sheet.rows[row][width:])]
    if longer and sheet.separator != "," and _has_row_names(sheet, extent, width):
        header.levels = [["row", *level[:-1]] for level in header.levels]
    elif longer:
        raise InputError(
            f"{sheet.place(longer[:1]).capitalize()} has {len(sheet.rows[longer[0]])} fields, but the header has "
            f"{width}. Name every column, and put quotes around a cell that holds the separator "
            f"{sheet.separator!r}, as a decimal comma does."
        )
    shorter = [row for row in extent.body if sheet.widths[row] < len(sheet.rows[header.rows[-1]])]
    if shorter and sheet.separator == " ":
        raise InputError(
            f"{sheet.place(shorter[:1]).capitalize()} has fewer fields than the header, and spaces do not show "
            "which is missing. Write NA in empty cells, or separate the columns with commas or tabs."
        )
    if shorter:
        sheet.note(f"Read the last cells of {sheet.place(shorter)} as missing, since the fields end early.")


def _has_row_names(sheet: Sheet, extent: Extent, width: int) -> bool:
    """Whether each row starts with a name or count that has no heading, as R writes them."""
    firsts = [sheet.text(row, 0) for row in extent.body]
    counted = firsts[:20] == [str(number + 1) for number in range(len(firsts[:20]))]
    return (counted or 0 not in extent.numeric) and all(sheet.widths[row] == width + 1 for row in extent.body)


def body_cells(sheet: Sheet, rows: list[int], width: int) -> Objects:
    limits.check(len(rows) * width, limits.MAX_SHEET_CELLS, "cells")
    cells = np.full((len(rows), width), "", dtype=object)
    for position, row in enumerate(rows):
        kept = sheet.rows[row][:width]
        cells[position, : len(kept)] = kept
    return cells


def first_places(texts: dict[int, str], place: Callable[[int], str]) -> dict[str, str]:
    """Where the first few bad texts stand, so that a later error can name the line."""
    places: dict[str, str] = {}
    for position, text in texts.items():
        if text not in places:
            places[text] = place(position)
            if len(places) == 20:
                break
    return places


def position_of(cells: Objects, text: str) -> int:
    return next((row for row, cell in enumerate(cells) if tidy_text(str(cell)).removesuffix(".0") == text), 0)


def _follow_clock(column: Column, name: str) -> None:
    """Count a time of day on past midnight. A series that merely starts again is left as it is."""
    hours = column.numbers * HOURS_PER[column.unit]
    unwrapped = times.past_midnight(hours)
    if unwrapped is not None and hours.min() < hours[0] - 1:
        column.numbers = unwrapped / HOURS_PER[column.unit]
        column.notes.append(f"In {name!r}, added a day each time the clock passes midnight.")


def build(sheet: Sheet, header: Header, raw: list[Any], line_of: LineOf) -> tuple[pd.DataFrame, list[int]]:
    """The table, and the sheet's column for each of its own. `raw` has cells, or numbers already parsed."""
    stored, kept, empty, doubts = {}, [], [], []
    attrs: dict[str, dict[str, Any]] = {"units": {}, "places": {}, "origins": {}}

    def place(position: int) -> str:
        return f"{sheet.line_word} {line_of(position)}"

    for index, (name, unit, cells) in enumerate(zip(header.names(), header.units, raw, strict=True)):
        strays: dict[int, str] = {}
        if cells.dtype == object:
            titled = f"{name} ({unit})" if unit and not split_unit(name)[1] else name
            try:
                column = convert(cells, titled, sheet.options, sheet.marks, sheet.separator)
            except times.Ambiguous as doubt:
                position = position_of(cells, doubt.text)
                message = f"Column {name!r}, {place(position)}: {doubt.text!r} {doubt}."
                if not (times.is_date(doubt.text) or times.is_duration(doubt.text)):
                    raise InputError(message) from None
                doubts.append((name, message))
                attrs["places"][name] = {doubt.text: place(position)}
                column = labels(cells)
            if column.is_duration:
                _follow_clock(column, name)
                column.notes.append(f"Read the times in {name!r} as numbers, in {column.unit}.")
            sheet.notes.extend(column.notes)
            values, numbers, strays, unit = (
                column.stored(),
                column.numbers,
                column.strays,
                column.unit or unit,
            )
        else:
            values = numbers = cells
        if (
            numbers.dtype.kind == "f"
            and not strays
            and len(numbers)
            and np.isnan(numbers[0])
            and pd.isna(values).all()
        ):
            if not any(level[index] for level in header.levels):
                continue
            empty.append(name)
        if strays:
            position, text = next(iter(strays.items()))
            sheet.note(
                f"In {name!r}, {count(len(strays), 'cell')} cannot be read, from {text!r} on {place(position)}."
            )
        if numbers.dtype.kind == "f":
            strays = strays | {int(row): str(numbers[row]) for row in np.flatnonzero(np.isinf(numbers))[:20]}
        if strays:
            attrs["places"][name] = first_places(strays, place)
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
    measured = sum(dtype.kind in "iuf" for dtype in table.dtypes)
    for name, message in doubts:
        # A date that only records the day of the experiment must not stop the analysis.
        if measured < 2 or (times.names_time(name) and not any(map(times.names_time, set(table) - {name}))):
            raise InputError(message)
        sheet.note(f"Left {name!r} as text. {message}")
    if empty:
        sheet.note(f"No values in {some(map(repr, empty))}.")
    table.attrs.update(attrs)
    return table, kept
