"""Read a long plain table with pandas' compiled parser, once its two ends have shown how."""

import io
import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biosym._support.wording import count, some
from biosym._tables import limits
from biosym._tables.cells import Kind, kind_of
from biosym._tables.convert import are_names, may_be_names
from biosym._tables.formats.text import add_rows
from biosym._tables.numbers import are_plain_numbers
from biosym._tables.plain.extent import Extent
from biosym._tables.plain.headers import Header
from biosym._tables.plain.widths import refuse_longer
from biosym._tables.sheet import Options, Sheet

# The line of the file for each row of the table.
Lines = NDArray[np.int64]

_END_LINES = 300
_MANY_COLUMNS = 100
_SHORT = 100_000
_COMMON_MISSING = {"NA", "N/A", "n/a", "NaN", "nan", "#N/A", "NULL", "null", "-", "ND", "n.d."}
_TOTALS = [
    case(word)
    for word in ("total", "subtotal", "sum", "mean", "average")
    for case in (str, str.title, str.upper)
]
_COMMENT = re.compile(rb"\n#(?!N/A)[^\n]*")


@dataclass
class Excerpt:
    """The first and last lines of a text, as one sheet."""

    sheet: Sheet
    text: bytes
    # The first row of the last lines.
    seam: int
    lines: int


def _skip_lines(text: bytes, lines: int) -> int:
    position = -1
    for _ in range(lines):
        position = text.find(b"\n", position + 1)
        if position < 0:
            return len(text)
    return position + 1


def _last_lines(text: bytes, lines: int) -> int:
    """Where the last lines start; what follows the final line end counts as one."""
    position = len(text)
    for _ in range(lines):
        position = text.rfind(b"\n", 0, max(position, 0))
    return position + 1


def excerpt(text: bytes, separator: str, options: Options) -> Excerpt | None:
    """None for a short text, and for one whose ends cannot be cut off outside quotes."""
    if len(text) < _SHORT:
        return None
    # Fewer lines serve where they are long.
    beginning, ending = text[:_SHORT], text[-_SHORT:]
    head_lines, tail_lines = (min(_END_LINES, 10 + end.count(b"\n")) for end in (beginning, ending))
    head_end = _skip_lines(text, head_lines + (options.header or 0))
    tail_lines += ending.count(b"\n", len(ending.rstrip(separator.encode() + b" \r\n")))
    tail_start = _last_lines(text, tail_lines)
    if tail_start < 3 * head_end or text.count(b'"', 0, head_end) % 2 or text.count(b'"', tail_start) % 2:
        return None
    lines = text.count(b"\n") + 1
    sheet = Sheet([], [], options, separator=separator)
    add_rows(sheet, text[:head_end])
    seam = len(sheet.rows)
    add_rows(sheet, text[tail_start:], lines - tail_lines + 1)
    return Excerpt(sheet, text, seam, lines)


def _without_interruptions(ends: Excerpt, text: bytes, start: int, extent: Extent, header: Header) -> bytes:
    """Empty the lines with comments and repeats of the header, so that the others keep their numbers."""
    sheet = ends.sheet
    for line in (sheet.lines[row] for row in header.rows):
        repeated = b"\n" + text[_skip_lines(text, line - 1) : _skip_lines(text, line)]
        if text.find(repeated, start) >= 0:
            sheet.note(f"Skipped {count(text.count(repeated, start), 'line')} where the header repeats.")
            text = text[:start] + text[start:].replace(repeated, b"\n\n")
    if 0 in extent.numeric and text.find(b"#", start) >= 0:
        rest, comments = _COMMENT.subn(b"\n", text[start:])
        if comments:
            sheet.note(f"Skipped {count(comments, 'line')} as comments.")
            text = text[:start] + rest
    return text


def _parse(text: bytes, start: int, sheet: Sheet, body: list[int], names: list[str]) -> list[Any] | None:
    """Columns of numbers where the ends hold plain ones, and otherwise of text."""
    decimal, width = sheet.dialect.decimal or ".", len(names)
    ends = sheet.block(body, range(width))
    types = {
        column: object
        for column, cells in enumerate(ends.T)
        if not are_plain_numbers(cells, decimal, sheet.dialect)
        or may_be_names(names[column], sheet.dialect)
        or are_names(cells, names[column], sheet.dialect)
    }
    missing = ["", *sorted(_COMMON_MISSING.intersection(ends.ravel().tolist()))]
    fields = range(max(width, *(sheet.widths[row] for row in body)))
    stream = io.BytesIO(text)
    stream.seek(start)
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                stream,
                sep=sheet.separator,
                names=fields,
                decimal=decimal,
                dtype=types,
                keep_default_na=False,
                na_values={c: [""] if c in types else missing for c in fields} if missing[1:] else missing,
                # Parsing in pieces spares memory, but costs time for each column of each piece.
                low_memory=width <= _MANY_COLUMNS,
                skipinitialspace=True,
                skip_blank_lines=False,
            )
    except pd.errors.ParserError as error:
        _refuse_shifted_row(text, str(error), sheet, sheet.lines[body[0]], width)
        return None
    if frame.iloc[:, width:].notna().any(axis=None):
        return None
    if missing[1:]:
        sheet.note(f"Among numbers, read as missing: {some(missing[1:])}.")
    return [series.to_numpy(copy=True) for _, series in frame.items()][:width]


