"""Writes the simulated tables of the guides into this folder. README.md states the law behind each."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import odeint


def inhibition(random: np.random.Generator) -> pd.DataFrame:
    inhibitor, substrate = np.array(list(product([0, 5, 20], np.repeat([5, 10, 20, 50, 100, 200, 500], 2)))).T
    rate = 100 * substrate / (30 * (1 + inhibitor / 4) + substrate)
    rate += random.normal(0, 1.5, len(rate))
    return pd.DataFrame({"S (mM)": substrate, "I (µM)": inhibitor, "v (µmol/min)": rate.round(1)})


def dose_response(random: np.random.Generator) -> pd.DataFrame:
    doses = np.repeat([0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100], 3)
    table = pd.DataFrame(product("AB", doses), columns=["compound", "dose (µM)"])
    ratio = table["dose (µM)"] / table["compound"].map({"A": 0.5, "B": 2.5})
    response = 10 + 90 / (1 + ratio**1.5) + random.normal(0, 3, len(table))
    response[7] = 41  # a pipetting error
    return table.assign(**{"viability (%)": response.round(1)})


def cells(random: np.random.Generator) -> pd.DataFrame:
    half_way = {f"c{number}": 2 * random.lognormal(0, 0.6) for number in range(1, 7)}
    table = pd.DataFrame(product(half_way, [0.1, 0.3, 0.6, 1, 2, 3, 6, 10, 30]), columns=["cell", "dose"])
    effect = 1 / (1 + (table["cell"].map(half_way) / table["dose"]) ** 2)
    return table.assign(effect=(effect + random.normal(0, 0.02, len(table))).round(3))


def flasks(random: np.random.Generator) -> pd.DataFrame:
    days, runs = np.arange(15), []
    for flask, (dose, start) in zip("ABCD", [(0, 5), (1, 20), (2, 60), (4, 150)], strict=True):
        density = odeint(lambda n, _, d: 0.8 * n * (1 - n / 200) - 0.15 * d * n, start, days, (dose,))[:, 0]
        density *= random.lognormal(0, 0.03, len(days))
        runs.append(pd.DataFrame({"flask": flask, "day": days, "dose": dose, "density": density.round(1)}))
    return pd.concat(runs)


def outbreak(random: np.random.Generator) -> pd.DataFrame:
    days = np.arange(21)
    states = odeint(lambda s, _: [-0.002 * s[0] * s[1], (0.002 * s[0] - 0.35) * s[1]], [600, 5], days)
    return pd.DataFrame({"day": days, "in_bed": random.poisson(states[:, 1])})


if __name__ == "__main__":
    for seed, simulate in enumerate([inhibition, dose_response, cells, flasks, outbreak]):
        path = Path(__file__).with_name(f"{simulate.__name__}.csv")
        simulate(np.random.default_rng(seed)).to_csv(path, index=False, float_format="%g")
