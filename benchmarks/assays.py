"""How often the intervals of `dose_at` and `unknowns` hold the truth: python benchmarks/assays.py"""

import argparse

import numpy as np
import pandas as pd

import biosym

DOSES = np.array([0, *np.geomspace(1, 1e4, 8)])
NOISES = {"constant": lambda y: 0.025 * y.max(), "proportional": lambda y: 0.06 * y}


def inhibition(x, random):
    bottom, middle, n = random.uniform(5, 30), 10 ** random.uniform(1.3, 2.5), random.uniform(0.8, 2)
    targets = [({"percent": p}, middle * (p / (100 - p)) ** (1 / n)) for p in (10, 50)]
    targets.append(({"response": 50}, middle * (50 / (50 - bottom)) ** (1 / n)))
    return bottom + (100 - bottom) / (1 + (x / middle) ** n), targets


def doses(noise, runs):
    rows = []
    for seed in range(runs):
        random, x = np.random.default_rng(seed), np.repeat(DOSES, 3)
        y, targets = inhibition(x, random)
        model = biosym.fit("hill", {"dose": x, "y": random.normal(y, noise(y))}, "y")
        ends = [(model.dose_at(**target).interval, truth) for target, truth in targets]
        rows.append([low <= truth <= high for (low, high), truth in ends])
    return dict(zip(("ED10", "ED50", "response=50"), np.mean(rows, axis=0), strict=True))


def samples(noise, runs):
    rows = []
    for seed in range(runs):
        random, standards = np.random.default_rng(seed), np.repeat([0, *1000 / 2.5 ** np.arange(7)], 2)
        truths = 10 ** random.uniform(1, 2.8, 12)
        which = np.repeat(np.arange(12), [1, 2, 3] * 4)
        x = np.concatenate([standards, truths[which]])
        y = 0.08 + 3 / (1 + (random.uniform(100, 400) / np.maximum(x, 1e-9)) ** random.uniform(0.9, 1.3))
        y = random.normal(y, noise(y))
        model = biosym.fit("hill", {"conc": standards, "OD": y[: len(standards)]}, "OD")
        found = model.unknowns({"sample": which, "OD": y[len(standards) :]}, by="sample")
        rows.append(found.assign(holds=(found.conc_low <= truths) & (truths <= found.conc_high)))
    shares = pd.concat(rows).groupby("replicates")["holds"].mean()
    return {f"unknowns, {count} wells": share for count, share in shares.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    runs = parser.parse_args().runs
    table = pd.DataFrame({name: doses(noise, runs) | samples(noise, runs) for name, noise in NOISES.items()})
    print((100 * table).round(1))
