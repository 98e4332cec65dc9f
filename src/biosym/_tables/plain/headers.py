"""Name the columns of a plain table from its header rows."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate

from biosym._support.wording import some
from biosym._tables.cells import Kind, is_value, kind_of, parse_reading
from biosym._tables.plain.extent import Extent
from biosym._tables.sheet import Sheet
from biosym._tables.units import split_unit, unit_in_cell

REPLICATE = re.compile(
    r"(?:(?P<stem>.*?)[ _.:-]*(?<![a-z]))?(?:(?:bio|tech)?rep(?:l|licate)?|r|y|trial|run|repeat|exp|experiment|#)"
    r"[ _.#-]*(?P<number>\d{1,3}|(?<=[ _.-])[a-h])",
    re.IGNORECASE,
)
_LEVEL_NAME = re.compile(r"rep|conc|dos[ei]|dilution|condition|sample|subject|group|strain|treatment", re.I)


@dataclass
class Header:
    # One list for each header row, from the top, with a text for every column.
    levels: list[list[str]]
    units: list[str]
    rows: list[int] = field(default_factory=list)

    def names(self) -> list[str]:
        """One distinct name for each column."""
        names: dict[str, None] = {}
        copies: Counter[str] = Counter()
        for column, parts in enumerate(zip(*self.levels, strict=True)):
            name = stem = " ".join(dict.fromkeys(filter(None, parts))) or f"column {column + 1}"
            while name in names:
                copies[stem] += 1
                name = f"{stem} {copies[stem] + 1}"
            names[name] = None
        return list(names)


def spread(texts: list[str]) -> list[str]:
    """A row in which each name also stands for the empty cells to its right, as merged cells do."""
    return list(accumulate(texts, lambda last, text: text or last, initial=""))[1:]


def _units(sheet: Sheet, row: int, extent: Extent, width: int) -> list[str] | None:
    """The units in a row, if that is what it holds."""
    texts = sheet.padded(row, width)
    numeric = [texts[column] for column in extent.numeric if texts[column]]
    if not numeric or any(is_value(text) and text[0].isdigit() and text[:2] != "1/" for text in numeric):
        return None
    names = [text for text in numeric if unit_in_cell(text) is None]
    if 2 * len(names) > len(numeric) or any(split_unit(text)[1] for text in names):
        return None
    units = [unit_in_cell(text) if text else "" for text in texts]
    return [text if unit is None else unit for text, unit in zip(texts, units, strict=True)]


def _tell_columns_apart(levels: list[list[str]], columns: list[int]) -> bool:
    names = [tuple(level[column] for level in levels) for column in columns]
    return len(set(names)) == len(names) and all(any(name) for name in names)


def _needs_groups(levels: list[list[str]], columns: list[int]) -> bool:
    """Whether names make sense only with the row above them."""
    names = [levels[0][column] for column in columns[1:]]
    if len(names) > 1 and all(not name or is_value(name) or REPLICATE.fullmatch(name) for name in names):
        return True
    return not _tell_columns_apart([*map(spread, levels[:-1]), levels[-1]], columns)


def _continues_header(sheet: Sheet, row: int, extent: Extent, levels: list[list[str]], key: int) -> bool:
    """Whether a row under the names gives each column's replicate or dose, and is no row of readings."""
    beside = [column for column in extent.numeric if column != key]
    label = sheet.text(row, key)
    if len(beside) < 2 or key not in extent.numeric or kind_of(label) in (Kind.VALUE, Kind.MISSING):
        return False
    cells = [sheet.text(row, column) for column in beside]
    is_needed = not _tell_columns_apart(levels, beside)
    if _LEVEL_NAME.match(label) or (is_needed and Kind.VALUE not in map(kind_of, cells)):
        return True
    if label:
        return is_needed and 2 * len(set(cells)) <= len(cells)
    counts = all(cell.isdecimal() and 0 < int(cell) <= len(beside) for cell in cells) and "1" in cells
    repeats = 2 * len(set(cells)) <= len(cells)
    if is_needed:
        return counts or repeats or len(levels) > 1 or _look_like_doses(cells)
    return (counts and sheet.cell(row + 1, key) == "") or (repeats and len(levels) > 1)


