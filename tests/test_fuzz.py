"""A short seeded run of the fuzzer, and the faults that longer runs have found."""

import io
import json
import re
import subprocess
import sys
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import biosym
from biosym import InputError
from biosym._expressions import evaluate, parse
from biosym._model.turns import outruns_design
from biosym._results.plots.scene import Axis
from biosym._tables.wells import well_name
from biosym.evolution import Tree
from biosym.ode import fit_ode

BENCHMARKS = Path(__file__).resolve().parents[1] / "benchmarks"
S = np.array([0.5, 1, 2, 4, 8, 16])
V = 5 * S / (2 + S) + 0.05 * np.sin(np.arange(6))

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=BENCHMARKS, capture_output=True, text=True)


@pytest.mark.slow
@on_linux
def test_only_input_errors_come_out():
    done = python("fuzz.py", "--scale", "0.1", "--seconds", "30")
    assert done.returncode == 0, done.stdout + done.stderr
    counts = np.array(re.findall(r"(\d+) accepted, (\d+) refused, 0 faults", done.stdout), dtype=int)
    assert len(counts) == 17 and (counts.sum(axis=0) > 100).all()


@pytest.mark.slow
@on_linux
def test_the_fuzzer_sees_each_kind_of_fault():
    script = """
import os, fuzz
uses = [lambda: 1 / 0, lambda: fuzz.np.log(0), lambda: bytes(10**10), lambda: any(0 for _ in iter(int, 1))]
for use in [*uses, lambda: os._exit(3)]:
    fuzz.TARGETS["faulty"] = 1, lambda rng: None, lambda _: use()
    print(fuzz.outcomes("faulty", 0, 1, seconds=0.2)[0].split()[0])
"""
    seen = python("-c", script).stdout.split()
    assert seen == ["ZeroDivisionError", "RuntimeWarning", "MemoryError", "TooSlow", "crash"]


def test_chains_in_brackets_count_towards_the_depth():
    assert evaluate(parse("(x" + "+x" * 75 + ")" + "+x" * 75), {"x": 1.0}) == 151
    with pytest.raises(InputError, match="more than 150 operations"):
        parse("(x" + "+x" * 75 + ")" + "+x" * 76)
    with pytest.raises(InputError, match="more than 150 operations"):
        parse("(" * 12 + "x" + ("+x" * 130 + ")") * 12)
    with pytest.raises(InputError, match="more than 150 operations"):
        Tree.parse("(+ " * 12 + "x" + (" x" * 130 + ")") * 12)


def test_an_operator_that_repeats_its_argument_cannot_double_without_end(tmp_path):
    assert evaluate(parse("if_else(" * 5 + "x" + ", 2, 3)" * 5), {"x": 1.0}) == 2
    with pytest.raises(InputError, match="10,000 nodes"):
        biosym.fit("if_else(" * 40 + "x" + ", a, b)" * 40, S, V)

    biosym.fit("a*x", S, V).save(path := tmp_path / "law.json")
    saved = json.loads(path.read_text())
    form = saved["result"]["models"][0]["form"]
    for _ in range(40):
        form["expr"] = ["if_else", form["expr"], 1, 2]
    path.write_text(json.dumps(saved))
    with pytest.raises(InputError, match="10,000 nodes"):
        biosym.load(path)


def test_a_workbook_that_lost_some_bytes_is_called_damaged():
    pd.DataFrame({"S": S, "v": V}).to_excel(whole := io.BytesIO(), index=False)
    data = whole.getvalue()
    with pytest.raises(InputError, match="workbook is damaged"):
        biosym.read_table(io.BytesIO(data[:500] + data[502:]))


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("groups-1", ("fit", "table", "values", 0), "nan", "table must hold finite numbers"),
        ("groups-1", ("fit", "loss"), "nan", "loss must be 0 or more"),
        ("groups-1", ("fit", "score"), "nan", "description_length must be a number"),
        ("system-1", ("study", "noise", "weights", "values", 0), 1e308, "weights are too large"),
        ("system-1", ("study", "noise", "kind"), "x", "not a noise model"),
        ("system-1", ("scales", 0), "nan", "scales"),
        ("system-1", ("fits", 0, "values", 0, 1), "inf", "table must hold finite numbers"),
        ("system-no-data-1", ("fits", 0, "covariance", "values", 0), -1, "negative variance"),
        ("groups-2", ("models", 0, "table", "values", 0), "nan", "table must hold finite numbers"),
        ("groups-2", ("data", "group", "of", "values", 0), 7, "labels does not agree"),
        ("system-2", ("noises", 0, "outliers"), [10**6], "noise.outliers"),
        ("system-2", ("models", 0, "spread", "covariances", "values", 0), -1, "negative variance"),
        ("system-2", ("courses", "readings", "values", 0), "inf", "readings are too large"),
    ],
)
def test_impossible_numbers_in_a_saved_file_are_refused(tmp_path, name, place, value, message):
    saved = json.loads((Path(__file__).parent / "output" / "fixtures" / f"{name}.json").read_text())
    path = tmp_path / "law.json"
    reduce(getitem, place[:-1], saved["result"])[place[-1]] = value
    path.write_text(json.dumps(saved))
    with pytest.raises(InputError, match=message):
        biosym.load(path)


