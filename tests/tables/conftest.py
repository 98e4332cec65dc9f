import io

import pytest

from biosym import read_table


@pytest.fixture
def read():
    """Read text, bytes, or a list of rows joined by commas."""

    def read(content, *args, **options):
        if isinstance(content, list):
            content = "".join(",".join(map(str, row)) + "\n" for row in content)
        return read_table(
            io.BytesIO(content.encode() if isinstance(content, str) else content), *args, **options
        )

    return read


@pytest.fixture
def workbook(tmp_path):
    """Write sheets, given as lists of rows, to an xlsx file."""
    import openpyxl

    def workbook(merge=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
            for cells in merge:
                sheet.merge_cells(cells)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return workbook
