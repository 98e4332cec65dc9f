import numpy as np
import pytest

from biosym import InputError, datasets

CURVES = {
    "michaelis_menten": ({"V": 3, "K": 0.7}, lambda x: 3 * x / (0.7 + x)),
    "hill": ({"V": 2, "K": 3, "n_hill": 2.5}, lambda x: 2 / (1 + (3 / x) ** 2.5)),
    "logistic": ({"L": 2, "k": 0.8, "m": 4}, lambda x: 1 + np.tanh(0.4 * (x - 4))),
    "gompertz": ({"A": 2, "b": 3, "k": 0.4}, lambda x: 2 * np.exp(-3 * np.exp(-0.4 * x))),
    "exponential": ({"A": 5, "k": 0.2}, lambda x: 5 * np.exp(-0.2 * x)),
    "power_law": ({"a": 3, "b": 0.5}, lambda x: 3 * np.sqrt(x)),
    "damped_oscillation": ({"A": 2, "g": 0.1}, lambda x: 2 * np.exp(-0.1 * x) * np.sin(3 * x)),
}


@pytest.mark.parametrize("name", CURVES)
def test_each_curve_follows_its_law_with_absolute_noise(name):
    parameters, law = CURVES[name]
    X, y = getattr(datasets, name)(n=2000, noise=0.3, **parameters)
    assert X.shape == (2000, 1)
    assert np.std(y - law(X[:, 0])) == pytest.approx(0.3, rel=0.05)
    X, y = getattr(datasets, name)(noise=0, **parameters)
    np.testing.assert_allclose(y, law(X[:, 0]))


def test_the_seed_decides_the_data():
    assert np.array_equal(datasets.hill(seed=1)[1], datasets.hill(seed=1)[1])
    assert not np.array_equal(datasets.hill(seed=1)[1], datasets.hill(seed=2)[1])


@pytest.mark.parametrize("name", datasets.BENCHMARKS)
def test_benchmarks_have_about_five_percent_noise(name):
    source = datasets.BENCHMARKS[name]
    assert 0.04 < np.std(source(2000)[1] - source(2000, noise=0)[1]) / np.std(source(2000, noise=0)[1]) < 0.06


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "rows"),
        ({"noise": -1}, "noise"),
        ({"x_range": (3, 1)}, "x_range"),
        ({"x_range": (-2, 1)}, "undefined"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(InputError, match=message):
        datasets.power_law(**options)
