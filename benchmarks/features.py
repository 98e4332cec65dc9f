"""Every feature at its usual size and at ten times that, from Python and from the command line.

python benchmarks/features.py [WORD ...]       only the features whose names hold one of the words

Times are CPU seconds on one worker. A command's include its start-up. A ratio well over 10 is a fault.
"""

import os
import subprocess
import sys
import tempfile
from functools import cache

import numpy as np
import pandas as pd

import biosym
from biosym import datasets, discover, fit
from biosym.ode import discover_ode, fit_ode
from biosym.sampling import sample


@cache
def doses(times, groups=1):
    """Dose-response readings: 40 times `times` in each group."""
    rng = np.random.default_rng(times)
    dose = np.tile(np.repeat(np.geomspace(0.01, 100, 10), 4 * times), groups)
    cell = np.repeat(np.arange(groups), 40 * times)
    effect = 8 + 85 / (1 + (dose / rng.uniform(0.5, 2, groups)[cell]) ** 1.4) + rng.normal(0, 3, len(dose))
    return pd.DataFrame({"cell": [f"c{each}" for each in cell], "dose": dose, "effect": effect})


@cache
def courses(times):
    t, X = datasets.lotka_volterra_ode(n=40 * times, noise=0.05)
    return pd.DataFrame({"t": t, "prey": X[:, 0], "predator": X[:, 1]})


def search(times, groups=1, **options):
    front = discover(doses(times, groups), "effect", x="dose", workers=1, **options)
    str(front)  # intervals are computed on demand
    return front


found = cache(search)
EQUATIONS = {"prey": "a*prey - b*prey*predator", "predator": "c*prey*predator - d*predator"}
PYTHON = {
    "discover": search,
    "discover, groups": lambda times: search(1, 4 * times, group="cell"),
    "discover, constraints": lambda times: search(times, constraints={"dose": "decreasing"}),
    "discover, template": lambda times: search(times, template="floor + f(dose)"),
    "discover, genetic": lambda times: search(times, strategy="genetic"),
    "fit": lambda times: str(fit("hill", doses(times), "effect", x="dose")),
    "fit, groups": lambda times: str(fit("hill", doses(1, 4 * times), "effect", x="dose", group="cell")),
    "discover_each": lambda times: biosym.discover_each(
        doses(1, 24 * times), "cell", "effect", "dose", workers=1
    ),
    "discover_ode": lambda times: str(discover_ode(courses(times), time="t", workers=1)),
    "fit_ode": lambda times: str(fit_ode(EQUATIONS, courses(times), time="t")),
    "band": lambda times: found(1).best.band(np.geomspace(0.01, 100, 10_000 * times)),
    "suggest": lambda times: found(1).suggest(4 * times),
    "report": lambda times: found(times).report("report.html"),
    "plot": lambda times: found(times).best.plot(),
    "save and load": lambda times: (found(times).save("front.json"), biosym.load("front.json")),
    "sample": lambda times: sample(n=10_000 * times, seed=0),
}
CURVE = ["--x", "dose", "--y", "effect"]
COMMANDS = {
    "biosym discover": (doses, ["discover", "in.csv", *CURVE, "--workers", "1", "--save", "law.json"]),
    "biosym predict": (lambda times: doses(250 * times), ["predict", "law.json", "in.csv"]),
    "biosym fit": (doses, ["fit", "in.csv", "--law", "hill", *CURVE]),
    "biosym ode": (courses, ["ode", "in.csv", "--time", "t", "--workers", "1"]),
    "biosym inspect": (lambda times: doses(250 * times), ["inspect", "in.csv"]),
    "biosym batch": (
        lambda times: doses(1, 24 * times),
        ["batch", "in.csv", "--by", "cell", *CURVE, "--workers", "1", "--out", "out.csv", "--overwrite"],
    ),
}


def cpu_seconds(run, *args, **options):
    before = sum(os.times()[:4])
    run(*args, **options)
    return sum(os.times()[:4]) - before


def from_python(feature):
    feature(1)  # imports and kernels load here
    return [cpu_seconds(feature, times) for times in (1, 10)]


def from_the_shell(table, words):
    seconds = []
    for times in (1, 10):
        table(times).to_csv("in.csv", index=False)
        command = [sys.executable, "-m", "biosym", *words]
        seconds.append(cpu_seconds(subprocess.run, command, check=True, stdout=subprocess.DEVNULL))
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        found(10)
        for name in (*PYTHON, *COMMANDS):
            if any(word in name for word in sys.argv[1:] or [""]):
                usual, large = (
                    from_python(PYTHON[name]) if name in PYTHON else from_the_shell(*COMMANDS[name])
                )
                print(
                    f"{name:<24}{usual:>7.2f} s{large:>7.2f} s{large / max(usual, 0.01):>7.1f}x", flush=True
                )
