import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares
from scipy.stats import t as student

import biosym
from biosym import InputError
from biosym._cli import app

LETTUCE = Path(__file__).parents[3] / "shared/data/assays/lettuce.csv"
DOSES = np.repeat([0, *np.geomspace(1, 1e4, 9)], 3)


def falling(seed=0, bottom=20.0, middle=100.0):
    noise = np.random.default_rng(seed).normal(0, 3, len(DOSES))
    return pd.DataFrame(
        {"dose (µM)": DOSES, "y": bottom + (100 - bottom) / (1 + (DOSES / middle) ** 1.5) + noise}
    )


def fitted(table, law="hill", **settings):
    return biosym.fit(law, table, "y", noise="constant", robust=False, **settings)


def test_a_share_of_the_effect_is_the_usual_formula():
    model = fitted(falling())
    for percent, formula in ((50, "IC50"), (90, "IC90"), (10, "IC50/9**(1/n)")):
        found, wanted = model.dose_at(percent=percent), model.derive(formula)
        assert [found.value, found.stderr] == pytest.approx([wanted.value, wanted.stderr], rel=1e-5)
        assert found.interval == pytest.approx(wanted.interval, rel=3e-3) and found.unit == "µM"


def test_the_interval_for_a_response_is_its_profile():
    table = falling()
    model = fitted(table)
    found, dof = model.dose_at(response=50), len(table) - 4
    assert found.value == pytest.approx(model.solve(50)) and found.value == pytest.approx(141, rel=0.1)

    def squares(dose):
        def misses(p):
            bottom, top, n = p
            return bottom + (top - bottom) / (1 + (top - 50) / (50 - bottom) * (DOSES / dose) ** n) - table.y

        return 2 * least_squares(misses, [20, 100, 1.5]).cost

    for end in found.interval:
        rise = dof * (squares(end) / squares(found.value) - 1)
        assert np.sqrt(rise) == pytest.approx(student.ppf(0.975, dof), rel=0.01)


def test_a_response_that_is_never_reached_says_so():
    found = pickle.loads(pickle.dumps(fitted(falling()).dose_at(response=10)))
    assert np.isnan(found.value) and found.interval == (1e4, np.inf) and "never reached" in str(found)


@pytest.mark.parametrize(
    ("law", "x", "curve", "truth"),
    [
        ("michaelis_menten", DOSES, lambda x: 100 * x / (30 + x), 10),
        ("a*x/(1 + b*x)", DOSES, lambda x: 100 * x / (30 + x), 10),
        ("A*exp(-k*x) + c", np.arange(30.0), lambda x: 100 * np.exp(-0.2 * x) + 9, -np.log(0.75) / 0.2),
        (
            "boltzmann",
            np.arange(-90.0, 9, 3),
            lambda x: 100 / (1 + np.exp(-(x + 40) / 8)),
            -40 - 8 * np.log(3),
        ),
    ],
)
def test_any_law_between_two_plateaus_has_a_quarter_of_its_effect(law, x, curve, truth):
    table = pd.DataFrame({"x": x, "y": curve(x) + np.random.default_rng(1).normal(0, 0.5, len(x))})
    low, high = fitted(table, law).dose_at(percent=25).interval
    assert low < truth < high and high - low < 0.2 * abs(truth)


def test_logarithms_give_the_dose_itself():
    table = falling()[3:]
    logged = pd.DataFrame({"log dose (µM)": np.log10(table["dose (µM)"]), "y": table.y})
    for target in ({"percent": 20}, {"response": 50}):
        found, wanted = fitted(logged).dose_at(**target), fitted(table).dose_at(**target)
        assert [found.value, *found.interval] == pytest.approx([wanted.value, *wanted.interval], rel=5e-3)
        assert found.unit == "µM"


def test_each_group_has_its_own_and_a_saved_model_answers_too(tmp_path):
    table = pd.concat([falling(1).assign(drug="a"), falling(2, 60, 20).assign(drug="b")])
    model = fitted(table, group="drug")
    assert model.groups["b"].dose_at(percent=50).value == pytest.approx(20, rel=0.3)
    low, high = model.groups["a"].dose_at(response=50).interval
    assert 110 < low < 141 < high < 180 and "never" in str(model.groups["b"].dose_at(response=50))
    assert model.dose_at(percent=50).value == pytest.approx(np.sqrt(2000), rel=0.2)
    assert "IC90" in str(model).split("drug b:")[1].splitlines()[0]
    model.save(tmp_path / "m.json", data=False)
    assert biosym.load(tmp_path / "m.json").groups["a"].dose_at(response=50).interval == pytest.approx(
        (low, high), rel=0.03
    )


@pytest.mark.skipif(not LETTUCE.exists(), reason="needs the shared assays")
def test_hormesis_agrees_with_drc():
    model = biosym.fit("hormesis", LETTUCE, "weight", noise="constant")
    assert [model.dose_at(percent=each).value for each in (10, 50)] == pytest.approx(
        [4.4578, 35.023], rel=2e-3
    )


@pytest.mark.parametrize(
    ("law", "target", "message"),
    [
        ("hill", {}, "either percent"),
        ("hill", {"percent": 100}, "between 0 and 100"),
        ("hill", {"response": "half"}, "finite number"),
        ("line", {"percent": 50}, "no full effect"),
    ],
)
def test_a_target_that_means_nothing_is_refused(law, target, message):
    with pytest.raises(InputError, match=message):
        fitted(falling(), law).dose_at(**target)


