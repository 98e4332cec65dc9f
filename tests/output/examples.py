"""Small results for the tests."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import biosym

FIXTURES = Path(__file__).parent / "fixtures"
ENZYME = Path(__file__).parents[2] / "examples" / "enzyme.csv"
QUICK = {"effort": 0.2, "workers": 1}
HOSTILE = '</script><img src=x onerror="window.hit=1"> $\\frac{ &amp; \x1b[31m'


def noise(size, sd, seed=0):
    return np.random.default_rng(seed).normal(0, sd, size)


@cache
def front():
    return biosym.discover(ENZYME, "v", x="S", compare="a*S**b", **QUICK)


@cache
def dose_response():
    """Zero doses, an outlier and a censored reading."""
    dose = np.repeat([0, *np.geomspace(1, 1e4, 9)], 3)
    y = (20 + 80 / (1 + (dose / 100) ** 1.5) + noise(30, 3)).round(3).astype(object)
    y[7], y[29] = 31.415, "<22"
    return biosym.fit("hill", pd.DataFrame({"dose (nM)": dose, "viability (%)": y}), "viability (%)")


def grouped_table(labels=("wild type", "K45A", "D102N"), names=("S", "v", "enzyme")):
    S = np.tile(np.repeat(np.geomspace(1, 1000, 8), 2), len(labels))
    Km = np.repeat(10 * 3.0 ** np.arange(len(labels)), 16)
    columns = S, 100 * S / (Km + S) + noise(len(S), 2), [label for label in labels for _ in range(16)]
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


@cache
def grouped():
    return biosym.fit("michaelis_menten", grouped_table(), "v", x="S", group="enzyme")


def inhibition_table(names=("[S] (µM)", "% inhibitor", "v")):
    S, dose = (each.ravel() for each in np.meshgrid(np.repeat(2.5 * 2 ** np.arange(7), 2), [0.0, 5, 15, 45]))
    v = 100 * S / (20 * (1 + dose / 10) + S) + noise(len(S), 2)
    return pd.DataFrame(dict(zip(names, (S, dose, v), strict=True)))


@cache
def inhibition(names=("[S] (µM)", "% inhibitor", "v")):
    return biosym.fit("competitive_inhibition", inhibition_table(names), names[2], x=list(names[:2]))


@cache
def dated(every="D"):
    """A line through dates, and its table."""
    table = pd.DataFrame(
        {
            "date": pd.date_range("2024-03-01", periods=12, freq=every)
            + pd.Timedelta(hours=0 if every == "D" else 9.5)
        }
    )
    table["n"] = 5 + 2 * np.arange(12) + noise(12, 0.1)
    return biosym.fit("line", table, "n", x="date"), table


@cache
def predation():
    from scipy.integrate import odeint

    t = np.linspace(1900, 1920, 41)
    paths = odeint(
        lambda s, _: [0.55 * s[0] - 0.028 * s[0] * s[1], 0.026 * s[0] * s[1] - 0.84 * s[1]], [30, 4], t
    )
    table = pd.DataFrame(paths * np.exp(noise(paths.shape, 0.08)), columns=["hare", "lynx"]).assign(year=t)
    equations = {"hare": "a*hare - b*hare*lynx", "lynx": "c*hare*lynx - d*lynx"}
    return biosym.ode.fit_ode(equations, table, time="year", start={"a": 0.5, "b": 0.03, "c": 0.03, "d": 0.8})


@cache
def infusion():
    """Two runs, with a measured input that is switched off."""
    t = np.arange(2.0, 22)
    rate = np.where(t < 10, 1.0, 0.0)
    level = 2 / 0.3 * (1 - np.exp(-0.3 * (np.minimum(t, 10) - 2))) * np.exp(-0.3 * np.maximum(t - 10, 0))
    runs = [{"t": t, "C": n * level + noise(20, 0.1, n), "rate": n * rate, "dose": f"x{n}"} for n in (1, 2)]
    table = pd.concat(map(pd.DataFrame, runs), ignore_index=True)
    return biosym.ode.fit_ode({"C": "g*rate - k*C"}, table, time="t", run="dose", inputs="rate")


def cohort_table():
    """Twelve animals on two diets, twice each. Their rate follows their weight, and their level their sex."""
    random, t, tables = np.random.default_rng(0), np.array([0.5, 1, 2, 4, 8]), []
    for animal, weight in enumerate(np.geomspace(20, 180, 12).round()):
        rate = 0.3 * (weight / 60) ** -0.75 * np.exp(random.normal(0, 0.05))
        level = (16 if animal % 4 < 2 else 10) * np.exp(random.normal(0, 0.05))
        own = {"animal": animal, "diet": "ab"[animal % 2], "WT": weight, "sex": "FM"[animal % 4 < 2]}
        for day in (1, 2):
            readings = level * np.exp(-rate * t) + random.normal(0, 0.2, 5)
            tables.append(pd.DataFrame({"t": t, "C": readings.round(2), "day": day, **own}))
    return pd.concat(tables, ignore_index=True)


@cache
def nested():
    return biosym.fit("A*exp(-k*t)", cohort_table(), "C", subject=["animal", "day"], group="diet")


@cache
def with_covariates():
    return biosym.fit("A*exp(-k*t)", cohort_table(), "C", subject="animal", covariates=["WT", "sex"])


@cache
def mortality():
    dose = np.repeat(np.geomspace(1, 100, 6), 2)
    dead = np.random.default_rng(0).binomial(20, 1 / (1 + (10 / dose) ** 2))
    return biosym.fit(
        "hill", pd.DataFrame({"dose": dose, "dead": dead, "n": 20}), "dead", x="dose", trials="n"
    )
