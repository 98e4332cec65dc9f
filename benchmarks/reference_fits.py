"""`fit` and `discover` on public data with known answers: NIST's certified problems and published curve fits.

python benchmarks/reference_fits.py ../shared/data [nist] [published] [curves]
"""

import json
import math
import re
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

import biosym

PLAIN = {"noise": "constant", "robust": False}

# File, rows, input, response, group, and the keys of the laws that are the accepted form.
# Where a table holds many curves, the rows are those of its first published fit.
CURVES = [
    ("bactgrowth", {"strain": "D", "conc": 0, "replicate": 1}, "time", "value", None, "logistic"),
    ("bod", {}, "Time", "demand", None, "exponential_association"),
    ("chickweight", {"Chick": 1}, "Time", "weight", None, "logistic"),
    ("chlorella_tpc", {"curve_id": 1}, "temp", "rate", None, "sharpe_schoolfield"),
    ("co2_uptake", {"Plant": "Qn1"}, "conc", "uptake", None, "exponential_association"),
    ("croaker", {}, "age", "tl", "sex", "von_bertalanffy"),
    ("dnase", {"Run": 1}, "conc", "density", None, "hill"),
    ("ecoli_ross", {}, ["T", "aw", "pH"], "sqrtmumax", None, "cardinal model"),
    ("galapagos_species_area", {}, "a", "s", None, "power_law"),
    ("growthcurve1", {}, "t", "LOG10N", None, "baranyi"),
    ("indometh", {"Subject": 1}, "time", "conc", None, "biexponential"),
    ("mammals_metabolic_rate", {}, "Mass", "Metab", None, "power_law"),
    ("o2k", {}, "t", "VO2", None, "delayed_association"),
    ("puromycin", {"state": "treated"}, "conc", "rate", None, "michaelis_menten"),
    ("ryegrass", {}, "conc", "rootl", None, "hill_inhibition"),
    ("s_alba", {}, "Dose", "DryMatter", "Herbicide", "hill_inhibition"),
    ("theoph", {"Subject": 1}, "Time", "conc", None, "bateman"),
    ("vmkm", {}, "S", "v", None, "michaelis_menten"),
    ("vmkmki", {}, ["S", "I"], "v", None, "competitive_inhibition"),
]


def read_nist(path):
    """The formula, the table, each parameter's two starts, value and error, and the residual sum of squares."""
    text = path.read_text()
    left, right = re.search(r"^\s*(y|log\[y\])\s*=(.*?)\+\s*e\s*$", text, re.S | re.M).groups()
    formula = " ".join(right.replace("[", "(").replace("]", ")").split())
    certified = {
        name: np.array(row.split(), float) for name, row in re.findall(r"^\s*(b\d) =(.*)", text, re.M)
    }
    header, *rows = text.rsplit("Data:", 1)[1].strip().splitlines()
    table = pd.DataFrame(np.loadtxt(rows), columns=header.split())
    table["y"] = table["y"] if left == "y" else np.log(table["y"])
    return formula, table, certified, float(re.search(r"Residual Sum of Squares:(.*)", text)[1])


def digits(found, certified):
    return -math.log10(max(abs(found / certified - 1), 1e-11))


def nist_row(path):
    """The fewest correct digits of a value and of an error, over both starts; and whether none is needed."""
    formula, table, certified, squares = read_nist(path)
    values, errors = [], []
    for which in (0, 1):
        start = {name: row[which] for name, row in certified.items()}
        found = biosym.fit(formula, table, "y", start=start, **PLAIN).parameters
        values += [digits(found[name].value, row[2]) for name, row in certified.items()]
        errors += [digits(found[name].stderr, row[3]) for name, row in certified.items()]
    unaided = biosym.fit(formula, table, "y", **PLAIN).rmse ** 2 * len(table)
    return min(values), min(errors), bool(unaided < squares * (1 + 1e-5) + 1e-22)


def rows_of(folder, file, where):
    table = pd.read_csv(folder / file)
    for column, value in where.items():
        table = table[table[column] == value]
    return table


def published_misses(folder, entry):
    """The parameters and errors that differ from the printed ones by more than their last digit and 1e-3."""
    table = rows_of(folder, entry["file"], entry["where"])
    found = biosym.fit(entry["law"], table, entry["response"], **PLAIN).parameters
    misses = []
    for kind, printed in (("value", entry["published"]), ("stderr", entry["published_se"] or {})):
        for name, text in printed.items():
            allowed = max(0.5 * 10.0 ** Decimal(text).as_tuple().exponent, 1e-3 * abs(float(text)))
            if not abs(getattr(found[name], kind) - float(text)) <= allowed:
                misses.append(f"{name} {kind} {getattr(found[name], kind):.6g} for {text}")
    return misses


def nist(folder):
    print(
        "| Problem | Digits of the values | Digits of the errors | Solved with no start |\n|---|---|---|---|"
    )
    for path in sorted((folder / "nist").glob("*.dat")):
        print("| {} | {:.1f} | {:.1f} | {} |".format(path.stem, *nist_row(path)))


def published(folder):
    entries = json.loads((folder / "curves" / "published_fits.json").read_text())
    missed = [(entry, misses) for entry in entries if (misses := published_misses(folder, entry))]
    print(f"{len(entries) - len(missed)} of {len(entries)} published fits are reproduced.")
    for entry, misses in missed:
        print(entry["file"], entry["where"], "; ".join(misses))


def curves(folder):
    print("| Table | Accepted law | Its place | Best found | Verdict | Noise |\n|---|---|---|---|---|---|")
    for name, where, x, y, group, accepted in CURVES:
        front = biosym.discover(rows_of(folder, f"curves/{name}.csv", where), y, x=x, group=group, workers=1)
        found = [model.law for model in front.rivals]
        place = "best" if found[0] == accepted else "rival" if accepted in found else "neither"
        best = front.best.name or f"`{front.best.formula}`"
        print(f"| {name} | {accepted} | {place} | {best} | {front.verdict.kind} | {front.noise} |")


if __name__ == "__main__":
    parts = {"nist": nist, "published": published, "curves": curves}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