def test_a_pole_between_a_parameters_ends_leaves_the_interval_open():
    x = np.arange(12.0)
    model = fitted(pd.DataFrame({"x": x, "y": 5 + np.sin(5 * x) - 0.05 * x}), "A*exp(-k*x)")
    low, high = model.parameters["k"].interval
    assert low < 0 < model.parameters["k"].value
    assert model.derive("log(2)/k").interval == pytest.approx((np.log(2) / high, np.inf), rel=0.01)
    assert model.derive("k**2").interval[0] == 0


def test_another_groups_sign_does_not_narrow_an_interval():
    s = np.tile(np.geomspace(1, 300, 10), 2)
    y = np.repeat([100, -60], 10) * s / (10 + s) + np.random.default_rng(0).normal(0, 2, 20)
    table = pd.DataFrame({"S": s, "y": y, "g": np.repeat(["a", "b"], 10)})
    found = fitted(table, "V*S/(K + S)", group="g", shared=[]).groups["a"].derive("V/K")
    assert np.ptp(found.interval) == pytest.approx(2 * 2.12 * found.stderr, rel=0.05)


@pytest.mark.slow
def test_the_commands_answer(tmp_path, capsys):
    falling().to_csv(path := tmp_path / "doses.csv", index=False)
    asked = ["--derive", "top - bottom", "--dose-at", "10%", "--dose-at", "response=5"]
    app(["fit", str(path), "--law", "hill", "--y", "y", *asked], standalone_mode=False)
    *_, span, tenth, never = capsys.readouterr().out.splitlines()
    assert (
        span.startswith("top - bottom: 8")
        and tenth.startswith("dose_at_10_percent: 16.2")
        and "never" in never
    )
    app(["fit", str(path), "--law", "hill", "--y", "y", *asked, "--json"], standalone_mode=False)
    assert json.loads(capsys.readouterr().out)["asked"]["dose_at_5"]["value"] is None
    with pytest.raises(InputError, match="Write 10%"):
        app(["fit", str(path), "--law", "hill", "--y", "y", "--dose-at", "ED=10"], standalone_mode=False)


def hormetic(x, bottom, top, f, C, n):
    return bottom + (top - bottom + f * x) / (1 + (x / C) ** n)


def test_the_peak_of_a_hormetic_curve_has_its_profile():
    y = hormetic(DOSES, 15, 100, 3, 40, 2) + np.random.default_rng(0).normal(0, 3, len(DOSES))
    model = fitted(pd.DataFrame({"dose": DOSES, "y": y}), "hormesis")
    peak, values = (
        model.dose_at(response="peak"),
        [model.parameters[name].value for name in ("bottom", "top", "f", "C", "n")],
    )
    grid = np.geomspace(1, 100, 100_000)
    assert peak.value == pytest.approx(grid[hormetic(grid, *values).argmax()], rel=1e-4)

    def misses(p, at):
        bottom, top, C, n = p
        u = (at / C) ** n
        return hormetic(DOSES, bottom, top, (top - bottom) * n * u / (at * (1 - (n - 1) * u)), C, n) - y

    least = np.sum((hormetic(DOSES, *values) - y) ** 2)
    for end in peak.interval:
        held = 2 * least_squares(misses, np.delete(values, 2), args=(end,)).cost
        assert np.sqrt((held / least - 1) * 25) == pytest.approx(student.ppf(0.975, 25), rel=3e-3)


def test_a_curve_that_only_falls_has_no_peak():
    assert repr(fitted(falling()).dose_at(response="peak")) == "never reached by the fitted curve"


@pytest.mark.slow
def test_a_system_gives_the_times_of_its_closed_form():
    t = np.repeat([0, 1, 2, 4, 7, 10, 15, 20, 30, 45.0], 1)
    random = np.random.default_rng(0)
    made = 100 * 0.2 / (0.2 - 0.05) * (np.exp(-0.05 * t) - np.exp(-0.2 * t))
    table = pd.DataFrame({"t (h)": t, "A": 100 * np.exp(-0.2 * t), "B": made}) + [0, 1, 1] * random.normal(
        0, 2, (10, 3)
    )
    settings = {"time": "t (h)", "noise": "constant", "robust": False}
    decay = biosym.ode.fit_ode({"A": "-k*A"}, table[["t (h)", "A"]], **settings)
    law = biosym.fit("A0*exp(-k*x)", table[["t (h)", "A"]], "A", noise="constant", robust=False)
    for asked in ({"percent": 90}, {"response": 30}):
        found, wanted = decay.dose_at(**asked), law.dose_at(**asked)
        assert [found.value, found.stderr, *found.interval] == pytest.approx(
            [wanted.value, wanted.stderr, *wanted.interval], rel=2e-3
        )
    assert found.unit == "h" and np.isnan(decay.dose_at(response=200).value)
    chain = biosym.ode.fit_ode({"A": "-k*A", "B": "k*A - e*B"}, table, initial={"B": 0}, **settings)
    peak, wanted = chain.dose_at(response="peak", of="B"), chain.derive("log(k/e)/(k - e)")
    assert [peak.value, *peak.interval] == pytest.approx([wanted.value, *wanted.interval], rel=5e-3)
    with pytest.raises(InputError, match="no full effect"):
        chain.dose_at(percent=50, of="B")
