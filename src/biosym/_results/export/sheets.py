"""Rows as CSV or xlsx, in which text stays text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

# Where a spreadsheet would begin a formula. Some split a CSV at semicolons, tabs or line ends, quotes or not.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")


def csv_line(cells: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow([_as_text(cell) if isinstance(cell, str) else cell for cell in cells])
    return line.getvalue()


@lru_cache(maxsize=256)  # most of a batch's texts are the same in every row
def _as_text(cell: str) -> str:
    return _FORMULA.sub(r"\1'", cell)


def write_workbook(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from xlsxwriter import Workbook

    with path.open("wb") as file, Workbook(file, {"constant_memory": True}) as book:
        sheet, bold = book.add_worksheet("results"), book.add_format({"bold": True})
        sheet.freeze_panes(1, 1)
        for column, name in enumerate(columns):
            sheet.set_column(column, column, max(len(name) + 2, 11))
            sheet.write_string(0, column, _unmarked(name), bold)
        for row, cells in enumerate(rows, start=1):
            for column, cell in enumerate(cells):
                if isinstance(cell, bool):
                    sheet.write_boolean(row, column, cell)
                elif isinstance(cell, int | float) and math.isfinite(cell) and not _too_long(cell):
                    sheet.write_number(row, column, cell)
                elif cell is not None:
                    sheet.write_string(row, column, _unmarked(str(cell)))


def _too_long(number: float) -> bool:
    """A barcode would lose its last digits as a number."""
    return isinstance(number, int) and abs(number) >= 10**15


def _unmarked(text: str) -> str:
    """XlsxWriter takes text within <r> and </r> for its own markup, and writes it unescaped."""
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text
