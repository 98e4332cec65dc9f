"""Every feature at its usual size and at ten times that, from Python and from the command line.

python benchmarks/features.py [WORD ...]       only the features whose names hold one of the words
python benchmarks/features.py --seed 3 --only python

Times are CPU seconds on one worker. A command's include its start-up. A ratio well over 10 is a fault.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.integrate import odeint

import biosym
from biosym import datasets, discover, discover_each, fit, read_table
from biosym.ode import discover_ode, fit_ode
from biosym.sampling import sample

# Each writer leaves its input in the current folder, as in.csv unless it says otherwise.


def doses(rng, times, groups=1, wells=4):
    """Ten doses in `wells` times `times` replicates, in each group."""
    dose = np.tile(np.repeat(np.geomspace(0.01, 100, 10), wells * times), groups)
    cell = np.repeat(np.arange(groups), 10 * wells * times)
    effect = 8 + 85 / (1 + (dose / rng.uniform(0.5, 2, groups)[cell]) ** 1.4) + rng.normal(0, 3, len(dose))
    table = pd.DataFrame({"cell": [f"c{each}" for each in cell], "dose": dose, "effect": effect})
    table.round(4).to_csv("in.csv", index=False)


def groups(rng, times):
    doses(rng, 1, 4 * times)


def screen(rng, times):
    doses(rng, 1, 100 * times, wells=1)


def long_table(rng, times):
    doses(rng, 2500 * times)


def workbook(rng, times):
    doses(rng, 125 * times)
    pd.read_csv("in.csv").to_excel("in.xlsx", index=False)


def prism(rng, times):
    def column(tag, title, values):
        parts = "".join(
            f"<Subcolumn>{''.join(f'<d>{x:.4f}</d>' for x in each)}</Subcolumn>" for each in values
        )
        return f"<{tag}><Title>{title}</Title>{parts}</{tag}>"

    columns = [column("YColumn", f"c{each}", rng.random((3, 12))) for each in range(20 * times)]
    table = f"<Table><Title>Doses</Title>{column('XColumn', 'dose', [range(12)])}{''.join(columns)}</Table>"
    Path("in.pzfx").write_text(f"<GraphPadPrismFile>{table}</GraphPadPrismFile>")


def plate(rng, times):
    """96 wells, or 960 on a larger plate, read 97 times."""
    rows, columns = ("ABCDEFGH", 12) if times == 1 else ("ABCDEFGHIJKLMNOPQRST", 48)
    t, wells = np.linspace(0, 24, 97), [f"{row}{column + 1}" for row in rows for column in range(columns)]
    rises = 1 / (1 + np.exp(0.6 * (rng.uniform(6, 12, len(wells)) - t[:, None])))
    readings = pd.DataFrame(0.1 + rises + rng.normal(0, 0.01, rises.shape), t, wells)
    readings.round(3).to_csv("in.csv", index_label="Time (h)")


def animals(rng, times):
    """12 times `times` of them, with a rate that follows their weight."""
    count = 12 * times
    rat, t = np.repeat(np.arange(count), 8), np.tile([0.25, 0.5, 1, 2, 4, 6, 9, 12], count)
    weight, age = rng.uniform(200, 450, count).round(), rng.uniform(5, 30, count).round()
    rate, start = 0.3 * (300 / weight) * rng.lognormal(0, 0.15, count), rng.lognormal(2, 0.2, count)
    drug = start[rat] * np.exp(-rate[rat] * t) * rng.lognormal(0, 0.06, len(t))
    table = pd.DataFrame({"rat": rat, "time": t, "weight": weight[rat], "age": age[rat], "drug": drug})
    table.to_csv("in.csv", index=False)


def patients(rng, times):
    """Each has four doses 12 h apart, and six readings."""
    rows = []
    for patient in range(12 * times):
        rate, volume = rng.lognormal([-2, 3], 0.2)
        rows.append((patient, 0, 100, 12, 3, None))
        for t in (1, 6, 11, 25, 37, 50):
            level = sum(100 / volume * np.exp(-rate * (t - given)) for given in range(0, min(t, 37), 12))
            rows.append((patient, t, 0, 0, 0, level * rng.lognormal(0, 0.08)))
    pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "II", "ADDL", "DV"]).to_csv("in.csv", index=False)


def cycles(rng, times):
    t, X = datasets.lotka_volterra_ode(n=40 * times, noise=0.05, seed=int(rng.integers(1000)))
    pd.DataFrame({"t": t, "prey": X[:, 0], "predator": X[:, 1]}).to_csv("in.csv", index=False)


def pathway(rng, times):
    def rates(x, _):
        first, second = 3 * x[0] / (4 + x[0]), 0.4 * x[1]
        return -first, first - second, second

    t = np.linspace(0, 20, 30 * times)
    X = odeint(rates, [20, 1, 0.5], t) + rng.normal(0, 0.15, (len(t), 3))
    pd.DataFrame(X, t, ["S", "M", "P"]).to_csv("in.csv", index_label="t")


def model_file(rng, times):
    cycles(rng, times)
    fit_ode(EQUATIONS, "in.csv", time="t").export("sbml", "model.xml")


def petab_problem(rng, times):
    model_file(rng, times)
    readings = pd.read_csv("in.csv").melt("t", var_name="observableId", value_name="measurement")
    readings = readings.assign(observableId="seen_" + readings.observableId, simulationConditionId="one")
    bounds = {"parameterScale": "log10", "lowerBound": 0.01, "upperBound": 10, "nominalValue": 0.5}
    observed = {"observableId": ["seen_prey", "seen_predator"], "observableFormula": ["prey", "predator"]}
    tables = {
        "measurement": readings.rename(columns={"t": "time"}),
        "condition": {"conditionId": ["one"]},
        "observable": observed | {"noiseFormula": "sd"},
        "parameter": {"parameterId": [*"abcd", "sd"], "estimate": 1} | bounds,
    }
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(f"{name}.tsv", sep="\t", index=False)
    files = {f"{name}_files": [f"{name}.tsv"] for name in list(tables)[:3]} | {"sbml_files": ["model.xml"]}
    problem = {"format_version": 1, "parameter_file": "parameter.tsv", "problems": [files]}
    Path("problem.yaml").write_text(json.dumps(problem))


def saved_front(rng, times):
    doses(rng, times)
    search().save("law.json")


def saved_and(write):
    """The front of the usual size, and a table to apply it to."""

    def both(rng, times):
        saved_front(rng, 1)
        write(rng, times)

    return both


def search(**options):
    return discover("in.csv", "effect", x="dose", workers=1, **options)


def hill(**options):
    return fit("hill", "in.csv", "effect", x="dose", **options)


def mechanism(**options):
    return discover_ode("in.csv", time="t", workers=1, **options)


def saved():
    return biosym.load("law.json")


class Feature(NamedTuple):
    """What the call returns is printed, since intervals are computed on demand."""

    write: Callable
    call: Callable
    command: str = ""


EQUATIONS = {"prey": "a*prey - b*prey*predator", "predator": "c*prey*predator - d*predator"}
RATS = {"y": "drug", "x": "time", "subject": "rat"}
DOSED = {"time": "TIME", "subject": "ID", "observe": {"DV": "A/V"}, "doses": {"A": "AMT"}}
OPEN_RATE = {"S": "-f(S)", "M": "f(S) - k*M", "P": "k*M"}
DISCOVER = "discover in.csv --x dose --y effect --workers 1"
FIT = "fit in.csv --x dose --y effect --law hill"
IN_RATS = "in.csv --x time --y drug --subject rat"
ODE = "ode in.csv --time t --workers 1"
FEATURES = {
    "discover": Feature(doses, search, DISCOVER),
    "discover, groups": Feature(groups, lambda: search(group="cell"), f"{DISCOVER} --group cell"),
    "discover, subjects": Feature(
        animals, lambda: discover("in.csv", workers=1, **RATS), f"discover {IN_RATS} --workers 1"
    ),
    "discover, constraints": Feature(
        doses, lambda: search(constraints={"dose": "decreasing"}), f"{DISCOVER} --constraint dose=decreasing"
    ),
    "discover, template": Feature(
        doses, lambda: search(template="floor + f(dose)"), f"{DISCOVER} --template 'floor + f(dose)'"
    ),
    "discover, genetic": Feature(doses, lambda: search(strategy="genetic"), f"{DISCOVER} --strategy genetic"),
    "fit": Feature(doses, hill, FIT),
    "fit, groups": Feature(groups, lambda: hill(group="cell"), f"{FIT} --group cell"),
    "fit, subjects": Feature(
        animals, lambda: fit("exponential_decay", "in.csv", **RATS), f"fit {IN_RATS} --law exponential_decay"
    ),
    "fit, covariates": Feature(
        animals,
        lambda: fit("exponential_decay", "in.csv", covariates=["weight", "age"], **RATS),
        f"fit {IN_RATS} --law exponential_decay --covariate weight --covariate age",
    ),
    "fit, derive": Feature(doses, lambda: hill().derive("top - bottom"), f"{FIT} --derive 'top - bottom'"),
    "fit, dose_at": Feature(doses, lambda: hill().dose_at(percent=10), f"{FIT} --dose-at 10%"),
    "screen": Feature(
        screen,
        lambda: discover_each("in.csv", "cell", "effect", "dose", law="hill", workers=1),
        "batch in.csv --by cell --x dose --y effect --law hill --workers 1",
    ),
    "plate": Feature(plate, lambda: discover_each("in.csv", workers=1), "batch in.csv --workers 1"),
    "discover_ode": Feature(cycles, mechanism, ODE),
    "discover_ode, reactions": Feature(
        pathway,
        lambda: mechanism(reactions=["S -> M", "M -> P"]),
        f"{ODE} --reaction 'S -> M' --reaction 'M -> P'",
    ),
    "discover_ode, template": Feature(
        pathway,
        lambda: mechanism(template=OPEN_RATE),
        ODE + "".join(f" --template '{state}={rate}'" for state, rate in OPEN_RATE.items()),
    ),
    "fit_ode": Feature(
        cycles,
        lambda: fit_ode(EQUATIONS, "in.csv", time="t"),
        ODE + "".join(f" --equation '{state}={rate}'" for state, rate in EQUATIONS.items()),
    ),
    "fit_ode, doses": Feature(
        patients,
        lambda: fit_ode({"A": "-CL/V*A"}, "in.csv", **DOSED),
        "ode in.csv --time TIME --subject ID --equation A=-CL/V*A --observe DV=A/V --dose A=AMT",
    ),
    "fit_ode, SBML": Feature(
        model_file, lambda: fit_ode("model.xml", "in.csv", time="t"), f"{ODE} --model model.xml"
    ),
    "fit_ode, PEtab": Feature(petab_problem, lambda: fit_ode("problem.yaml"), "ode problem.yaml"),
    "read text": Feature(long_table, lambda: read_table("in.csv"), "inspect in.csv"),
    "read workbook": Feature(workbook, lambda: read_table("in.xlsx"), "inspect in.xlsx"),
    "read Prism": Feature(prism, lambda: read_table("in.pzfx"), "inspect in.pzfx"),
    "read plate": Feature(plate, lambda: read_table("in.csv"), "inspect in.csv"),
    "fit and save": Feature(doses, lambda: hill().save("out.json"), f"{FIT} --save out.json"),
    "fit and report": Feature(doses, lambda: hill().report("out.html"), f"{FIT} --report out.html"),
    "load": Feature(saved_front, saved),
    "load and report": Feature(saved_front, lambda: saved().report("out.html")),
    "load and plot": Feature(saved_front, lambda: saved().best.plot()),
    "load and export": Feature(
        saved_front, lambda: list(map(saved().best.export, ["python", "r", "excel", "latex"]))
    ),
    "load and suggest": Feature(saved_front, lambda: saved().suggest(8)),
    "predict": Feature(
        saved_and(long_table), lambda: saved().best.band("in.csv"), "predict law.json in.csv --bands"
    ),
    "unknowns": Feature(
        saved_and(screen), lambda: saved().best.unknowns("in.csv"), "unknowns law.json in.csv"
    ),
    "sample": Feature(
        lambda rng, times: Path("count").write_text(str(10_000 * times)),
        lambda: len(sample(n=int(Path("count").read_text()), seed=0)),
    ),
}


def cpu_seconds(run, *args, **options):
    before = sum(os.times()[:4])
    str(run(*args, **options))
    return sum(os.times()[:4]) - before


def timed(feature, seed, only):
    """From Python at both sizes, and then from the command line."""
    python, command = [np.nan] * 2, [np.nan] * 2
    for place, times in enumerate((1, 10)):
        feature.write(np.random.default_rng(seed), times)
        if only != "command":
            if times == 1:
                str(feature.call())  # imports and kernels load here
                feature.write(np.random.default_rng(seed + 1), times)
            python[place] = cpu_seconds(feature.call)
        if only != "python" and feature.command:
            words = [sys.executable, "-m", "biosym", *shlex.split(feature.command)]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            command[place] = cpu_seconds(subprocess.run, words, check=True, **quiet)
    return python + command


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["python", "command"])
    args = parser.parse_args()
    print(f"{'':<26}{'Python':>8}{'x 10':>8}{'command':>8}{'x 10':>8}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, feature in FEATURES.items():
            if any(word in name for word in args.words):
                cells = "".join(f"{each:>8.2f}" for each in timed(feature, args.seed, args.only))
                print(f"{name:<26}{cells.replace('nan', '  -')}", flush=True)


if __name__ == "__main__":
    main()
