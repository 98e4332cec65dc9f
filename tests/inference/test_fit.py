"""`fit`: its answers against references, and its refusals."""

import importlib.util
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import biosym
from biosym import InputError, fit
from biosym._cli import app

_spec = importlib.util.spec_from_file_location(
    "references", Path(__file__).parents[2] / "benchmarks/reference_fits.py"
)
references = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(references)

S = np.repeat(np.geomspace(1, 1000, 10), 3)
V = 100 * S / (30 + S) + np.random.default_rng(0).normal(0, 2, 30)
TABLE = pd.DataFrame({"S": S, "v": V, "day": ["a", "b", "c"] * 10})


@pytest.mark.slow
def test_nist_problems_reach_their_certified_values(shared_data):
    rows = {path.stem: references.nist_row(path) for path in (shared_data / "nist").glob("*.dat")}
    assert len(rows) == 27
    assert [name for name, row in rows.items() if row[0] < 6 or (row[1] < 3 and name != "Lanczos1")] == []
    assert sum(row[2] for row in rows.values()) >= 24


def test_published_fits_are_reproduced_with_no_start(shared_data):
    for entry in json.loads((shared_data / "curves/published_fits.json").read_text()):
        if "drc" in entry["source"]:  # its errors come from the full Hessian, not from the Jacobian
            entry["published_se"] = None
        assert references.published_misses(shared_data, entry) == []


@pytest.mark.parametrize("formula", ["Vmax*S/(Km + S)", "v = Vmax*S^1/(Km + S)", "michaelis_menten"])
def test_a_formula_or_a_name_gives_the_same_fit(formula):
    model = fit(formula, TABLE, "v")
    arrays = fit("Vmax*x/(Km + x)", S, V)
    for name, each in arrays.parameters.items():
        assert model.parameters[name].value == pytest.approx(each.value, rel=1e-5)
        assert model.parameters[name].interval == pytest.approx(each.interval, rel=1e-3)


def test_names_that_match_columns_are_inputs_however_they_are_spelt():
    table = pd.DataFrame({"[S] (µM)": S, "Km": 1.0 + np.arange(30) % 2, "rate": V})
    assert fit("a*`[S] (µM)`/(b + `[S] (µM)`)", table, "rate").inputs == {"S_uM": "[S] (µM)"}
    assert fit("a*S/(b + S)", TABLE.rename(columns={"S": "S (mM)"}), "v").inputs == {"S_mM": "S (mM)"}
    assert list(fit("michaelis_menten", TABLE.rename(columns={"S": "Km"}), "v").parameters) == ["Vmax", "Km_"]


def test_fixed_and_bounded_parameters():
    held = fit("hill", S, V, fixed={"n": 1, "bottom": 0})
    assert held.parameters["n"].interval == (1, 1) and held.parameters["n"].stderr == 0
    assert held.parameters["EC50"].value == pytest.approx(
        fit("a*x/(b + x)", S, V).parameters["b"].value, rel=1e-4
    )
    bounded = fit("a*x/(b + x)", S, V, bounds={"b": (None, 28)}).parameters["b"]
    assert bounded.value == bounded.interval[1] == 28


def test_a_comparison_switches_a_term_on():
    t = np.arange(20.0)
    assert fit("a + b*(x > 5)", t, 1 + 3 * (t > 5)).parameters["b"].value == pytest.approx(3)


def test_a_baseline_is_fitted_only_where_the_data_show_one():
    assert "baseline" not in fit("michaelis_menten", S, V).parameters
    assert fit("michaelis_menten", S, V + 15).parameters["baseline"].value == pytest.approx(15, abs=2)


@pytest.mark.parametrize(
    ("column", "logarithm"), [("log dose", np.log10), ("ln dose", np.log), ("log2_dose", np.log2)]
)
def test_doses_may_be_logarithms(column, logarithm):
    plain = fit("hill", S * 1e-9, V).derived["EC50"]
    logged = fit("hill", {column: logarithm(S * 1e-9), "v": V}, "v").derived["EC50"]
    assert logged.interval == pytest.approx(plain.interval, rel=1e-3) and not logged.extrapolated


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-9, 1e-12), (1e6, 1e6)])
@pytest.mark.parametrize("formula", ["hill", "top*x^n/(EC50^n + x^n)"])
def test_units_only_rescale_the_answer(formula, x_unit, y_unit):
    usual, scaled = (fit(formula, S * a, V * b).parameters["EC50"] for a, b in ((1, 1), (x_unit, y_unit)))
    assert np.array(scaled.interval) / x_unit == pytest.approx(usual.interval, rel=1e-3)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Vmax*S/(Km + S", {}, "character 15"),
        ("__import__('os')", {}, "no function"),
        ("gompertx", {}, "Did you mean 'gompertz'"),
        ("a*T + b", {}, "uses no input"),
        ("a*S + v", {}, "uses the response"),
        ("a*S + `dose (mM)`", {}, "no column 'dose"),
        ("a*log(-S)", {}, r"undefined at S = 1, v"),
        ("competitive_inhibition", {}, "takes 2 inputs"),
        ("hill", {"fixed": {"EC5": 1}}, "Did you mean 'EC50'"),
        ("a*S", {"start": {"a": "one"}}, "finite number"),
        ("a*S", {"bounds": {"a": (2, 1)}}, "bounds of a"),
        ("a*S", {"bounds": {"a": (0, 1)}, "start": {"a": 2}}, "outside its bounds"),
        ("a*S", {"noise": "lognormal"}, "no noise model"),
        ("a*S", {"shared": ["a"]}, "Give group"),
        ("a*S", {"group": "day", "shared": ["b"]}, "no parameter to share 'b'"),
        (None, {}, "A formula is text"),
    ],
)
def test_mistakes_are_pointed_at(formula, options, message):
    with pytest.raises(InputError, match=message):
        fit(formula, TABLE, "v", **options)


