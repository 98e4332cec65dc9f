"""Intervals, bands and inverses, against closed forms and brute force."""

import numpy as np
import pytest
from scipy import optimize, stats

from biosym import InputError, fit

PLAIN = {"noise": "constant", "robust": False}
S = np.repeat(np.geomspace(1, 1000, 10), 3)


def noisy(clean, sd, seed=0):
    return clean + np.random.default_rng(seed).normal(0, sd, len(clean))


def test_a_line_has_the_textbook_intervals_and_bands():
    x = np.arange(12.0)
    y = noisy(1 + 2 * x, 1)
    model, known, t = fit("a + b*x", x, y, **PLAIN), stats.linregress(x, y), stats.t.ppf(0.975, 10)
    assert model.parameters["b"].stderr == pytest.approx(known.stderr)
    assert model.parameters["b"].interval == pytest.approx(known.slope + t * known.stderr * np.array([-1, 1]))
    new, variance = np.array([-3.0, 5.0]), model.rmse**2 * 12 / 10
    leverage = 1 / 12 + (new - x.mean()) ** 2 / np.sum((x - x.mean()) ** 2)
    band = model.band(new)
    assert band.confidence.high - band.fitted == pytest.approx(t * np.sqrt(variance * leverage))
    assert band.fitted - band.prediction.low == pytest.approx(t * np.sqrt(variance * (1 + leverage)))


@pytest.mark.parametrize(
    ("name", "curve"),
    [
        ("Km", lambda held, free: free[0] * S / (held + S + S**2 / free[1])),
        ("peak", lambda held, free: free[0] * S / (held**2 / free[1] + S + S**2 / free[1])),
    ],
)
def test_the_ends_are_where_an_independent_refit_reaches_the_f_limit(name, curve):
    y = noisy(100 * S / (10 + S + S**2 / 80), 5)
    model = fit("substrate_inhibition", S, y, **PLAIN)
    for end in (model.parameters | model.derived)[name].interval:
        refit = optimize.least_squares(lambda free, end=end: curve(end, free) - y, [100, 80])
        rise = 2 * refit.cost / (30 * model.rmse**2) - 1
        assert 27 * rise == pytest.approx(stats.f.ppf(0.95, 1, 27), rel=5e-3)


@pytest.mark.slow
def test_intervals_cover_the_truth():
    models = [fit("michaelis_menten", S, noisy(100 * S / (30 + S), 2, seed)) for seed in range(200)]
    assert (
        0.9
        <= np.mean([low < 30 < high for low, high in (m.parameters["Km"].interval for m in models)])
        < 0.99
    )


@pytest.mark.slow
def test_an_end_that_the_data_do_not_bound_is_infinite():
    x = np.repeat(np.linspace(0.25, 2, 8), 3)
    models = [fit("michaelis_menten", x, noisy(100 * x / (100 + x), 0.05, seed)) for seed in range(40)]
    assert np.mean([model.parameters["Km"].interval[1] == np.inf for model in models]) >= 0.8
    assert all(4 < model.parameters["Km"].interval[0] < 1e4 for model in models)
    assert all(model.derived["EC50"].extrapolated for model in models)


def test_solve_inverts_a_dose_response_curve():
    dose = np.repeat(np.r_[0, np.geomspace(1, 1e4, 9)], 3)
    model = fit("hill", dose, noisy(20 + 80 / (1 + (dose / 100) ** 1.5), 3))
    assert model.derived["IC50"].value == pytest.approx(100, rel=0.1)
    assert model.predict(0) == pytest.approx(model.parameters["top"].value, rel=1e-14)
    assert model.solve(50) == pytest.approx(141, rel=0.1)
    assert np.isnan(model.solve([10, 200, np.nan])).all()
    doses = np.array([0.3, 70, 5e4])
    assert model.solve(model.predict(doses)) == pytest.approx(doses)


def test_solve_takes_the_lowest_of_two_roots_and_needs_one_input():
    model = fit("ricker", S, 3 * S * np.exp(-S / 100))
    assert model.solve(model.predict([20.0])) == pytest.approx(20)
    with pytest.raises(InputError, match="one input"):
        fit("a*x0*x1", np.c_[S, S[::-1] + 1], S).solve(1)


@pytest.mark.parametrize("noise", ["proportional", "combined", "poisson"])
def test_prediction_bands_follow_the_noise_model(noise):
    random, x = np.random.default_rng(0), np.repeat(np.linspace(0, 10, 20), 30)
    mean = 500 * np.exp(-0.35 * x)
    y = {
        "proportional": mean * np.exp(random.normal(0, 0.2, 600)),
        "combined": mean + random.normal(0, 1, 600) * np.hypot(10, 0.1 * mean),
        "poisson": random.poisson(mean).astype(float),
    }[noise]
    model = fit("exponential_decay", x, y)
    low, high = model.band(x).prediction
    assert model.noise == noise
    for half in np.split((low < y) & (y < high), 2):
        assert 0.91 < half.mean() < 0.99


@pytest.mark.parametrize("seed", [2, 9, 12])
def test_a_plateau_that_is_never_approached_gets_no_false_bounds(seed):
    dose = np.repeat(np.geomspace(0.01, 100, 9), 2)
    y = 100 - (0.3 * dose if seed == 2 else 8 * dose**0.3) + np.random.default_rng(seed).normal(0, 2, 18)
    low, high = fit("hill", dose, y, start={"bottom": 0}).parameters["bottom"].interval
    assert low == -np.inf
    assert high > 0


@pytest.mark.parametrize("seed", range(4))
def test_rounding_error_does_not_bound_a_rise_that_never_bends(seed):
    t = np.repeat(np.linspace(0.25, 2, 8), 3)
    found = fit("exponential_association", t, t + np.random.default_rng(seed).normal(0, 0.05, 24)).parameters
    assert 10 < found["A"].interval[0] < 30
    assert (found["A"].interval[1], found["k"].interval[0]) == (np.inf, 0)


@pytest.mark.parametrize("law", ["michaelis_menten", "Vmax*x/(Km + x)"])
def test_an_exact_line_sets_no_limit_to_saturation(law):
    x = np.linspace(0, 10, 6)
    for each in fit(law, x, 19.75 * x).parameters.values():
        assert each.interval[1] == np.inf


def test_overflow_does_not_bound_a_slope():
    """30**n overflows at 209."""
    x = np.repeat([0, *np.geomspace(0.01, 30, 7)], 2)
    model = fit("hill", x, noisy(5 + 80 * x**3 / (0.6**3 + x**3), 5), **PLAIN)
    assert 1 < model.parameters["n"].interval[0] < 3 and model.parameters["n"].interval[1] == np.inf
