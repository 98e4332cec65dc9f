import numpy as np
import pandas as pd
import pytest
from scipy.stats import t as student

import biosym
from biosym import InputError
from biosym._cli import app

LEVELS = np.repeat([0, 1, 3, 10, 30, 100, 300, 1000], 2)


def signal(x):
    return 0.05 + 3 * x / (200 + x)


def standards(seed=0, gain=1.0):
    noise = np.random.default_rng(seed).normal(0, 0.01, len(LEVELS))
    return pd.DataFrame({"conc": LEVELS, "OD": gain * signal(LEVELS) + noise})


@pytest.fixture(scope="module")
def curve():
    return biosym.fit("hill", standards(), "OD", noise="constant", robust=False)


def test_a_line_gives_the_textbook_interval():
    x = np.arange(10.0)
    y = 1 + 2 * x + np.random.default_rng(0).normal(0, 0.3, 10)
    [row] = biosym.fit("a + b*x", {"x": x, "y": y}, "y", noise="constant").unknowns([9.0]).itertuples()
    slope, intercept = np.polyfit(x, y, 1)
    variance = np.sum((y - intercept - slope * x) ** 2) / 8
    assert row.x == pytest.approx((9 - intercept) / slope)
    for end in (row.x_low, row.x_high):
        error = np.sqrt(variance * (1.1 + (end - 4.5) ** 2 / 82.5))
        assert abs(9 - intercept - slope * end) / error == pytest.approx(student.ppf(0.975, 8))


def test_samples_are_averaged_undiluted_and_flagged(curve):
    samples = {
        "sample": ["a", "a", "b", "b", "high", "low", "faint", "lost", "over"],
        "OD": [*signal(np.array([49, 51, 35, 65])), 2.9, 0.0, signal(0.9), None, ">2"],
        "dilution": [10, 10, 10, 10, 2, 1, 1, 1, 1],
    }
    found = curve.unknowns(samples, by="sample", dilution="dilution").set_index("sample")
    a, b = found.loc["a"], found.loc["b"]
    assert a.conc_low < 500 < a.conc_high and a.cv == pytest.approx(2.83, rel=0.05) and a.replicates == 2
    assert b.conc_high - b.conc_low > 3 * (a.conc_high - a.conc_low)  # its replicates disagree
    assert list(found.flag) == [
        *("", "", "above the standards", "below the standards", "outside the quantifiable range"),
        *("no reading", "above the standards"),
    ]
    assert found.conc[["high", "low", "lost", "over"]].isna().all()
    assert list(found.loc["high", ["conc_low", "conc_high"]]) == pytest.approx([2000, np.inf])
    assert found.conc_low["low"] == 0 and found.conc_high["low"] < 1
    assert 300 < found.conc_low["over"] < 372


def test_standards_are_read_back(curve):
    table = curve.recovery.set_index("conc")
    assert table.found[100] == pytest.approx(curve.solve(standards().OD[10:12]).mean())
    assert table.recovery[100] == pytest.approx(100, abs=3) and 0 not in table.index
    low, high = curve.quantifiable_range
    assert 1 < low <= 10 and high == 1000 and list(table.quantifiable) == list(table.index >= low)


def test_each_plate_has_its_own_curve():
    table = pd.concat([standards(1).assign(plate="p"), standards(2, 2.0).assign(plate="q")])
    model = biosym.fit("hill", table, "OD", group="plate")
    found = model.unknowns({"plate": ["p", "q"], "id": [1, 1], "OD": signal(50) * np.array([1, 2])}, by="id")
    assert list(found.plate) == ["p", "q"] and list(found.conc) == pytest.approx([50, 50], rel=0.04)
    assert len(model.recovery) == 14 and model.quantifiable_range[1] == 1000


def test_a_falling_curve_on_logarithms():
    x = np.repeat(np.linspace(-2, 2, 9), 2)
    y = 5 + 95 / (1 + 10**x) + np.random.default_rng(0).normal(0, 0.5, 18)
    found = biosym.fit("hill", {"log dose": x, "y": y}, "y").unknowns([52.5, 2.0], dilution=100)
    assert found["log dose_low"][0] < 2 < found["log dose_high"][0] < 2.05
    assert found.flag[1] == "above the standards" and found["log dose_low"][1] == pytest.approx(4)


