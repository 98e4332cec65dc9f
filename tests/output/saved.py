"""The saved fixtures, and what each gave when it was written.

Run this file to add those of the installed release's format. A file that exists is never written again.
"""

import json
import runpy
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.integrate import odeint

import biosym

made = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("examples.py"))))
FIXTURES, QUICK, noise = made.FIXTURES, made.QUICK, made.noise


def decay():
    """Proportional noise, with a detection limit."""
    t = np.repeat([1.0, 2, 4, 6, 8, 10, 12, 16], 3)
    y = (10 * np.exp(-0.2 * t + noise(24, 0.15))).round(3)
    table = pd.DataFrame({"t": t, "C (mg/L)": [each if each > 0.9 else "<0.9" for each in y]})
    return biosym.fit("A*exp(-k*t)", table, "C (mg/L)", noise="proportional")


def correlated():
    t, errors = np.linspace(0, 24, 80), noise(80, 0.01)
    for row in range(1, 80):
        errors[row] += 0.8 * errors[row - 1]
    table = pd.DataFrame({"time (h)": t, "OD": (1 / (1 + np.exp(4 - t / 2)) + errors).round(4)})
    return biosym.fit("logistic", table, "OD", noise="constant")


def counts():
    x = np.repeat(np.arange(8.0), 3)
    table = pd.DataFrame({"x": x, "n": np.random.default_rng(0).poisson(90 * np.exp(-0.4 * x))})
    return biosym.fit("a*exp(-k*x)", table, "n", noise="poisson")


def combined():
    x = np.repeat(np.geomspace(0.1, 100, 10), 3)
    y = 50 * x / (20 + x)
    table = pd.DataFrame({"x": x, "y": (y + noise(30, 1) * np.hypot(0.2, 0.08 * y)).round(3)})
    return biosym.fit("michaelis_menten", table, "y", noise="combined")


def weighted():
    """With a held and a bounded parameter."""
    x = np.arange(1.0, 13)
    table = pd.DataFrame({"x": x, "y": (2 + 3 * x**0.7 + noise(12, 0.1) * x**0.5).round(3), "w": 1 / x})
    known = {"fixed": {"c": 2}, "bounds": {"b": (0, 1)}}
    return biosym.fit("c + a*x**b", table, "y", x="x", weights="w", **known)


def own_operator():
    biosym.operators.register("saved_bump", "x/(1 + x**2)")
    x = np.linspace(0.1, 6, 15)
    return biosym.fit("a*saved_bump(x/b)", x, (3 * x / (1 + x**2) + noise(15, 0.03)).round(3))


def template():
    table = made.inhibition_table(("S", "I", "v")).round(2)[::2]
    return biosym.discover(table, "v", template="Vmax*S/(Km*f(I) + S)", **QUICK)


def uneven_groups():
    """One group is flat, and its values run away."""
    table = made.grouped_table(("a", "b", "c", "d")).round(2)
    table.loc[table["enzyme"] == "b", "v"] = noise(16, 2).round(2)
    return biosym.fit("michaelis_menten", table, "v", x="S", group="enzyme")


def grouped_front():
    return biosym.discover(made.grouped_table().round(2), "v", x="S", group="enzyme", **QUICK)


def ambiguous():
    x = np.arange(1.0, 11)
    return biosym.discover(x, (10 * x / (4 + x) + noise(10, 0.25)).round(2), **QUICK)


def growth_table():
    t = np.linspace(0, 12, 13)
    runs = [
        {
            "t": t,
            "N": 10 / (1 + (10 / start - 1) * np.exp(-0.8 * t)) * np.exp(noise(13, 0.05, run)),
            "flask": run,
        }
        for run, start in enumerate([0.05, 0.3, 1.5])
    ]
    return pd.concat(map(pd.DataFrame, runs), ignore_index=True).round(4)


def runs():
    equations = {"N": "r*N*(1 - N/K)"}
    return biosym.ode.fit_ode(equations, growth_table(), time="t", run="flask", noise="proportional")


def discovered_system():
    return biosym.ode.discover_ode(growth_table(), time="t", run="flask", **QUICK)


def unobserved():
    t = np.arange(15.0)
    ill = odeint(lambda s, _: [-0.002 * s[0] * s[1], 0.002 * s[0] * s[1] - 0.45 * s[1]], [760, 3], t)[:, 1]
    table = pd.DataFrame({"day": t, "in_bed": (ill + noise(15, 4)).round(1)})
    equations = {"S": "-b*S*I", "I": "b*S*I - g*I"}
    return biosym.ode.fit_ode(equations, table, time="day", states={"I": "in_bed"}, initial={"S": 760})


def faulty_system():
    """An outlier, a gap and censored readings."""
    t = np.arange(30.0)
    y = (10 * np.exp(-0.15 * t) + noise(30, 0.1)).round(3).astype(object)
    y[6], y[11], y[-3:] = 9.5, np.nan, "<0.4"
    return biosym.ode.fit_ode({"C": "-k*C"}, pd.DataFrame({"t": t, "C": y}), time="t", noise="constant")


