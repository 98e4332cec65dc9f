"""Long files take a faster path, which must give what the cell-by-cell one gives."""

import zipfile

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from biosym import InputError, read_table
from biosym._tables import large, limits, numeric_column

HEADER = "compound,time,dose,y\n"
LINES = [f"cpd {n // 10},{n % 30}:30:00,{n % 10 + 0.5},{n / 8}\n" for n in range(4000)]


def with_middle(*lines):
    return HEADER + "".join([*LINES[:2000], *lines, *LINES[2000:]])


LONG = {
    "clean": with_middle(),
    "title and footer": "Screen\n\n" + with_middle() + "\nTotal,,,5\nEnd\n",
    "european": with_middle("a,0:00:00,1,<0.25\n").replace(",", ";").replace(".", ","),
    "odd cells": with_middle(" a ,0:00:00,NA,−1\n", "NA,,n.d.,OVRFLW\n", '"b,\nc",0:00:00,1,oops\n'),
    "empty lines": with_middle("\n", ",,,\n", "  \n") + ",,,\n" * 400,
    "repeated header": with_middle(HEADER),
    "trailing separators": with_middle().replace("\n", ",\r\n"),
}


@pytest.mark.parametrize("name", LONG)
def test_both_paths_agree(read, monkeypatch, name):
    with monkeypatch.context() as patch:
        # Too few cells are allowed for the slow path to pass for the fast one.
        patch.setattr(limits, "MAX_SHEET_CELLS", 5000)
        fast = read(LONG[name])
    monkeypatch.setattr(large, "excerpt", lambda *_: None)
    assert_frame_equal(fast, read(LONG[name]))


def test_errors_name_the_line(read):
    with pytest.raises(InputError, match="line 2003: 'oops'"):
        numeric_column(read(with_middle("\n", "a,0:00:00,1,oops\n")), "y")
    with pytest.raises(InputError, match="Line 2002 has 5 fields"):
        read(with_middle("a,0:00:00,1,2,5\n"))


@pytest.mark.parametrize(
    "limit", ["MAX_BYTES", "MAX_COLUMNS", "MAX_LINE", "MAX_SHEET_CELLS", "MAX_TABLE_CELLS"]
)
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(InputError, match="more than 3 "):
        read(with_middle())


def test_a_workbook_that_unpacks_too_far(workbook, monkeypatch):
    path = workbook(data=[["x", "y"], [1, 2]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * 200_000)
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100_000)
    with pytest.raises(InputError, match="when unpacked"):
        read_table(path)


def test_a_far_cell_is_refused_before_the_sheet_is_allocated(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    book.active["A1"] = book.active["CV300000"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="furthest"):
        read_table(tmp_path / "far.xlsx")


def test_a_long_column_of_timestamps(read):
    moments = pd.date_range("2024-03-01", periods=12_000, freq="90s")
    table = read("when,y\n" + "".join(f"{moment},1\n" for moment in moments))
    assert list(table["when"]) == list(moments)