def test_a_hook_has_two_answers():
    x = np.repeat(np.geomspace(1, 300, 9), 2)
    y = 100 * x / (10 + x + x**2 / 80) + np.random.default_rng(0).normal(0, 0.3, 18)
    found = biosym.fit("substrate_inhibition", {"S": x, "v": y}, "v").unknowns([15.0, 40.0])
    assert list(found.flag) == ["", "beyond a turn too"] and found.S_high[1] == np.inf


def test_bad_samples_are_refused(curve):
    with pytest.raises(InputError, match="no column 'OD'"):
        curve.unknowns({"signal": [1.0]})
    with pytest.raises(InputError, match="A dilution is 0"):
        curve.unknowns({"OD": [1.0], "d": [0]}, dilution="d")


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    standards().to_csv("standards.csv", index=False)
    pd.DataFrame({"id": ["007", "007", "8"], "OD": [0.64, 0.66, 2.9]}).to_csv("samples.csv", index=False)
    app(
        ["fit", "standards.csv", "--law", "4PL", "--y", "OD", "--recovery", "--save", "c.json", "--no-data"],
        standalone_mode=False,
    )
    assert "to 1000." in capsys.readouterr().out
    for _ in range(2):  # its own output is replaced unasked
        app(
            ["unknowns", "c.json", "samples.csv", "--by", "id", "--dilution", "2", "--out", "found.csv"],
            standalone_mode=False,
        )
    found = pd.read_csv("found.csv", dtype={"id": str})
    assert list(found.id) == ["007", "8"] and found.conc[0] == pytest.approx(100, rel=0.04)
    assert "Flagged: 1 above the standards." in capsys.readouterr().err


def test_by_may_be_empty_and_a_dilution_is_no_array():
    curve = biosym.fit("a*x", np.arange(1.0, 7), np.array([2.1, 3.9, 6.0, 8.1, 9.9, 12.0]))
    samples = pd.DataFrame({"y": [4.0, 8.0]})
    assert curve.unknowns(samples, by=[])["x0"].tolist() == pytest.approx([2, 4], rel=0.01)
    with pytest.raises(biosym.InputError, match="name of a column, or one number"):
        curve.unknowns(samples, dilution=np.array([1, 2]))


@pytest.mark.parametrize("none", [None, ""])
def test_wells_with_no_label_are_no_sample(curve, none):
    plate = pd.DataFrame({"sample": [none, none, "a"], "OD": [0.05, 2.0, signal(50)], "d": [None, None, 10]})
    found = curve.unknowns(plate, by="sample", dilution="d")
    assert list(found["sample"]) == ["a"] and found.conc[0] == pytest.approx(500, rel=0.04)
    assert found.attrs["notes"] == ["Left out 2 of the rows, which have no label in 'sample'."]
    with pytest.raises(InputError, match="no sample to read"):
        curve.unknowns(plate[:2], by="sample")


def test_a_dilution_written_as_a_ratio_is_quoted(curve):
    with pytest.raises(InputError, match="such as '1:10'"):
        curve.unknowns({"OD": [1.0, 1.0], "dilution": ["", "1:10"]}, dilution="dilution")


def test_samples_without_the_blank_of_their_standards_are_pointed_out(tmp_path):
    amounts = [0, 1, 2, 4, 8, 16]
    wells = [f"A{place + 1}" for place in range(len(amounts))]
    readings = 0.3 + 0.1 * np.array(amounts) + np.random.default_rng(0).normal(0, 0.003, len(amounts))
    pd.DataFrame({"well": wells, "value": readings}).to_csv(tmp_path / "plate.csv", index=False)
    layout = pd.DataFrame({"well": wells, "amount": amounts, "sample": ["blank", *["standard"] * 5]})
    layout.to_csv(tmp_path / "map.csv", index=False)
    mapped = biosym.read_table(tmp_path / "plate.csv", layout=tmp_path / "map.csv")
    biosym.fit("a + b*amount", mapped, "value").save(tmp_path / "curve.json")
    curve = biosym.load(tmp_path / "curve.json")
    assert not any("biased" in note for note in curve.unknowns(mapped).attrs["notes"])
    assert (
        "from the standards, but not from the samples"
        in curve.unknowns(tmp_path / "plate.csv").attrs["notes"][-1]
    )