def _look_like_doses(cells: list[str]) -> bool:
    """Doses are round and far apart; readings of replicates are neither."""
    values = [reading.value for cell in cells if (reading := parse_reading(cell))]
    are_round = all(float(f"{value:.3g}") == value for value in values)
    return are_round and max(values, default=0) >= 2 * min(values, default=1)


def read_header(sheet: Sheet, extent: Extent) -> Header:
    """Read the header, and take from the body the rows that belong to it."""
    rows = extent.body if extent.header is None else [extent.header, *extent.body]
    width = max(len(sheet.rows[row]) for row in rows)
    extent.numeric = [column for column in extent.numeric if column < width]
    if extent.header is None:
        return _header_in_body(sheet, extent, width)
    header = Header([sheet.padded(extent.header, width)], [""] * width, [extent.header])
    if sheet.options.header is None:
        _extend_upwards(sheet, extent, header)
    _extend_downwards(sheet, extent, header)
    sheet.note_skipped(range(header.rows[0]), "above the table")
    # A name over several columns is written once. The first column's name is its own.
    first = key_column(sheet, extent) + 1
    for level in header.levels[:-1]:
        level[first:] = spread(level[first:])
    header.levels[0][0] = header.levels[0][0].removeprefix("# ")
    return header


def key_column(sheet: Sheet, extent: Extent) -> int:
    """The column of times or doses: the first that holds anything, unless it is one of many of its name."""
    names = [] if extent.header is None else [sheet.text(extent.header, column) for column in extent.numeric]
    if names and names[0] and names.count(names[0]) > 2 and names[-1] and names.count(names[-1]) == 1:
        return extent.numeric[-1]
    rows = [*extent.body[:20], *extent.body[-20:]]
    firsts = (next(column for column, cell in enumerate(sheet.rows[row]) if cell != "") for row in rows)
    return min(firsts, default=0)


def _extend_upwards(sheet: Sheet, extent: Extent, header: Header) -> None:
    width, numeric = len(header.units), extent.numeric
    while len(header.levels) < 4 and (top := header.rows[0]) and not sheet.follows_gap(top):
        above = sheet.padded(top - 1, width)
        words = sum(kind_of(above[column]) == Kind.WORD for column in numeric)
        units = _units(sheet, top, extent, width) if len(header.rows) == 1 else None
        if above[0].startswith("#") or above[0].endswith(":"):
            break
        if units and words >= min(2, len(numeric)):
            header.levels, header.units = [above], units
        elif any(above[column] for column in numeric[1:]) and _needs_groups(header.levels, numeric):
            header.levels.insert(0, above)
        else:
            break
        header.rows.insert(0, top - 1)


def _extend_downwards(sheet: Sheet, extent: Extent, header: Header) -> None:
    width = len(header.units)
    while len(extent.body) > 1 and len(header.levels) < 5 and extent.numeric:
        row = extent.body[0]
        key = key_column(sheet, extent)
        units = None if any(header.units) else _units(sheet, row, extent, width)
        if units is not None and (any(units[column] for column in extent.numeric) or not any(units)):
            header.units = units
        elif _continues_header(sheet, row, extent, header.levels, key):
            header.levels.append(sheet.padded(row, width))
        else:
            break
        header.rows.append(extent.body.pop(0))
        del extent.headings[:1]
    if len(header.rows) > len(header.levels):
        stated = [unit for unit in dict.fromkeys(header.units) if unit]
        sheet.note(f"Read the row under the names as units: {some(stated, 8) or 'none'}.")


def _header_in_body(sheet: Sheet, extent: Extent, width: int) -> Header:
    """For a table with no row of words: its first row, if that is like `compound, 0.1, 1, 10`."""
    first = extent.body[0]
    sheet.note_skipped(range(first), "above the table")
    names = sheet.padded(first, width)
    key = key_column(sheet, extent)
    below = {split_unit(sheet.text(row, key))[0] for row in extent.body[1:]}
    is_named = kind_of(names[key]) in (Kind.WORD, Kind.EMPTY) and names[key] not in below
    if sheet.options.header != 0 and is_named and len(extent.numeric) > 2 and below:
        extent.header = extent.body.pop(0)
        del extent.headings[:1]
        sheet.note(f"Took {sheet.place([first])} as the header; if it is data, pass --header 0.")
        return Header([names], [""] * width, [first])
    sheet.note("The table has no header, so its columns are named by their numbers.")
    return Header([[""] * width], [""] * width)
