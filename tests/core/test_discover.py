import _thread
import json
import re
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from biosym import InputError, benchmark, datasets, discover, symbolic
from biosym._expressions import evaluate, parse

pytestmark = pytest.mark.slow

PLAIN = {"known_laws": False, "workers": 1}


def base(seed=0):
    S = np.repeat(np.geomspace(1, 1000, 10), 3)
    return S, 100 * S / (30 + S) + np.random.default_rng(seed).normal(0, 2, 30)


def inhibition(names=("S", "I")):
    S, inhibitor = (each.ravel() for each in np.meshgrid(np.geomspace(2.5, 160, 7), [0, 5, 15, 45] * 2))
    v = 100 * S / (20 * (1 + inhibitor / 10) + S) + np.random.default_rng(0).normal(0, 2, len(S))
    return pd.DataFrame({names[0]: S, names[1]: inhibitor, "v": v})


def recovers(model, law, X, noise):
    fresh = np.random.default_rng(1).uniform(np.min(X, axis=0), np.max(X, axis=0), (200, *np.shape(X)[1:]))
    return symbolic.solved(model.expression, law, fresh, noise=noise, points=len(X)) is not None


@pytest.fixture(scope="module")
def hill():
    X, y = datasets.hill(n=150, V=1.0, K=2.0, n_hill=2.0, noise=0.02)
    return X, y, discover(X, y, workers=1)


def test_the_front_runs_from_simple_to_accurate_and_holds_the_best(hill):
    X, y, front = hill
    assert all(a.complexity < b.complexity and a.rmse > b.rmse for a, b in pairwise(front))
    assert any(model is front.best for model in front)
    assert front.best.expression in str(front)
    assert front[-1].score(*datasets.hill(n=2000, noise=0.02, seed=5)) < 0.0215


def test_formula_expression_and_sympy_are_what_predict_computes(hill):
    X, y, front = hill
    inputs = {"x0": np.ravel(X)}
    for model in front:
        values, predicted = {name: p.value for name, p in model.parameters.items()}, model.predict(X)
        assert np.all(evaluate(parse(model.formula), inputs | values) == predicted)
        assert np.abs(evaluate(parse(model.expression), inputs) - predicted).max() <= 0.01 * model.rmse
        assert float(model.sympy().subs("x0", 2.5)) == pytest.approx(model.predict([2.5])[0], rel=1e-9)
        assert model.score(X, y) == pytest.approx(model.rmse)
    assert r"\frac" in front.best.latex()


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("michaelis_menten", "1.001*x0/(2.001 + x0)"),
        ("logistic", "1.001/(1 + exp(-1.2*(x0 - 5)))"),
        ("gompertz", "1.001*exp(-5*exp(-0.7*x0))"),
        ("power_law", "1.001*x0**0.7501"),
        ("damped_oscillation", "1.001*exp(-0.3*x0)*sin(3*x0)"),
    ],
)
def test_laws_are_recovered_without_the_catalogue(name, law):
    X, y = getattr(datasets, name)(noise=0.02)
    assert recovers(discover(X, y, **PLAIN).best, law, X, 0.02)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-9, 1e-12), (1e6, 1e6), (1e-9, 1e6)])
def test_units_change_only_the_constants(x_unit, y_unit):
    S, v = base()
    usual, scaled = discover(S, v, **PLAIN).best, discover(S * x_unit, v * y_unit, **PLAIN).best
    assert scaled.formula == usual.formula
    np.testing.assert_allclose(scaled.predict(S * x_unit), usual.predict(S) * y_unit, rtol=1e-5)
    assert not re.search(r"(?<![\w.+-])0(?![\d.])", scaled.expression)


def test_a_steep_curve_in_molar_single_precision():
    dose = np.repeat(np.geomspace(5e-10, 2e-8, 16), 3)
    y = 100 / (1 + (3e-9 / dose) ** 6) + np.random.default_rng(0).normal(0, 1, len(dose))
    best = discover(dose.astype(np.float32), y.astype(np.float32), workers=1).best
    np.testing.assert_allclose(best.predict([2e-9, 3e-9, 1e-8]), [8.07, 50, 99.9], atol=1.5)


