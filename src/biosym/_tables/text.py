"""Split a text file into cells."""

import csv
import io
import re
from collections.abc import Iterator

from biosym._errors import InputError
from biosym._tables import limits
from biosym._tables.cells import Cell, Kind, kind_of, tidy_text
from biosym._tables.sheet import Options, Sheet

# Short files have too few letters to tell the other code pages from these, so those must be asked for.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_UNTIDY = re.compile(r"[^!-~]")


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, with plain line ends, and the name of its encoding."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=[encoding] if encoding else _ENCODINGS, threshold=10)
    match = min(matches, key=lambda each: each.encoding != "utf_8", default=None)
    if match is None:
        raise InputError(
            f"The file is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}, nor an Excel workbook. "
            "Save it as CSV or xlsx, or name its encoding with --encoding (encoding= in Python)."
        )
    text = str(match).removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\0", ""), match.encoding


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the number of lines before it."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    before = 0
    try:
        for record in reader:
            yield before, record
            before = reader.line_num
    except csv.Error:
        raise InputError(
            f"Line {before + 1} has a cell of over {csv.field_size_limit():,} characters. Is a quote left open?"
        ) from None


def _sample_lines(text: str) -> list[str]:
    """The starts of lines from the whole length of the text."""
    ends = {text.find("\n", position) for position in range(0, len(text), 1 + len(text) // 60)}
    return [text[end + 1 : end + 300].partition("\n")[0] for end in sorted({-1, *ends})]


def find_separator(text: str) -> str:
    """The separator under which the most of the text is numbers.

    Sniffers that count fields are misled by titles, and split `0,5;0,1` at its decimal commas.
    """
    sample = _sample_lines(text)

    def merit(separator: str) -> tuple[int, int]:
        rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in sample)
        split = [row for row in rows if len(row) > 1]
        values = (cell for row in split for cell in map(tidy_text, row) if kind_of(cell) == Kind.VALUE)
        size = sum(len(cell.replace(" ", "")) for cell in values)
        # Spaces also stand inside labels, so they must explain clearly more.
        return (size // 2, 0) if separator == " " else (size, len(split))

    return max(_SEPARATORS, key=merit)


def describe(separator: str, encoding: str) -> str:
    return f"text in {encoding.replace('_', '-').upper()}, separated by {_SEPARATORS[separator]}"


def add_rows(sheet: Sheet, text: str, first_line: int = 1) -> None:
    cells = 0
    for before, record in _records(text, sheet.separator):
        joined = "".join(record)
        if (
            joined.count("\n") > 1
            and joined.count(sheet.separator) > joined.count("\n") - 2
            and text.count('"') % 2
        ):
            raise InputError(
                f"Line {first_line + before} opens a quote that is not closed. Close or delete it."
            )
        row: list[Cell] = [*map(tidy_text, record)] if _UNTIDY.search(joined) else [*record]
        while row and row[-1] == "":
            row.pop()
        if row:
            cells += len(row)
            limits.check(cells, limits.MAX_SHEET_CELLS, "cells outside a plain table")
            limits.check(len(row), limits.MAX_COLUMNS, "columns")
            sheet.rows.append(row)
            sheet.lines.append(first_line + before)
            sheet.widths.append(len(record))


def text_sheet(text: str, separator: str, options: Options) -> Sheet:
    sheet = Sheet([], [], options, separator=separator)
    add_rows(sheet, text)
    return sheet
