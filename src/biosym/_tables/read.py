"""Read a file into a tidy table."""

import os
import sys
from pathlib import Path
from typing import IO, Any

import pandas as pd

from biosym._errors import InputError
from biosym._tables import limits, plain, text
from biosym._tables.extent import find_extent
from biosym._tables.headers import read_header
from biosym._tables.sheet import Options, Sheet
from biosym._tables.workbook import Workbook, is_workbook

Source = str | os.PathLike[str] | IO[Any]


def read_table(
    path: Source,
    sheet: str | int | None = None,
    *,
    layout: Any = None,
    blank: Any = None,
    control: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """Read a CSV, text or Excel file."""
    data = sys.stdin.buffer.read() if path == "-" else Path(str(path)).read_bytes()
    if is_workbook(data):
        book = Workbook(data, Options(**options))
        cells = book.sheet(book.find(sheet or 1))
    else:
        content, _ = text.decode(data, None)
        cells = text.text_sheet(content, text.find_separator(content), Options(**options))
    if not cells.rows:
        raise InputError("The file is empty.")
    extent = find_extent(cells)
    header = read_header(cells, extent)
    plain.check_widths(cells, extent, header)
    raw = list(plain.body_cells(cells, extent.body, len(header.units)).T)
    table, _ = plain.build(cells, header, raw, lambda position: cells.lines[extent.body[position]])
    table.attrs["notes"] = cells.notes
    return table