def test_a_zero_dose_is_data_and_a_row_outside_the_domain_is_nan_alone():
    dose = np.repeat([0, *np.geomspace(0.1, 100, 12)], 3)
    y = 10 * dose**1.6 / (5**1.6 + dose**1.6) + np.random.default_rng(0).normal(0, 0.05, len(dose))
    predicted = discover(dose, y, **PLAIN).best.predict([0, -1, 5])
    np.testing.assert_allclose(predicted, [0, np.nan, 5], atol=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_no_model_has_a_pole_between_ten_noisy_wells(seed):
    S = np.geomspace(1, 1000, 10)
    v = 100 * S / (30 + S) + np.random.default_rng(seed).normal(0, 8, 10)
    for model in discover(S, v, **PLAIN):
        assert np.all(np.abs(model.predict(np.geomspace(1, 1000, 100_000))) < 300)


@pytest.mark.parametrize("names", [("E", "N"), ("lambda", "Q"), ("[S] (µM)", "% inhibitor")])
def test_column_names_change_nothing(names):
    table = inhibition(names)
    best = discover(table, y="v", effort=0.3, workers=1).best
    usual = discover(inhibition(), y="v", effort=0.3, workers=1).best
    np.testing.assert_allclose(
        best.predict(table[table.columns[::-1]]), usual.predict(inhibition()), rtol=1e-5
    )
    assert len(best.sympy().free_symbols) == 2
    compile(best.formula, "<formula>", "eval")


def test_one_seed_gives_one_front_on_any_workers_in_any_process_and_row_order(tmp_path):
    table = inhibition().round(6)
    here = [model.expression for model in discover(table, y="v", effort=0.3, workers=1)]
    assert [model.expression for model in discover(table, y="v", effort=0.3, workers=2)] == here
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "shuffled.csv", index=False)
    command = [
        "discover",
        tmp_path / "shuffled.csv",
        "--y",
        "v",
        "--effort",
        "0.3",
        "--workers",
        "4",
        "--json",
    ]
    done = subprocess.run([sys.executable, "-m", "biosym", *command], capture_output=True, check=True)
    assert [model["expression"] for model in json.loads(done.stdout)["front"]] == here


def test_noise_free_data_give_exact_constants():
    X = np.random.default_rng(0).uniform(1, 5, (100, 3))
    best = discover(X, 2.5 * X[:, 0] * X[:, 2] / (0.7 + X[:, 0]), **PLAIN).best
    assert best.expression == "2.5*x0*x2/(0.7 + x0)"
    assert discover(X, 2.5 * X[:, 0] / (0.7 + X[:, 1]), **PLAIN).best.expression == "2.5*x0/(0.7 + x1)"


@pytest.mark.parametrize("law", ["x0**5 + x0**3 - x0", "log(1 + x0) + cos(x0**2)", "sin(x0)*exp(-x0**2) + 2"])
def test_a_short_exact_formula_beats_long_approximations(law):
    x = np.random.default_rng(0).uniform(0, 1.5, 20)
    assert symbolic.equivalent(discover(x, evaluate(parse(law), {"x0": x}), **PLAIN).best.expression, law)


def test_round_constants_are_stated_exactly_when_many_rows_show_them():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 3, (400, 2))
    y = 3 * X[:, 0] - 2 * X[:, 0] * X[:, 1] - X[:, 0] ** 2 + rng.normal(0, 0.03, 400)
    assert symbolic.equivalent(discover(X, y, effort=0.4, **PLAIN).best.expression, "3*x0 - 2*x0*x1 - x0**2")


def test_a_long_table_with_decoys_is_searched_on_samples_and_finished_on_all_rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(0.5, 8, (60_000, 12))
    y = 7.3 * X[:, 9] * X[:, 2] / (1.7 + X[:, 2]) + rng.normal(0, 0.3, len(X))
    best = discover(X, y, effort=0.03, **PLAIN).best
    assert set(best.inputs) == {"x2", "x9"}
    assert best.rmse == pytest.approx(best.score(X, y)) == pytest.approx(0.3, rel=0.01)


def test_years_do_not_overflow_an_exponential():
    year = np.arange(1990.0, 2020)
    y = 3 * np.exp(-0.4 * (year - 1990)) + np.random.default_rng(0).normal(0, 0.01, 30)
    assert discover(year, y, **PLAIN).best.rmse < 0.012


def test_only_the_chosen_operators_are_used():
    X, y = datasets.gompertz()
    for model in discover(X, y, operators=["+", "-", "*"], effort=0.3, workers=1):
        assert not re.search(r"/|exp|log|sin|cos|tanh|sqrt|\*\*(?!\d+\b)", model.formula), model.formula


def test_the_biological_set_writes_its_own_operators():
    x = np.linspace(0, 10, 80)
    y = 2 * np.maximum(x - 4, 0) + np.random.default_rng(0).normal(0, 0.05, 80)
    assert "relu" in discover(x, y, operators="biological", **PLAIN).best.formula


