"""Read a long plain table with pandas' compiled parser, once its two ends have shown how."""

import io
import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from biosym._tables import limits
from biosym._tables.cells import text_of
from biosym._tables.convert import are_plain_numbers
from biosym._tables.extent import Extent
from biosym._tables.headers import Header
from biosym._tables.plain import LineOf, body_cells
from biosym._tables.sheet import Options, Sheet, count
from biosym._tables.text import add_rows

_END_LINES = 300
_COMMON_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "#N/A", "NULL", "null", "-", "ND", "n.d."]
_COMMENT = re.compile(r"\n#[^\n]*")


@dataclass
class Excerpt:
    """The first and last lines of a text, as one sheet."""

    sheet: Sheet
    text: str
    # The first row of the last lines.
    seam: int
    lines: int


def _skip_lines(text: str, lines: int) -> int:
    position = -1
    for _ in range(lines):
        position = text.find("\n", position + 1)
        if position < 0:
            return len(text)
    return position + 1


def _last_lines(text: str, lines: int) -> int:
    """Where the last lines start; what follows the final line end counts as one."""
    position = len(text)
    for _ in range(lines):
        position = text.rfind("\n", 0, max(position, 0))
    return position + 1


def excerpt(text: str, separator: str, options: Options) -> Excerpt | None:
    """None for a short text, and for one whose ends cannot be cut off outside quotes."""
    head_end = _skip_lines(text, _END_LINES + (options.header or 0))
    tail_lines = _END_LINES + text[len(text[-100_000:].rstrip(separator + " \n")) - 100_000 :].count("\n")
    tail_start = _last_lines(text, tail_lines)
    if len(text) < 100_000 or tail_start < 3 * head_end:
        return None
    if text.count('"', 0, head_end) % 2 or text.count('"', tail_start) % 2:
        return None
    lines = text.count("\n") + 1
    sheet = Sheet([], [], options, separator=separator)
    add_rows(sheet, text[:head_end])
    seam = len(sheet.rows)
    add_rows(sheet, text[tail_start:], lines - tail_lines + 1)
    return Excerpt(sheet, text, seam, lines)


def read_body(ends: Excerpt, extent: Extent, header: Header) -> tuple[list[Any], LineOf] | None:
    """The table's columns, or None where the text is too irregular and must be read cell by cell."""
    sheet, text, body = ends.sheet, ends.text, extent.body
    if extent.headings or not body or not body[0] < ends.seam <= body[-1]:
        return None
    width = len(header.units)
    limits.check(ends.lines * width, limits.MAX_TABLE_CELLS, "cells")
    first_line = sheet.lines[body[0]]
    end = (
        len(text)
        if body[-1] + 1 == len(sheet.rows)
        else _last_lines(text, ends.lines - sheet.lines[body[-1] + 1] + 1)
    )
    content = text[_skip_lines(text, first_line - 1) : end].rstrip("\n")
    # Lines are emptied, not removed, so that the others keep their numbers.
    if header.rows:
        line = sheet.lines[header.rows[-1]]
        repeated = "\n" + text[_skip_lines(text, line - 1) : _skip_lines(text, line)]
        if repeated in content:
            sheet.note(f"Skipped {count(content.count(repeated), 'line')} where the header repeats.")
            content = content.replace(repeated, "\n\n")
    if "#" in content and 0 in extent.numeric and (comments := _COMMENT.subn("\n", content))[1]:
        content = comments[0]
        sheet.note(f"Skipped {count(comments[1], 'line')} as comments.")
    decimal = sheet.options.decimal or ("," if sheet.marks == {","} else ".")
    sample = body_cells(sheet, body, width).T
    plain = [
        are_plain_numbers(cells, decimal, sheet.options, sheet.marks, sheet.separator) for cells in sample
    ]
    fields = max(width, *(sheet.widths[row] for row in body))
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO(content.encode()),
                sep=sheet.separator,
                names=range(fields),
                decimal=decimal,
                dtype={column: object for column in range(width) if not plain[column]},
                keep_default_na=False,
                na_values={c: _COMMON_MISSING if c < width and plain[c] else [""] for c in range(fields)},
                skipinitialspace=True,
                skip_blank_lines=False,
            )
    except pd.errors.ParserError:
        return None
    if frame.iloc[:, width:].notna().any(axis=None):
        return None
    columns = [np.require(frame[column], requirements="W") for column in range(width)]
    # Rows with nothing in the first column are few, and only they can be empty.
    blank = np.arange(len(frame))
    for values in sorted(columns, key=lambda values: values.dtype == object):
        blank = blank[pd.isna(values[blank] if len(blank) < len(values) else values)]
    if sheet.separator == " " and pd.isna(columns[-1]).sum() > len(blank) and "" in map(text_of, sample[-1]):
        return None
    if not len(blank):
        return columns, lambda position: first_line + position
    sheet.note(f"Skipped {count(len(blank), 'line')} with no values.")
    kept = np.delete(np.arange(len(frame)), blank)
    return [values[kept] for values in columns], lambda position: first_line + int(kept[position])
