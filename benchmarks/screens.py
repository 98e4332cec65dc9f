"""False discoveries and hits on simulated screens, and potencies on a real one: python benchmarks/screens.py

With --curvecurator COMMAND, that program gets the same curves, and its p-values the same correction.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

import biosym

ASSAYS = Path(__file__).parents[2] / "shared/data/assays"
DESIGNS = {
    "8 doses": np.array([0, *np.geomspace(0.003, 10, 8)]),
    "16 doses": np.array([0, *np.geomspace(0.001, 30, 16)]),
    "6 doses twice": np.repeat([0, *np.geomspace(0.03, 10, 6)], 2),
    "6 doses thrice, shared errors": np.repeat([0, *np.geomspace(0.03, 10, 6)], 3),
}
SETTINGS = """
[Meta]
id = "screen"
description = "screen"
condition = "screen"
treatment_time = "1 h"
[Experiment]
experiments = {wells}
doses = {doses}
dose_scale = "1e-6"
dose_unit = "M"
control_experiment = {controls}
measurement_type = "OTHER"
data_type = "OTHER"
search_engine = "OTHER"
[Paths]
input_file = "wide.txt"
[Processing]
available_cores = 1
["Curve Fit"]
["F Statistic"]
alpha = 0.05
fc_lim = 0.0
"""


def screen(doses, count, seed):
    """A fifth are hits, of any size and either sign. Each curve has its own noise, about 6%."""
    random = np.random.default_rng(seed)
    hits = random.random(count) < 0.2
    sizes = hits * random.uniform(0.1, 0.9, count) * random.choice([-1, -1, -1, 1], count)
    middles, slopes = 10 ** random.uniform(-2, 1, (count, 1)), random.uniform(0.7, 2, (count, 1))
    curves = 1 + sizes[:, None] * doses**slopes / (middles**slopes + doses**slopes)
    noise = 0.06 * random.lognormal(0, 0.3, (count, 1))
    readings = random.normal(curves, noise)
    if np.count_nonzero(doses == 0) == 3:  # a dose is diluted once, with an error as large as a well has
        readings += np.repeat(random.normal(0, noise, (count, len(doses) // 3)), 3, axis=1)
    return np.abs(readings), hits


def curvecurator(command, doses, readings):
    """Its table of curves, and the CPU seconds that it took."""
    wells = list(range(len(doses)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = pd.DataFrame(readings, columns=[f"Raw {well}" for well in wells])
        table.rename("c{}".format).to_csv(folder / "wide.txt", sep="\t", index_label="Name")
        controls = np.flatnonzero(doses == 0).tolist()
        (folder / "run.toml").write_text(
            SETTINGS.format(wells=wells, doses=doses.tolist(), controls=controls)
        )
        process = subprocess.Popen(
            [command, folder / "run.toml"], stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
        )
        usage = os.wait4(process.pid, 0)[2]
        curves = pd.read_csv(folder / "curves.txt", sep="\t", index_col="Name")
    return curves.loc[table.rename("c{}".format).index], usage.ru_utime + usage.ru_stime


def discoveries(chances, hits):
    """At q < 0.05, and at the cut where 5% of the calls are truly false."""
    called, ranked = false_discovery_control(chances) < 0.05, hits[np.argsort(chances)]
    allowed = np.cumsum(~ranked) <= 0.05 * np.arange(1, len(hits) + 1)
    return {
        "true hits": int(np.sum(called & hits)),
        "false, %": 100 * np.mean(~hits[called]),
        "true hits at 5% false": int(np.cumsum(ranked)[allowed].max()),
    }


def real_screen():
    table, published = pd.read_csv(ASSAYS / "ctrp_screen.csv"), pd.read_csv(ASSAYS / "ctrp_curvecurator.csv")
    rows = pd.DataFrame(biosym.discover_each(table, "name", "viability", "dose", "hill", workers=1)).merge(
        published
    )
    hits = rows[rows.regulation == "down"].join(table.groupby("name").dose.max(), on="name")
    close, strong = np.abs(np.log2(hits.IC50 / hits.EC50_uM)) < 1, hits[hits.effect < -0.5]
    print(f"Of {len(hits)} hits, {close.mean():.1%} are within twofold, {(hits.q < 0.05).mean():.1%} called.")
    print(f"Failed: {(rows.status == 'failed').sum()} of {len(rows)}.", end=" ")
    print(f"Bounded at the top dose: {(strong.IC50_low >= strong.dose).sum()} of {len(strong)} strong hits.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curves", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--curvecurator", metavar="COMMAND")
    given, found = parser.parse_args(), {}
    for design, doses in DESIGNS.items():
        readings, hits = screen(doses, given.curves, given.seed)
        labels = np.repeat(np.arange(given.curves), len(doses))
        table = {"compound": labels, "dose": np.tile(doses, given.curves), "y": readings.ravel()}
        rows = biosym.discover_each(table, "compound", "y", "dose", "hill", workers=1)
        found[design, "biosym"] = discoveries(rows.p.to_numpy(), hits)
        if given.curvecurator:
            curves = curvecurator(given.curvecurator, doses, readings)[0]
            found[design, "CurveCurator"] = discoveries(curves["Curve P_Value"].fillna(1).to_numpy(), hits)
    print(pd.DataFrame(found).T.round(1).to_string())
    if ASSAYS.exists():
        real_screen()


if __name__ == "__main__":
    main()
