"""Long files take a faster path, which must give what the cell-by-cell one gives."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from biosym import InputError, read_table
from biosym._tables import limits
from biosym._tables.columns import numeric_column
from biosym._tables.plain import large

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
    "labels written once": HEADER
    + "".join(line if n % 10 == 0 else "     " + line[line.index(",") :] for n, line in enumerate(LINES)),
    "day numbers": "date,y\n" + "".join(f"{45000 + n},{n / 7}\n" for n in range(8000)),
    "trailing separators": with_middle().replace("\n", ",\r\n"),
}


@pytest.mark.slow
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
    with pytest.raises(InputError, match="line 2004: 'oops'"):
        numeric_column(read(with_middle('"a\nb",0:00:00,1,2\n', "a,0:00:00,1,oops\n")), "y")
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


@pytest.mark.parametrize("line", ["# lamp changed\n", "\nsee the notebook\n", "Total,,,1\n", HEADER])
def test_what_stands_between_the_ends_is_read_as_in_a_short_file(read, monkeypatch, line):
    quick = read(with_middle(line))
    monkeypatch.setattr(large, "excerpt", lambda *_: None)
    assert_frame_equal(quick, read(with_middle(line)))


def test_a_file_too_large_to_read_cell_by_cell_names_its_odd_line(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SHEET_CELLS", 5000)
    with pytest.raises(InputError, match="Line 2002 is no row of the table"):
        read(with_middle(HEADER))


def test_headings_between_the_ends_become_a_column(read):
    table = read("Strain A\n" + with_middle("\nStrain B\n", HEADER))
    assert list(table["block"]) == ["Strain A"] * 2000 + ["Strain B"] * 2000


@pytest.mark.parametrize("gap", [None, "", "NA"])
def test_many_clock_times(read, gap):
    seconds = np.arange(0, 200_000, 17) + 0.5
    cells = [f"{s // 3600:.0f}:{s // 60 % 60:02.0f}:{s % 60:04.1f}" for s in seconds]
    if gap is not None:
        cells[5000], seconds[5000] = gap, np.nan
    table = read([["time (min)", "y"], *([cell, 1] for cell in cells)])
    np.testing.assert_allclose(table["time (min)"], seconds / 60)


@pytest.mark.parametrize("layout", ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%y %H:%M"])
def test_many_dates(read, layout):
    moments = pd.date_range("2024-03-01", periods=2001, freq="37min")
    table = read([["when", "y"], *([text, 1] for text in moments.strftime(layout))])
    assert list(table["when"]) == list(moments)


@pytest.mark.slow
def test_hundreds_of_numbered_columns_are_all_stacked(read):
    table = read(
        [["time", *(f"cell {n}" for n in range(1, 301))], *([t, *[t + 0.5] * 300] for t in range(200))]
    )
    assert list(table) == ["time", "cell", "value"] and len(table) == 60_000
    assert table.iloc[-1].tolist() == [199, 300, 199.5]


def test_notes_on_many_columns_are_cut_short(read):
    notes = read([[f"g{n}x" for n in range(60)], [1.5] * 60, ["NA"] * 60, [2.5] * 60]).attrs["notes"]
    assert len(notes) == 21 and notes[-1].endswith("'g24x' and 35 more.")