def _refuse_shifted_row(text: bytes, complaint: str, sheet: Sheet, first_line: int, width: int) -> None:
    """Name a line with numbers past the last column at once, without reading the file cell by cell."""
    found = re.search(r"in line (\d+), saw", complaint)
    if found:
        line = first_line + int(found[1]) - 1
        start = _skip_lines(text, line - 1)
        alone = Sheet([], [], sheet.options, separator=sheet.separator)
        add_rows(alone, text[start : start + _SHORT].partition(b"\n")[0], line)
        refuse_longer(alone, range(len(alone.rows)), width)


def read_body(ends: Excerpt, extent: Extent, header: Header) -> tuple[list[Any], Lines] | None:
    """The table's columns, or None where the text is too irregular and must be read cell by cell."""
    sheet, body = ends.sheet, extent.body
    if extent.headings or not body or not body[0] < ends.seam <= body[-1]:
        return None
    limits.check(ends.lines * len(header.units), limits.MAX_TABLE_CELLS, "cells")
    first_line = sheet.lines[body[0]]
    lines_after = ends.lines - sheet.lines[body[-1] + 1] + 1 if body[-1] + 1 < len(sheet.rows) else 0
    text = ends.text[: _last_lines(ends.text, lines_after)] if lines_after else ends.text
    start = _skip_lines(text, first_line - 1)
    text = _without_interruptions(ends, text, start, extent, header)
    columns = _parse(text, start, sheet, body, header.names())
    if columns is None:
        return None
    lines = first_line + np.arange(len(columns[0]))
    if lines[-1] < sheet.lines[body[-1]]:
        # Quoted cells run over several lines.
        for values in (values for values in columns if values.dtype == object):
            lines[1:] += np.cumsum([str(cell).count("\n") for cell in values[:-1]])
    bare = _empty_rows(columns[1:] or columns)
    blank = bare[pd.isna(columns[0][bare])]
    if sheet.separator == " " and _has_short_lines(text[start:], len(lines) - len(blank), columns):
        return None
    if len(lines) * len(columns) < limits.MAX_SHEET_CELLS and _is_interrupted(columns, extent, bare, blank):
        return None
    if len(blank):
        sheet.note(f"In all, skipped {count(len(blank), 'line')} with no values.")
        columns, lines = [np.delete(values, blank) for values in columns], np.delete(lines, blank)
    return columns, lines


def _empty_rows(columns: list[Any]) -> NDArray[np.intp]:
    # Each column narrows down the rows that may be empty, numbers quickest.
    first, *others = sorted(columns, key=lambda values: values.dtype == object)
    rows = np.flatnonzero(pd.isna(first))
    for values in others:
        rows = rows[pd.isna(values[rows])]
    return rows


def _is_interrupted(
    columns: list[Any], extent: Extent, bare: NDArray[np.intp], blank: NDArray[np.intp]
) -> bool:
    """Whether a heading, a remark, a total or another table may stand among the rows.

    `bare` rows have nothing beside their first cell, and `blank` ones nothing at all.
    """
    firsts = columns[0]
    if firsts.dtype != object:
        return False
    after_gap = np.setdiff1d(blank + 1, [*blank, len(firsts)])
    if np.isin(after_gap, bare).any() or any(str(cell).startswith(("#", "//")) for cell in firsts[bare]):
        return True
    if 0 in extent.numeric:
        words = [cell for cell in firsts[np.union1d(bare, after_gap)] if isinstance(cell, str)]
        if Kind.WORD in map(kind_of, words):
            return True
    # A total stands in a column of numbers, or leaves its dose empty.
    suspects = [firsts[np.isnan(values)] for values in columns[1:] if values.dtype.kind == "f"]
    totals = pd.Series(
        firsts if 0 in extent.numeric else np.concatenate([firsts[:0], *suspects]), dtype=object
    )
    return bool(totals.isin(_TOTALS).any())


def _has_short_lines(text: bytes, rows: int, columns: list[Any]) -> bool:
    """Between spaces an empty cell leaves no trace, and those after it move left."""
    return pd.isna(columns[-1]).sum() > len(columns[0]) - rows and len(text.split()) < rows * len(columns)