# Each one's result, and whether it is saved with its data.
CASES = {
    "front": (made.front, True),
    "model": (made.grouped, False),
    "system": (made.predation, True),
    "groups": (made.grouped, True),
    "groups-uneven": (uneven_groups, True),
    "one-group": (lambda: made.grouped().groups["K45A"], True),
    "outlier": (made.dose_response, True),
    "outlier-no-data": (made.dose_response, False),
    "censored": (decay, True),
    "correlated": (correlated, True),
    "poisson": (counts, True),
    "poisson-no-data": (counts, False),
    "combined": (combined, True),
    "weighted": (weighted, True),
    "dates": (lambda: made.dated()[0], True),
    "operator": (own_operator, True),
    "template": (template, True),
    "front-groups": (grouped_front, True),
    "front-no-data": (ambiguous, False),
    "front-ambiguous": (ambiguous, True),
    "rival": (lambda: ambiguous().rivals[1], True),
    "system-inputs": (made.infusion, True),
    "system-inputs-no-data": (made.infusion, False),
    "system-runs": (runs, True),
    "system-unobserved": (unobserved, True),
    "system-outlier": (faulty_system, True),
    "system-discovered": (discovered_system, True),
    "system-no-data": (discovered_system, False),
}
SINCE_FORMAT_2 = {
    "subjects": (made.nested, True),
    "subjects-no-data": (made.nested, False),
    "one-subject": (lambda: made.nested().subjects[3], False),
    "covariates": (made.with_covariates, True),
    "trials": (made.mortality, True),
}
GRID = np.array([0.5, 2.0, 7.0, 11.0])


def _estimates(named):
    return {name: [each.value, *each.interval] for name, each in named.items()}


def _of_model(model):
    X = dict.fromkeys([each for each in model.inputs.values() if each != "sex"], GRID) or GRID
    band = model.band(X)
    seen = {
        "name": model.name,
        "formula": model.formula,
        "predictions": model.predict(X).tolist(),
        "bands": np.ravel([band.confidence, band.prediction]).tolist(),
        "parameters": _estimates(model.parameters),
        "derived": _estimates(model.derived),
        "verdict": model.verdict.kind,
        "noise": model.noise,
        "correlation": model.correlation,
        "outliers": model.outliers,
        "censored": model.censored,
        "rmse": model.rmse,
        "weight": model.weight,
        "groups": {str(label): _of_model(each) for label, each in model.groups.items()},
    }
    if subjects := getattr(model, "subjects", None):
        seen["subjects"] = {
            str(label): [each.rmse, _estimates(each.parameters)] for label, each in subjects.items()
        }
        seen["between"] = _estimates(
            {name: each.between for name, each in model.parameters.items() if each.between}
        )
    if model.groups and model.groups is not subjects:
        pair = list(model.groups)[:2]
        seen["contrasts"] = {
            name: _estimates(model.contrast(name, *pair)._asdict()) for name in model.parameters
        }
    return seen


def _of_system(system):
    start = next(iter(system.initial.values()))
    inputs = {"rate": 1.0} if any("rate" in each.formula for each in system.values()) else None
    return {
        "name": system.name,
        "formula": system.summary(),
        "predictions": system.simulate(start, GRID, inputs).ravel().tolist(),
        "parameters": _estimates(system.parameters),
        "initial": system.initial,
        "verdict": system.verdict.kind,
        "noise": system.noise,
        "outliers": [list(each) for each in system.outliers],
        "rmse": system.rmse,
        "weight": system.weight,
    }


def observed(result):
    """What a user reads from a result, as plain values."""
    if isinstance(result, biosym.Model):
        return _of_model(result)
    if isinstance(result, biosym.Front):
        return {
            "verdict": result.verdict.kind,
            "best": _of_model(result.best),
            "rivals": [[each.formula, each.weight, _estimates(each.parameters)] for each in result.rivals],
            "front": [[each.formula, each.rmse] for each in result],
            "compared": [[each.formula, each.weight, each.rank] for each in result.compared],
        }
    return _of_system(result) | {
        "rivals": [[each.summary(), each.weight, _estimates(each.parameters)] for each in result.rivals],
        "front": [[each.summary(), each.rmse] for each in result.front],
    }


def _add_fixtures():
    with tempfile.TemporaryDirectory() as folder:
        made.grouped().save(trial := Path(folder) / "trial.json")
        version = json.loads(trial.read_text())["version"]
    record = FIXTURES / f"expected-{version}.json"
    expected = json.loads(record.read_text()) if record.exists() else {}
    for name, (make, data) in (CASES if version == 1 else CASES | SINCE_FORMAT_2).items():
        if not (path := FIXTURES / f"{name}-{version}.json").exists():
            make().save(path, data=data)
        if name not in expected:
            expected[name] = observed(biosym.load(path))
    lines = [f"{json.dumps(name)}: {json.dumps(each)}" for name, each in expected.items()]
    record.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    _add_fixtures()