def test_more_parameters_than_points_is_refused():
    with pytest.raises(InputError, match=r"3 parameters \(a, b, c\) but the data have only 2"):
        fit("a + b*x + c*x^2", [1, 2], [3, 4])
    exact = fit("a + b*x", [1, 2], [3, 4])
    assert exact.verdict == "too_few_points" and exact.parameters["b"].interval == (-np.inf, np.inf)


def test_a_model_survives_pickling():
    model = fit("hill", TABLE, "v", group="day")
    text = str(model)
    assert str(pickle.loads(pickle.dumps(model))) == text


@pytest.mark.slow
def test_the_commands(tmp_path):
    TABLE.to_csv(file := tmp_path / "assay.csv", index=False)

    def run(command, *options):
        return CliRunner().invoke(app, [command, str(file), "--x", "S", "--y", "v", *options])

    found = json.loads(run("fit", "--law", "hill", "--fixed", "n=1", "--bounds", "EC50=0:", "--json").stdout)
    expected = fit("michaelis_menten", S, V).parameters["Km"].interval
    assert found["parameters"]["EC50"]["interval"] == pytest.approx(expected, rel=1e-3)
    assert "--start Km=0.5" in str(run("fit", "--formula", "a*S", "--start", "a").exception)
    found = json.loads(
        run("discover", "--compare", "a*S^b", "--effort", "0.1", "--workers", "1", "--json").stdout
    )
    assert found["best"]["name"] == "Michaelis-Menten" and found["compared"][0]["rank"] > 1
    assert "Km > 0" in CliRunner().invoke(app, ["laws", "michaelis_menten"]).stdout
    assert biosym.laws.get("hill").formula in CliRunner().invoke(app, ["laws", "all"]).stdout


def test_an_outlier_that_hides_the_baseline_does_not_make_the_noise_proportional():
    dose = np.repeat([0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100], 3)
    response = 10 + 90 / (1 + (dose / 0.5) ** 1.5) + np.random.default_rng(0).normal(0, 3, 30)
    response[7] = 41
    model = biosym.fit("hill", dose, response)
    assert (model.noise, model.outliers) == ("constant", [7])
    assert model.parameters["IC50"].value == pytest.approx(0.4467, rel=0.01)


@pytest.mark.parametrize(
    "formula",
    ["a*e^(-k*t)", "a*np.exp(-k*t)", "c ~ a*exp(-k*t)", "c(t) = a*exp(-k*t)", "[c] = a*exp(-k*[t])"],
)
def test_a_formula_may_be_typed_as_on_paper_or_in_another_language(formula):
    t = np.linspace(0, 5, 20)
    model = fit(formula, {"t (h)": t, "c": 3 * np.exp(-0.7 * t)}, "c")
    assert {name: each.value for name, each in model.parameters.items()} == pytest.approx({"a": 3, "k": 0.7})


def test_e_stays_a_parameter_where_it_is_used_as_one():
    assert fit("d*X^b/(e^b + X^b)", S, V).parameters["e"].value == pytest.approx(30, rel=0.1)
    x = np.arange(8.0)
    assert fit("a*e^x", x, 5 * 2**x, start={"e": 3}).parameters["e"].value == pytest.approx(2)


def test_records_and_structured_arrays_are_tables():
    wanted = fit("a*S/(b + S)", TABLE, "v").parameters["b"].value
    for table in (TABLE.to_dict("records"), TABLE[["S", "v"]].to_records(index=False)):
        assert fit("a*S/(b + S)", table, "v").parameters["b"].value == pytest.approx(wanted)


@pytest.mark.parametrize("setting", ["operators", "compare", "shared"])
def test_a_list_of_names_must_be_one(setting):
    with pytest.raises(InputError, match=f"{setting} must be text or a list"):
        biosym.discover(TABLE, "v", group="day", **{setting: 5})


def test_a_model_predicts_from_whatever_it_could_be_fitted_to(tmp_path):
    model = fit("a*S/(b + S)", TABLE, "v")
    TABLE.to_csv(tmp_path / "new.csv", index=False)
    for table in (tmp_path / "new.csv", TABLE.to_dict("records"), TABLE.to_records()):
        assert model.predict(table) == pytest.approx(model.predict(S))
        assert model.score(table, "v") == pytest.approx(model.rmse)


def test_a_parameter_formats_as_its_value():
    b = fit("a*S/(b + S)", TABLE, "v").parameters["b"]
    assert (f"{b:.1f}", f"{b}") == (f"{b.value:.1f}", repr(b))