def test_a_rate_at_exactly_zero_has_an_interval():
    system = fit_ode({"x": "-k*x"}, V, S, bounds={"k": (0, 1)}, effort=0.1)
    k = system.parameters["k"]
    assert k.value == k.interval[0] == 0 < k.interval[1] < 1


def test_a_derived_quantity_that_overflows_is_undetermined():
    model = biosym.fit("hill", np.array([-50.0, -50, -49]), np.array([-51.0, -52, -53]), x_scale="log10")
    assert not np.isnan([each.interval for each in model.derived.values()]).any()
    assert "EC50" in str(model)
    assert repr(biosym.Parameter(np.inf, np.inf, (0, np.inf))) == "not determined by the data"


def test_overflow_on_the_way_to_a_fit_is_silent():
    table = {"x": -(10 ** (np.arange(8) / 2)), "y": np.exp(-np.arange(8)), "g": list("abbbbbbb")}
    model = biosym.fit("hill", pd.DataFrame(table), "y", group="g", x_scale="log10")
    assert model.rmse < np.std(table["y"])
    assert "logEC50" in str(model)


def dosing_study(**changes):
    table = pd.DataFrame({"ID": [1] * 4 + [2] * 4, "TIME": [0.0, 1, 3, 6] * 2, "AMT": [8, 0, 0, 0] * 2})
    table["DV"] = [None, 6.1, 3.2, 1.3, None, 5.7, 3.4, 1.2]
    for column, (row, cell) in changes.items():
        table.loc[row, column] = cell
    return table


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"TIME": (4, None)}, "index 4 has a dose, but does not say when"),
        ({"ID": (4, None)}, "index 4 has a dose, but does not say when or to whom"),
        ({"TIME": (3, 1e300)}, "'TIME' reaches 1e"),
    ],
)
@pytest.mark.parametrize("role", ["run", "subject"])
def test_a_dose_is_never_dropped_and_a_time_has_limits(changes, message, role):
    stated = {"observe": {"DV": "C"}, "doses": {"C": "AMT"}, role: "ID"}
    with pytest.raises(InputError, match=message):
        fit_ode({"C": "-k*C"}, dosing_study(**changes), time="TIME", **stated)


def test_a_logarithmic_axis_passes_over_a_value_that_has_all_but_vanished():
    axis = Axis.around("y", np.array([1e-320, 1.0, 1000.0]), log=True)
    assert [value for value, _ in axis.ticks(4)] == [1, 10, 100, 1000]


def test_only_ascii_digits_number_a_well():
    assert well_name("B13") == "B13" and well_name("B1\u0663") is None


def sbml_chain(path, species, reactions):
    """Each reaction takes from the first species, and gives to one of the others."""
    libsbml = pytest.importorskip("libsbml")
    document = libsbml.SBMLDocument(2, 4)
    model = document.createModel()
    model.createCompartment().setId("cell")
    for place in range(species):
        each = model.createSpecies()
        each.setId(f"S{place}"), each.setCompartment("cell"), each.setInitialConcentration(1.0)
    for place in range(reactions):
        reaction = model.createReaction()
        reaction.setId(f"r{place}")
        reaction.createReactant().setSpecies("S0")
        reaction.createProduct().setSpecies(f"S{1 + place % (species - 1)}")
        reaction.createKineticLaw().setMath(libsbml.parseL3Formula("0.01*S0"))
    libsbml.writeSBMLToFile(document, str(path))
    return path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("species", "reactions", "message"),
    [(1500, 1500, "1500 states; the limit is 60"), (3, 1500, "more than 150")],
)
def test_a_huge_sbml_model_is_refused_by_its_size(tmp_path, species, reactions, message):
    table = pd.DataFrame({"t": S, "S0": V})
    with pytest.raises(InputError, match=message):
        fit_ode(sbml_chain(tmp_path / "model.xml", species, reactions), table, time="t")


def test_a_wave_in_an_input_that_never_changes_outruns_the_design():
    assert outruns_design(parse("sin(x)"), {}, ["x"], np.ones((5, 1)))


def test_a_label_with_an_undecoded_byte_is_reported(tmp_path):
    labels = pd.Series(["a\udcff"] * 6 + ["b"] * 6, dtype=object)
    table = pd.DataFrame({"S": np.tile(S, 2), "v": np.append(V, 2 * V), "g": labels})
    biosym.fit("a*S/(b + S)", table, "v", group="g").report(tmp_path / "page.html")
    assert "a\\udcff" in (tmp_path / "page.html").read_text(encoding="utf-8")
