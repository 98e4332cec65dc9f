"""Name the columns of a plain table from its header rows."""

import re
from dataclasses import dataclass, field

from biosym._tables.cells import Kind, fold, kind_of
from biosym._tables.extent import Extent
from biosym._tables.sheet import Sheet
from biosym._tables.units import split_unit, unit_in_cell

REPLICATE = re.compile(
    r"(?:(?P<stem>.*?)[ _.:-]*(?<![a-z]))?(?:(?:bio|tech)?rep(?:l|licate)?|r|y|trial|run|repeat|exp|experiment|#)"
    r"[ _.#-]*(?P<number>\d{1,3}|(?<=[ _.-])[a-h])",
    re.IGNORECASE,
)


@dataclass
class Header:
    # One list for each header row, from the top, with a text for every column.
    levels: list[list[str]]
    units: list[str]
    rows: list[int] = field(default_factory=list)

    def names(self) -> list[str]:
        """One distinct name for each column."""
        names, seen = [], set()
        for column, parts in enumerate(zip(*self.levels, strict=True)):
            stem = " ".join(dict.fromkeys(filter(None, parts))) or f"column {column + 1}"
            name, copy = stem, 1
            while name in seen:
                copy += 1
                name = f"{stem} {copy}"
            seen.add(name)
            names.append(name)
        return names


def _texts(sheet: Sheet, row: int, width: int) -> list[str]:
    return [sheet.text(row, column) for column in range(width)]


def spread(texts: list[str]) -> list[str]:
    """A row in which each name also stands for the empty cells to its right, as merged cells do."""
    filled, last = [], ""
    for text in texts:
        last = text or last
        filled.append(last)
    return filled


def _units(sheet: Sheet, row: int, extent: Extent, width: int) -> list[str] | None:
    """The units in a row, if that is what it holds."""
    texts = _texts(sheet, row, width)
    numeric = [texts[column] for column in extent.numeric if texts[column]]
    if not numeric or any(
        kind_of(text) == Kind.VALUE and text[0] in "0123456789" and text[:2] != "1/" for text in numeric
    ):
        return None
    if 2 * sum(unit_in_cell(text) is not None for text in numeric) < len(numeric):
        return None
    units = [unit_in_cell(text) if text else "" for text in texts]
    return [text if unit is None else unit for text, unit in zip(texts, units, strict=True)]


def _tell_columns_apart(levels: list[list[str]], columns: list[int]) -> bool:
    names = [tuple(level[column] for level in levels) for column in columns]
    return len(set(names)) == len(names) and all(any(name) for name in names)


def _needs_groups(names: list[str], columns: list[int]) -> bool:
    """Whether names make sense only with the row above them."""
    numbered = [names[column] for column in columns[1:]]
    if len(numbered) > 1 and all(
        kind_of(name) == Kind.VALUE or REPLICATE.fullmatch(name) for name in numbered
    ):
        return True
    return not _tell_columns_apart([names], columns)


def _continues_header(sheet: Sheet, row: int, extent: Extent, levels: list[list[str]], key: int) -> bool:
    """Whether a row of numbers under the names gives each column's replicate or dose."""
    beside = [column for column in extent.numeric if column != key]
    if (
        len(beside) < 2
        or key not in extent.numeric
        or kind_of(sheet.cell(row, key)) in (Kind.VALUE, Kind.MISSING)
    ):
        return False
    named = [levels[0][column] for column in beside]
    if sheet.cell(row, key) != "":
        return not _tell_columns_apart(levels, beside) or fold(sheet.cell(row, key)).startswith("rep")
    cells = [sheet.text(row, column) for column in beside]
    counts = all(cell.isdecimal() and 0 < int(cell) <= len(beside) for cell in cells) and "1" in cells
    repeats = len(set(cells)) < len(cells) and all(cells)
    if len(levels) > 1:
        return repeats or not _tell_columns_apart(levels, beside)
    return counts or len(set(named)) < len(named)


