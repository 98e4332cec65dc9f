"""Get the cells of an Excel workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time
from typing import IO, Any

from biosym._errors import InputError, unknown_name
from biosym._tables import limits
from biosym._tables.cells import Cell, fold, tidy_text
from biosym._tables.columns import as_cell
from biosym._tables.sheet import Options, Sheet

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# The address of a cell that has content: those with only a format close their own tag.
_ADDRESS = re.compile(rb"""[<:]c\s[^>]*?\br=["']([A-Za-z]+)(\d+)["'][^>]*(?<!/)>""")


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLD_EXCEL))


@contextmanager
def _as_input_error() -> Iterator[None]:
    from python_calamine import CalamineError

    try:
        yield
    except InputError:
        raise
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        RuntimeError,
        ValueError,
        EOFError,
        OSError,
    ) as error:
        raise InputError(
            f"The workbook is damaged or has a password ({error}). Save it again as xlsx or CSV."
        ) from None


def _spanned_cells(part: IO[bytes]) -> int:
    """The area from A1 to the furthest cell, all of which the workbook reader allocates."""
    height = width = 0
    rest = b""
    while chunk := part.read(1 << 22):
        if addresses := _ADDRESS.findall(rest + chunk):
            letters, rows = (set(each) for each in zip(*addresses, strict=True))
            height = max(height, *map(int, rows))
            width = max(width, *(sum((c & 31) * 26**i for i, c in enumerate(each[::-1])) for each in letters))
        if height * width > limits.MAX_SHEET_CELLS:
            break
        rest = chunk[-200:]
    return height * width


def _check_size(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.infolist()
        limits.check(sum(part.file_size for part in parts), limits.MAX_UNPACKED_BYTES, "bytes when unpacked")
        if not any(part.filename.lower().endswith("workbook.xml") for part in parts):
            raise InputError(
                "The file is an archive, but no xlsx workbook. Unpack it, or save it as xlsx or CSV."
            )
        cells = 0
        for part in parts:
            with archive.open(part) as content:
                cells += _spanned_cells(content)
            limits.check(cells, limits.MAX_SHEET_CELLS, "cells, counted up to the furthest one of each sheet")


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return tidy_text(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, date) and date(1899, 12, 30) <= date(value.year, value.month, value.day) < date(
        1900, 3, 1
    ):
        # A duration past 24 hours in a cell formatted as a time of day. Day 1 is 1 January 1900.
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return as_cell(moment - datetime(1899, 12, 31))
    return as_cell(getattr(value, "value", value))


class Workbook:
    def __init__(self, data: bytes, options: Options) -> None:
        from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

        self._options = options
        with _as_input_error():
            if data.startswith(_ZIP):
                _check_size(data)
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [each for each in self._book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        self.names = [each.name for each in sheets]
        self.visible = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]

    def find(self, wanted: str | int) -> str:
        """The name of a sheet, given by its name or by its position from 1."""
        for name in sorted(self.names, key=lambda name: name != wanted):
            if fold(name) == fold(wanted):
                return name
        if str(wanted).isdecimal():
            if 1 <= int(wanted) <= len(self.names):
                return self.names[int(wanted) - 1]
            raise InputError(f"There is no sheet {wanted}. They count from 1: {', '.join(self.names)}.")
        raise unknown_name("sheet", wanted, self.names)

    def sheet(self, name: str) -> Sheet:
        with _as_input_error():
            source = self._book.get_sheet_by_name(name, load_merged_cells=True)
            values: list[list[Any]] = source.to_python(skip_empty_area=False, preserve_errors=True)
        left_edge = (source.start or (0, 0))[1]
        for (top, left), (bottom, right) in source.merged_cell_ranges:
            # A merged cell stands for all that it covers, unless it is a title across the table.
            columns = range(left, left + 1 if left <= left_edge else right + 1)
            for row in values[top : bottom + 1]:
                for column in columns[: max(len(row) - left, 0)]:
                    row[column] = values[top][left]
        sheet = Sheet([], [], self._options, name=name)
        for line, row in enumerate(values, 1):
            cells = [value if type(value) is float or value == "" else _cell(value) for value in row]
            while cells and cells[-1] == "":
                cells.pop()
            if cells:
                sheet.rows.append(cells)
                sheet.lines.append(line)
        return sheet