def test_weights_decide_whose_fit_counts():
    x = np.tile(np.linspace(1, 5, 20), 2)
    y = np.repeat([2.0, 3.0], 20) * x + np.random.default_rng(0).normal(0, 0.01, 40)
    best = discover(x, y, weights=np.repeat([1e4, 1], 20), robust=False, noise="constant", **PLAIN).best
    assert best.predict([2.0])[0] == pytest.approx(4, abs=0.02)


def test_ctrl_c_returns_the_front_so_far():
    def progress(share):
        calls.append(share)
        if len(calls) == 40:
            _thread.interrupt_main()

    calls = []
    front = discover(*base(), time_limit=30, workers=2, progress=progress)
    assert front.best.rmse < 2.5
    assert "interrupted" in str(front)


def test_what_was_assumed_or_left_out_is_said():
    table = pd.DataFrame(dict(zip("Sv", base(), strict=True))).assign(state=["a", "b"] * 15, pH=7.4)
    table.loc[[3, 4], "v"] = np.nan
    text = str(discover(table, y="v", effort=0.1, workers=1))
    for part in ("Inputs: S, pH", "Left out 2 rows", "'pH' is the same in every row", "Not used: 'state'"):
        assert part in text


@pytest.mark.parametrize(
    ("x", "y", "mean"),
    [([1, 2, 3, 4, 5], [7] * 5, 7), ([2] * 5, [1, 2, 3, 4, 5], 3), ([1, 2, 3], [0] * 3, 0), ([1], [4], 4)],
)
def test_a_constant_column_gives_a_constant(x, y, mean):
    best = discover(x, y, workers=1).best
    assert best.complexity == 1
    assert best.predict([10.0])[0] == pytest.approx(mean)


TABLE = pd.DataFrame({"conc": [1.0, 2, 4, 8], "rate": [1.0, 2, 3, 4]})


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        (([1, 2, 3], [1, 2]), {}, "3 rows, but y"),
        (([], []), {}, "no rows"),
        (([1, 2, np.inf], [1, 2, 3]), {}, "'x0', row 2"),
        (([1, 2], [np.nan, np.nan]), {}, "No row is usable"),
        ((TABLE.assign(rate=[1, 2, "high", 4]), "rate"), {}, "'rate', row 2: 'high'"),
        ((TABLE, "rte"), {}, "Did you mean 'rate'"),
        ((TABLE, "rate"), {"x": "rate"}, "both an input and the response"),
        ((TABLE.assign(subject=[11, 11, 12, 12]), "rate"), {}, "'subject' looks like an identifier"),
        ((TABLE, "rate"), {"operators": ["+", "sine"]}, "Did you mean 'sin'"),
        ((TABLE, "rate"), {"weights": [1, -1, 1, 1]}, "index 1 is negative"),
        ((TABLE, "rate"), {"time_limit": 0}, "time_limit must be a positive"),
        ((np.zeros((3, 501)), [1, 2, 3]), {}, "limits are"),
    ],
)
def test_bad_input_is_named(args, options, message):
    with pytest.raises(InputError, match=message):
        discover(*args, **options)


def test_the_command_reports_bad_input_without_a_traceback(tmp_path):
    TABLE.to_csv(tmp_path / "rates.csv", index=False)
    command = [sys.executable, "-m", "biosym", "discover", tmp_path / "rates.csv", "--y", "rte"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: There is no column 'rte'. Did you mean 'rate'?")


def test_help_loads_no_heavy_library():
    script = (
        "import sys, biosym._cli; print({'numpy', 'pandas', 'numba', 'scipy', 'sympy'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(
    ("law", "noise", "stage"),
    [
        ("a*x0/(b + x0)", 0.01, "found by the search"),
        ("a*x0/(200*b + x0)", 0.3, "outscored"),
        ("a*atan(b*x0)", 0.01, "never generated"),
    ],
)
def test_a_miss_is_traced_to_its_stage(law, noise, stage, tmp_path):
    entry = {"name": "law", "formula": law, "parameters": {"a": [1, 2], "b": [1, 2]}}
    entry["inputs"] = [{"low": 0.1, "high": 10, "spacing": "linear"}]
    (tmp_path / "laws.json").write_text(json.dumps([entry]))
    assert benchmark.diagnose(next(benchmark.laws(tmp_path / "laws.json", points=40, noise=noise))) == stage


@pytest.mark.parametrize("name", ["SD", "v_sem", "Std. dev.", "v std", "SE"])
def test_an_error_bar_is_not_taken_for_an_input(name):
    x = np.linspace(0.5, 10, 20)
    with pytest.raises(InputError, match="looks like an error bar"):
        discover({"std conc": x, "v": x**2, name: 0.05 * x**2}, "v")
