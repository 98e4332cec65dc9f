"""Real exports, checked cell by cell against slices taken at their documented positions."""

import json

import numpy as np
import pandas as pd
import pytest

from biosym import InputError, read_table
from biosym._tables.columns import numeric_column


@pytest.fixture
def folder(shared_data):
    return shared_data / "lab_files"


def split(path, separator, encoding="utf-8"):
    return [line.split(separator) for line in path.read_text(encoding).splitlines()]


def numbers(cells):
    return np.array([float(str(cell).replace(",", ".")) for cell in cells])


def hours(clock):
    return sum(int(part) * 60**place for place, part in enumerate(reversed(clock.split(":")))) / 3600


def check(part, wells, times, by_well):
    assert list(part["well"]) == list(np.repeat(wells, len(times)))
    np.testing.assert_allclose(part["time"], np.tile(times, len(wells)), rtol=1e-9)
    np.testing.assert_array_equal(numeric_column(part, "value")[0], numbers(np.ravel(by_well)))


def check_columns(part, rows, first, wells):
    header, *body = (row[first - 2 : first + wells] for row in rows)
    check(part, header[2:], [hours(row[0]) for row in body], np.array(body)[:, 2:].T)
    np.testing.assert_array_equal(part["temperature"][: len(body)], numbers(row[1] for row in body))


def test_epoch2(folder):
    path = folder / "biotek_epoch2_growth.csv"
    check_columns(read_table(path), split(path, ",")[28:126], 3, 96)


@pytest.mark.slow
def test_five_channels(folder):
    path = folder / "biotek_synergy_semicolon_decimal_comma.csv"
    rows = split(path, ";", "latin-1")
    channels = read_table(path).groupby("channel", sort=False)
    for line, (name, part) in zip([61, 306, 551, 796, 1041], channels, strict=True):
        assert name == rows[line - 3][0]
        check_columns(part, rows[line - 1 : line + 241], 3, 96)


@pytest.mark.slow
def test_overflow(folder):
    import openpyxl

    path = folder / "biotek_synergy_h1_overflow.xlsx"
    rows = list(openpyxl.load_workbook(path).worksheets[0].values)
    table = read_table(path, layout="mapping", blank="none")
    assert numeric_column(table, "value")[1].sum() == 22
    assert table.query("well == 'A11'")["concentration"].iloc[0] == 2
    for line, (_, part) in zip([52, 142], table.groupby("channel", sort=False), strict=True):
        body = np.array(rows[line : line + 86])
        cells = body[:, 3:99].T
        is_over = cells == "OVRFLW"
        assert list(numeric_column(part, "value")[1]) == list(is_over.ravel())
        cells[is_over] = cells[~is_over].max()
        np.testing.assert_allclose(np.diff(part["time"][:86]), 1 / 3)
        check(
            part,
            rows[line - 1][3:99],
            pd.to_timedelta(str(body[0, 1])).seconds / 3600 + np.arange(86) / 3,
            cells,
        )


def test_softmax(folder):
    path = folder / "softmax_384_decimal_comma.txt"
    check_columns(read_table(path), split(path, "\t")[:4], 2, 384)


def test_magellan(folder):
    path = folder / "tecan_magellan_utf16.asc"
    rows = split(path, "\t", "utf-16")
    body = np.array([row[:146] for row in rows[2:98]])
    check(read_table(path), body[:, 0], numbers(cell[:-1] for cell in rows[1][1:146]) / 3600, body[:, 1:])


def test_nivo(folder):
    path = folder / "victor_nivo_growth.csv"
    rows = split(path, ",")
    body = np.array(rows[17:113])
    check(read_table(path), body[:, 0], numbers(rows[16][2:]) / 3600, body[:, 2:])


def test_three_header_rows(folder):
    path = folder / "grouped_replicates_semicolon.csv"
    rows = np.array(split(path, ";")[:164])
    table = read_table(path)
    assert list(table) == ["time", "group", "replicate", "condition", "value"]
    assert set(table["group"]) == {"KT2440"}
    np.testing.assert_array_equal(table["time"], np.tile(numbers(rows[3:, 0]), 33))
    np.testing.assert_array_equal(table["replicate"], np.repeat(numbers(rows[1, 1:]), 161))
    np.testing.assert_array_equal(table["condition"], np.repeat(numbers(rows[2, 1:]), 161))
    np.testing.assert_array_equal(table["value"], numbers(rows[3:, 1:].T.ravel()))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "magellan_side_by_side.xlsx",
        "softmax_721_grids.txt",
        "multiskan_iterations.txt",
        "victor_list_and_grids.txt",
    ],
)
def test_plates_with_known_readings(folder, name):
    truth, table = json.loads((folder / "truths.json").read_text())[name], read_table(folder / name)
    axis = "time" if "time" in table else "cycle"
    assert (table["well"].nunique(), table["channel"].nunique()) == (truth["wells"], truth["channels"])
    assert set(table.groupby(["channel", "well"])[axis].nunique()) == {truth["times"]}
    assert len(table) == table["value"].count() == truth["readings"]
    for spot in truth["spots"]:
        rows = table[
            (table["well"] == spot["well"]) & np.isclose(table[axis], spot.get("time_h", spot.get("cycle")))
        ]
        rows = rows[rows["channel"] == spot["channel"]] if truth["channels"] > 1 else rows
        assert list(rows["value"]) == [spot["value"]]


def test_prism(folder):
    values = read_table(folder / "prism_decay.pzfx").set_index(["group", "replicate", "Minutes"])["value"]
    assert values.count() == 74
    assert (values["Control", 1, 1], values["Treated", 1, 10], values["Treated", 3, 50]) == (8887, 1905, 1293)


def test_a_workbook_damaged_by_its_locale(folder):
    with pytest.raises(InputError, match="well A3: '1000' stands among readings like 0.156"):
        read_table(folder / "biotek_damaged_thousands.xlsx")


@pytest.mark.slow
def test_clean_tables_are_left_alone(shared_data):
    for path in sorted((shared_data / "curves").glob("*.csv")):
        pd.testing.assert_frame_equal(read_table(path), pd.read_csv(path))
