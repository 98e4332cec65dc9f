import json

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq, curve_fit
from scipy.stats import f
from typer.testing import CliRunner

from biosym import InputError, datasets
from biosym._cli import app
from biosym.ode import fit_ode

SIR = {"S": "-b*S*I", "I": "b*S*I - g*I"}


def values(system):
    return {name: each.value for name, each in system.parameters.items()}


def test_values_errors_and_intervals_match_the_closed_form():
    t, X = datasets.decay_ode(n=12, noise=0.4)
    system, y = fit_ode({"x": "-k*x"}, X, t, noise="constant", robust=False), X[:, 0]
    best, covariance = curve_fit(lambda t, k, a: a * np.exp(-k * t), t, y, [0.5, 5], xtol=1e-14, ftol=1e-14)
    k = system.parameters["k"]
    assert (k.value, system.initial["1"]["x"]) == pytest.approx(best, rel=1e-4)
    assert k.stderr == pytest.approx(covariance[0, 0] ** 0.5, rel=1e-3)

    def loss(k):
        return y @ y - (y @ np.exp(-k * t)) ** 2 / np.sum(np.exp(-2 * k * t))

    limit = loss(best[0]) * (1 + f.ppf(0.95, 1, 10) / 10)
    ends = [brentq(lambda k: loss(k) - limit, best[0], end) for end in (0.01, 5)]
    assert k.interval == pytest.approx(ends, rel=2e-3)
    assert (system.name, system.verdict) == ("exponential decay", "adequate")


@pytest.mark.slow
def test_an_unobserved_state_is_recovered():
    t, X = datasets.sir_ode(noise=0.003)
    system = fit_ode(SIR | {"R": "g*I"}, X[:, 1], t, states=["I"])
    assert values(system) == pytest.approx({"b": 0.5, "g": 0.1}, rel=0.03)
    assert system.initial["1"] == pytest.approx({"S": 0.99, "I": 0.01, "R": 0}, rel=0.05)
    assert np.isnan(system["S"].rmse)


def test_fixed_values_bounds_and_known_starts_are_kept():
    t, X = datasets.logistic_ode()
    law = {"x": "r*x*(1 - x/K)"}
    held = fit_ode(law, X, t, fixed={"K": 10}, initial={"x": 0.5})
    assert (held.parameters["K"].interval, held.initial["1"]["x"]) == ((10, 10), 0.5)
    assert values(held)["r"] == pytest.approx(0.8, rel=0.01)
    bounded = fit_ode(law, X, t, bounds={"K": (None, 9)})
    assert (values(bounded)["K"], bounded.verdict) == (9, "poor_fit")


def test_time_may_stand_in_an_equation_and_limits_are_censored():
    t = np.linspace(0, 4, 30)
    cells = [f"{x:.6f}" if x > 0.5 else "<0.5" for x in 8 * np.exp(-0.3 * t**2)]
    system = fit_ode({"drug": "-k*t*drug"}, pd.DataFrame({"hours": t, "Drug": cells}), time="hours")
    assert values(system) == pytest.approx({"k": 0.6}, rel=1e-5)
    assert system.simulate(8, [0, 2])[1, 0] == pytest.approx(8 * np.exp(-1.2), rel=1e-4)


@pytest.mark.parametrize(
    ("equations", "options", "message"),
    [
        ("-k*x", {}, "mapping"),
        ({"x": "-k*("}, {}, "character 5"),
        ({"x": "-k*x"}, {"start": {"kk": 1}}, "Did you mean 'k'"),
        ({"x": "-k*x"}, {"initial": {"y": 1}}, "no state 'y'"),
        ({"x": "-k*x"}, {"initial": {"x": [1, 2]}}, "there are 1 runs"),
        (SIR, {}, "1 columns for 2 equations"),
        ({"x": "1 + x**2"}, {}, "blow up"),
    ],
)
def test_bad_input_names_its_cause(equations, options, message):
    t, X = datasets.decay_ode(n=20)
    with pytest.raises(InputError, match=message):
        fit_ode(equations, X, t, **options)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_influenza_with_the_susceptibles_unobserved(shared_data, seed):
    system = fit_ode(
        SIR, shared_data / "dynamics/influenza_1978.csv", time="day", states={"I": "in_bed"}, seed=seed
    )
    assert system.name == "SIR"
    assert system.rmse < 17
    assert system.initial["1"]["S"] == pytest.approx(763, rel=0.1)


@pytest.mark.slow
def test_the_command_discovers_and_fits(tmp_path):
    t, X = datasets.logistic_ode(n=30)
    path = str(tmp_path / "growth.csv")
    pd.DataFrame({"Time (h)": t, "OD": X[:, 0]}).to_csv(path, index=False)
    found = CliRunner().invoke(app, ["ode", path, "--time", "Time", "--workers", "1"])
    assert "dOD/dt = r*OD*(1 - OD/K)" in found.stdout
    given = ["--equation", "N=a*N - b*N^2", "--state", "N=OD", "--fixed", "a=0.8", "--json"]
    best = json.loads(CliRunner().invoke(app, ["ode", path, "--time", "Time", *given]).stdout)["best"]
    low, high = best["parameters"]["b"]["interval"]
    assert 0.078 < low < high < 0.082


@pytest.mark.parametrize(
    "name", ["logistic_ode", "decay_ode", "oscillator_ode", "lotka_volterra_ode", "sir_ode"]
)
def test_datasets_are_seeded_and_have_the_stated_noise(name):
    make = getattr(datasets, name)
    t, clean = make(noise=0)
    assert clean.shape[0] == len(t)
    assert np.std(make(noise=0.3, seed=2)[1] - clean) == pytest.approx(0.3, rel=0.2)
    np.testing.assert_array_equal(make(seed=1)[1], make(seed=1)[1])


