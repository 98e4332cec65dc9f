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


def elisa_signal(level: np.ndarray, random: np.random.Generator) -> np.ndarray:
    signal = 0.06 + 3.2 * level / (400 + level)
    return (signal * random.normal(1, 0.02, len(level)) + random.normal(0, 0.006, len(level))).round(3)


def standards(random: np.random.Generator) -> pd.DataFrame:
    level = np.repeat([0, 1, 3, 10, 30, 100, 300, 1000], 2)
    return pd.DataFrame({"conc (pg/mL)": level, "OD": elisa_signal(level, random)})


def samples(random: np.random.Generator) -> pd.DataFrame:
    table = pd.DataFrame({"sample": np.repeat(list("ABCD"), 2), "dilution": np.repeat([1, 10, 10, 1], 2)})
    level = np.repeat([45, 2200, 30000, 1.5], 2) / table["dilution"].to_numpy()
    return table.assign(OD=elisa_signal(level, random))


def screen(random: np.random.Generator) -> pd.DataFrame:
    potencies = [0.02, 0.1, 0.5, 2, 40, 0.3, *[np.inf] * 18]
    table = pd.DataFrame(
        product([f"C{number:02}" for number in range(1, 25)], [0, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10] * 2),
        columns=["compound", "dose (µM)"],
    )
    bottom = np.where(table["compound"] == "C06", 65, 8)
    response = bottom + (100 - bottom) / (1 + table["dose (µM)"] / np.repeat(potencies, 18))
    return table.assign(viability=(response + random.normal(0, 3, len(table))).round(1))


def antibiotic(random: np.random.Generator) -> pd.DataFrame:
    hours, wells = np.arange(0, 16.1, 0.5), []
    for row, (column, dose) in product("AB", enumerate([0, 0.1, 0.3, 0.6, 1, 2, 4, 50], 1)):
        rate = 0.8 / (1 + dose**2)
        density = 1 / (1 + 99 * np.exp(-rate * np.maximum(hours - 2, 0))) + random.normal(
            0, 0.001, len(hours)
        )
        wells.append(
            pd.DataFrame({"well": f"{row}{column}", "dose": dose, "time": hours, "OD": density.round(4)})
        )
    return pd.concat(wells)


def infants(random: np.random.Generator) -> pd.DataFrame:
    """As NONMEM takes it: a loading dose, daily doses after that, and four samples."""
    rows = []
    for infant in range(1, 25):
        weight = round(random.uniform(0.7, 3.5), 1)
        volume, clearance = np.array([1.0, 0.012]) * weight * random.lognormal(0, [0.1, 0.15])
        begins, amounts = np.arange(0, 144, 24), np.array([20, 4, 4, 4, 4, 4]) * weight
        rows += [
            (infant, 0, amounts[0], 0, 0, np.nan, weight),
            (infant, 24, amounts[1], 24, 4, np.nan, weight),
        ]
        for time in (2, random.integers(30, 47), random.integers(100, 119), random.integers(150, 200)):
            left = amounts * np.exp(-clearance / volume * (time - begins)) * (begins <= time)
            rows.append(
                (infant, time, 0, 0, 0, round(left.sum() / volume + random.normal(0, 0.7), 1), weight)
            )
    return pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "II", "ADDL", "DV", "WT"]).sort_values(
        ["ID", "TIME"]
    )


def incidence(random: np.random.Generator) -> pd.DataFrame:
    weeks = np.arange(21)
    states = odeint(lambda s, _: [-1.8e-4 * s[0] * s[1], (1.8e-4 * s[0] - 1) * s[1]], [9995, 5], weeks)
    return pd.DataFrame({"week": weeks[1:], "cases": random.poisson(-np.diff(states[:, 0]))})


def pathway(random: np.random.Generator) -> pd.DataFrame:
    def slopes(s: np.ndarray, _: float) -> list[float]:
        made, used = 2 * s[0] / (3 + s[0]), 0.4 * s[1]
        return [-made, made - used, used]

    times, runs = np.arange(21), []
    for tube, start in zip("AB", ([20, 0, 0], [5, 4, 0]), strict=True):
        levels = odeint(slopes, start, times) + random.normal(0, 0.1, (len(times), 3))
        runs.append(pd.DataFrame(levels.round(2), columns=["S", "M", "P"]).assign(tube=tube, min=times))
    return pd.concat(runs)[["tube", "min", "S", "M", "P"]]


def fermenter(random: np.random.Generator) -> pd.DataFrame:
    def slopes(s: np.ndarray, _: float) -> list[float]:
        growth = 0.5 * s[1] / (8 + s[1]) * np.exp(-s[2] / 25) * s[0]
        return [growth, -growth / 0.1, 4.5 * growth]

    hours, runs = np.arange(25), []
    for batch, start in enumerate(([0.5, 100, 1], [0.3, 30, 1], [1, 60, 30]), 1):
        levels = odeint(slopes, start, hours) + random.normal(0, [0.05, 0.5, 0.3], (len(hours), 3))
        runs.append(pd.DataFrame(levels.round(2), columns=["X", "S", "P"]).assign(batch=batch, hour=hours))
    return pd.concat(runs)[["batch", "hour", "X", "S", "P"]]


def rats(random: np.random.Generator) -> pd.DataFrame:
    hours, animals = np.array([0.5, 1, 2, 4, 6, 9]), []
    for rat, diet in enumerate(["chow", "fatty"] * 8, 1):
        weight = random.integers(150, 450)
        start = 3000 / weight * random.lognormal(0, 0.05)
        rate = {"chow": 0.4, "fatty": 0.25}[diet] * random.lognormal(0, 0.15)
        level = (start * np.exp(-rate * hours) + random.normal(0, 0.1, len(hours))).round(2)
        columns = {"rat": f"r{rat}", "diet": diet, "weight": weight, "time (h)": hours, "drug": level}
        animals.append(pd.DataFrame(columns))
    return pd.concat(animals)


def larvae(random: np.random.Generator) -> pd.DataFrame:
    doses = np.repeat([0, 0.5, 1, 2, 4, 8, 16, 32], 2)
    share = 0.1 + 0.9 * doses**2 / (4**2 + doses**2)
    return pd.DataFrame({"dose": doses, "dead": random.binomial(40, share), "total": 40})


if __name__ == "__main__":
    tables = [inhibition, dose_response, cells, flasks, outbreak, standards, samples, screen, antibiotic]
    for seed, simulate in enumerate([*tables, infants, incidence, pathway, fermenter, rats, larvae]):
        path = Path(__file__).with_name(f"{simulate.__name__}.csv")
        simulate(np.random.default_rng(seed)).to_csv(path, index=False, float_format="%g")
