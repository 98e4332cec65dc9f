import json

import numpy as np
import pandas as pd
import pytest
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


def test_influenza_with_the_susceptibles_unobserved(shared_data):
    system = fit_ode(SIR, shared_data / "dynamics/influenza_1978.csv", time="day", states={"I": "in_bed"})
    assert system.name == "SIR"
    assert system.rmse < 17
    assert system.initial["1"]["S"] == pytest.approx(763, rel=0.1)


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