@pytest.mark.parametrize(
    ("equations", "free"),
    [({"x": "a*b*x - c*x**2"}, "ab"), ({"x": "a*x - b*x - c*x**2"}, "ab"), ({"x": "a*x - c*x**2"}, "")],
)
def test_parameters_that_make_up_for_each_other_have_no_bounds(equations, free):
    t, X = datasets.logistic_ode(n=30)
    system = fit_ode(equations, X, t)
    assert {name for name, each in system.parameters.items() if each.interval == (0, np.inf)} == {*free}
    assert system.parameters["c"].interval == pytest.approx((0.078, 0.081), rel=0.03)
    assert any("cannot determine a, b" in note for note in system.notes) == bool(free)


def test_a_bound_on_one_of_a_product_bounds_the_other():
    t, X = datasets.decay_ode()
    system = fit_ode({"x": "-a*b*x"}, X, t, bounds={"b": (1, 2)})
    assert system.parameters["a"].interval == pytest.approx((0.25, 0.5), rel=0.02)


def test_a_km_above_every_reading_keeps_its_lower_bound():
    t, X = datasets.decay_ode(noise=0.1, seed=1)
    low, high = fit_ode({"x": "-V*x/(K + x)"}, X, t).parameters["K"].interval
    held = [fit_ode({"x": "-V*x/(K + x)"}, X, t, fixed={"K": K}).rmse for K in (low, 1e6)]
    assert (held[0] / held[1]) ** 2 == pytest.approx(1 + f.ppf(0.95, 1, 97) / 97, abs=2e-3)
    assert high == np.inf


@pytest.mark.slow
def test_an_unobserved_state_may_be_in_any_unit():
    def monod(_, states):
        growth = 1e-4 * states[0] * states[1] / (2e-6 + states[1])
        return growth, -growth / 1e14

    t = np.linspace(0, 1e5, 40)
    molar = solve_ivp(monod, (0, 1e5), [1e6, 1e-5], t_eval=t, rtol=1e-9, atol=1e-20).y[1]
    molar *= np.random.default_rng(0).lognormal(0, 0.01, 40)
    equations = {"X": "mu*X*S/(K + S)", "S": "-mu*X*S/(K + S)/Y"}
    system = fit_ode(equations, molar, t, states=["S"], initial={"X": 1e6})
    assert values(system) == pytest.approx({"mu": 1e-4, "K": 2e-6, "Y": 1e14}, rel=0.15)


def test_a_dose_at_time_zero_needs_only_an_empty_row():
    t = np.array([0, 2, 4, 6, 9, 12, 15.0])
    table = pd.DataFrame({"x": np.where(t > 0, 100 * np.exp(-0.3 * t), np.nan)}, pd.Index(t, name="hour"))
    dosed, late = (
        fit_ode({"x": "-k*x"}, rows, time="hour", initial={"x": 100}) for rows in (table, table[1:])
    )
    assert values(dosed) == pytest.approx({"k": 0.3}, rel=1e-5)
    assert "first time, such as 2" in late.notes[0]


def test_limits_far_above_the_trajectory_do_not_narrow_the_interval():
    t, X = datasets.decay_ode(n=12, noise=0.1)
    table = pd.DataFrame({"t": [*t, *t[6:]], "x": [*map(str, X[:, 0]), *["<50"] * 6]})
    options = {"time": "t", "noise": "constant", "robust": False}
    padded, plain = (fit_ode({"x": "-k*x"}, rows, **options).parameters["k"] for rows in (table, table[:12]))
    assert padded.interval == pytest.approx(plain.interval, rel=1e-4)


def test_runs_are_known_by_their_numbers_however_written():
    t, labels = np.arange(6.0), [30.0, 1000001.0, 1000002.0]
    runs = [pd.DataFrame({"id": label, "t": t, "x": i * np.exp(-t)}) for i, label in enumerate(labels, 1)]
    system = fit_ode({"x": "-k*x"}, pd.concat(runs), time="t", run="id", initial={"x": {30.0: 1, 1000002: 3}})
    starts = {run: each["x"] for run, each in system.initial.items()}
    assert starts == pytest.approx({"30": 1, "1000001": 2, "1000002": 3}, rel=1e-4)


@pytest.mark.slow
def test_the_command_takes_columns_of_replicates(tmp_path):
    t = datasets.logistic_ode(n=20)[0]
    columns = {f"rep{seed}": datasets.logistic_ode(n=20, seed=seed)[1][:, 0] for seed in (1, 2, 3)}
    pd.DataFrame({"t": t} | columns).to_csv(tmp_path / "wide.csv", index=False)
    found = CliRunner().invoke(app, ["ode", str(tmp_path / "wide.csv"), "--time", "t", "--workers", "1"])
    assert "d(value)/dt = r*value*(1 - value/K)" in found.stdout
    assert "60 readings" in found.stdout


@pytest.mark.parametrize("rate", ["r*x*e^(-k*t)", "r*[x]*np.exp(-k*t)"])
def test_equations_may_be_typed_as_formulas_are(rate):
    t = np.linspace(0, 24, 25)
    table = pd.DataFrame({"t": t, "x": np.exp(2 * (1 - np.exp(-0.2 * t)))})
    assert values(fit_ode({"x": rate}, table, time="t")) == pytest.approx({"r": 0.4, "k": 0.2}, rel=1e-3)
    with pytest.raises(InputError, match="no state or column '.y.'"):
        fit_ode({"x": "-k*[y]"}, table, time="t")