def read_header(sheet: Sheet, extent: Extent) -> Header:
    """Read the header, and take from the body the rows that belong to it."""
    width = max(
        len(sheet.rows[row])
        for row in [*extent.body, extent.header or 0]
        if row in extent.body[:1] or row == extent.header or row > (extent.header or 0)
    )
    top = extent.header
    if top is None:
        return _header_in_body(sheet, extent, width)
    header = Header([_texts(sheet, top, width)], [""] * width, [top])

    def is_attached(row: int) -> bool:
        return row >= 0 and not sheet.follows_gap(row + 1) and not sheet.text(row, 0).startswith("#")

    units = _units(sheet, top, extent, width)
    if units and sheet.options.header is None and is_attached(top - 1):
        above = _texts(sheet, top - 1, width)
        if sum(kind_of(above[column]) == Kind.WORD for column in extent.numeric) >= min(
            2, len(extent.numeric)
        ):
            header = Header([above], units, [top - 1, top])
            top -= 1
    while len(header.levels) < 4 and is_attached(top - 1) and _needs_groups(header.levels[0], extent.numeric):
        above = _texts(sheet, top - 1, width)
        if not any(above[column] for column in extent.numeric[1:]):
            break
        top -= 1
        header.levels.insert(0, above)
        header.rows.insert(0, top)
        if _tell_columns_apart([spread(level) for level in header.levels], extent.numeric):
            break
    _extend_downwards(sheet, extent, header)
    if not sheet.options.header or top:
        sheet.note_skipped(range(top), "above the table")
    if len(header.levels) > 1:
        key = min(
            column
            for column in range(width)
            if any(sheet.cell(row, column) != "" for row in extent.body[:50]) or column == width - 1
        )
        first = max(key + 1, min(extent.numeric))
        header.levels = [
            level[:first] + (spread(level[first:]) if depth < len(header.levels) - 1 else level[first:])
            for depth, level in enumerate(header.levels)
        ]
    header.levels[0][0] = header.levels[0][0].removeprefix("# ")
    return header


def _extend_downwards(sheet: Sheet, extent: Extent, header: Header) -> None:
    width = len(header.units)
    while len(extent.body) > 1 and len(header.levels) < 5 and extent.numeric:
        row = extent.body[0]
        key = next(column for column, cell in enumerate(sheet.rows[extent.body[-1]]) if cell != "")
        units = None if any(header.units) else _units(sheet, row, extent, width)
        is_labelled = (
            any(units[column] for column in range(width) if column not in extent.numeric) if units else False
        )
        if units is not None and (any(units[column] for column in extent.numeric) or not is_labelled):
            header.units = units
        elif _continues_header(sheet, row, extent, header.levels, key):
            header.levels.append(_texts(sheet, row, width))
        else:
            break
        header.rows.append(extent.body.pop(0))
        del extent.headings[:1]
    if len(header.rows) > len(header.levels):
        stated = [unit for unit in dict.fromkeys(header.units) if unit]
        sheet.note(f"Read the row under the names as units{': ' * bool(stated)}{', '.join(stated[:8])}.")


def _header_in_body(sheet: Sheet, extent: Extent, width: int) -> Header:
    """For a table with no row of words: its first row, if that is like `compound, 0.1, 1, 10`."""
    first = extent.body[0]
    sheet.note_skipped(range(first), "above the table")
    names = _texts(sheet, first, width)
    key = next((column for column, cell in enumerate(sheet.rows[extent.body[-1]]) if cell != ""), 0)
    below = {split_unit(sheet.text(row, key))[0] for row in extent.body[1:]}
    is_named = kind_of(names[key]) in (Kind.WORD, Kind.EMPTY) and names[key] not in below
    if sheet.options.header != 0 and is_named and len(extent.numeric) > 2 and below:
        extent.header = extent.body.pop(0)
        del extent.headings[:1]
        sheet.note(f"Took {sheet.place([first])} as the header; if it is data, pass --header 0.")
        return Header([names], [""] * width, [first])
    sheet.note("The table has no header, so its columns are named by their numbers.")
    return Header([[""] * width], [""] * width)
