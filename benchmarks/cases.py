"""How often the default answer is right in situations that laboratories bring.

python benchmarks/cases.py [NAME ...] [--seeds N] [--first-seed N]

Each case simulates one experiment, and names what should hold. "covers" is whether the 95% interval holds the
truth, and "width" is the median of its width over the true value.
"""

import argparse
from collections import defaultdict

import numpy as np
import pandas as pd

import biosym

CASES = {}
SUBSTRATE = np.array([1.0, 2, 5, 10, 20, 50, 100, 200])


def case(share=1.0):
    """`share` of the seeds are run, so that searches take no longer than fits."""
    return lambda function: CASES.setdefault(function.__name__, (function, share))[0]


def covering(parameter, truth):
    low, high = parameter.interval
    return {"covers": low <= truth <= high, "width": (high - low) / abs(truth)}


def quantity(model, name):
    return (model.parameters | model.derived).get(name, biosym.Parameter(np.nan, np.nan, (np.nan, np.nan)))


def search(table, y, **options):
    return biosym.discover(pd.DataFrame(table), y, workers=1, progress=False, **options)


def hidden_plateau(random):
    dose = np.repeat(np.geomspace(0.01, 10, 8), 2)
    return {"dose": dose, "y": 20 + 80 / (1 + dose) + random.normal(0, 5, 16)}


def decay_to_a_plateau(random):
    t = np.arange(8.0)
    return {"t": t, "y": 10 + 100 * np.exp(-0.3 * t) + random.normal(0, 2, 8)}


def shared_errors(random):
    rate = np.repeat(100 * SUBSTRATE / (20 + SUBSTRATE) + random.normal(0, 2, 8), 3)
    return {"S": np.repeat(SUBSTRATE, 3), "v": rate + random.normal(0, 1, 24)}


def clean_enzyme(random):
    S = np.repeat(np.geomspace(1, 1000, 10), 3)
    return {"S": S, "v": 100 * S / (30 + S) + random.normal(0, 2, 30)}


def three_days(random):
    dose, day = np.tile(np.repeat(np.geomspace(0.01, 100, 8), 2), 3), np.repeat(["Mon", "Tue", "Wed"], 16)
    IC50 = np.repeat(random.lognormal(0, 0.25, 3), 16)
    return {"dose": dose, "day": day, "y": 100 / (1 + dose / IC50) + random.normal(0, 3, 48)}


def three_flasks(random):
    t, r = np.tile(np.arange(0, 25, 2.0), 3), np.repeat(0.5 * random.lognormal(0, 0.1, 3), 13)
    OD = 1 / (1 + np.exp(-r * (t - 10))) + random.normal(0, 0.01, 39)
    return {"t": t, "flask": np.repeat(["a", "b", "c"], 13), "OD": OD}


@case()
def well_determined_enzyme(random):
    model = biosym.fit("michaelis_menten", clean_enzyme(random), "v")
    return covering(model.parameters["Km"], 30) | {"adequate": model.verdict == "adequate"}


@case()
def well_determined_inhibition(random):
    dose = np.repeat([0, *np.geomspace(1, 1e4, 9)], 3)
    y = 20 + 80 / (1 + (dose / 100) ** 1.5) + random.normal(0, 3, 30)
    return covering(quantity(biosym.fit("hill", {"dose": dose, "y": y}, "y"), "IC50"), 100)


@case()
def well_determined_decay(random):
    t = np.repeat(np.arange(0, 25, 2.0), 2)
    y = 100 * np.exp(-0.3 * t) + random.normal(0, 2, 26)
    return covering(biosym.fit("exponential_decay", {"t": t, "y": y}, "y").parameters["k"], 0.3)


@case()
def hidden_plateau_fitted(random):
    return covering(quantity(biosym.fit("hill", hidden_plateau(random), "y"), "IC50"), 1)


@case(0.25)
def hidden_plateau_found(random):
    return covering(quantity(search(hidden_plateau(random), "y").best, "IC50"), 1)


@case()
def decay_to_a_plateau_fitted(random):
    return covering(biosym.fit("exponential_decay", decay_to_a_plateau(random), "y").parameters["k"], 0.3)


@case(0.25)
def decay_to_a_plateau_found(random):
    return covering(quantity(search(decay_to_a_plateau(random), "y").best, "k"), 0.3)


@case()
def shared_errors_fitted(random):
    model = biosym.fit("michaelis_menten", shared_errors(random), "v")
    return covering(model.parameters["Km"], 20) | {"adequate": model.verdict == "adequate"}


@case(0.25)
def shared_errors_found(random):
    front = search(shared_errors(random), "v")
    return {"the law": front.best.law == "michaelis_menten", "no poor fit": front.verdict != "poor_fit"}


@case()
def rows_entered_thrice(random):
    v = 100 * SUBSTRATE / (20 + SUBSTRATE) + random.normal(0, 2, 8)
    model = biosym.fit("michaelis_menten", {"S": np.repeat(SUBSTRATE, 3), "v": np.repeat(v, 3)}, "v")
    return covering(model.parameters["Km"], 20)


@case()
def proportional_single_wells(random):
    v = 100 * SUBSTRATE / (20 + SUBSTRATE) * random.normal(1, 0.1, 8)
    return covering(biosym.fit("michaelis_menten", {"S": SUBSTRATE, "v": v}, "v").parameters["Vmax"], 100)


@case(0.5)
def days_named(random):
    return covering(quantity(biosym.fit("hill", three_days(random), "y", x="dose", subject="day"), "IC50"), 1)


@case(0.5)
def days_unmentioned(random):
    return covering(quantity(biosym.fit("hill", three_days(random), "y", x="dose"), "IC50"), 1)


@case(0.5)
def flasks_named(random):
    model = biosym.fit("logistic", three_flasks(random), "OD", x="t", subject="flask")
    return covering(model.parameters["r"], 0.5)


@case(0.5)
def flasks_unmentioned(random):
    return covering(biosym.fit("logistic", three_flasks(random), "OD", x="t").parameters["r"], 0.5)


@case(0.25)
def one_dose_wrong(random):
    dose = np.repeat(np.geomspace(0.01, 100, 9), 3)
    y = 5 + 95 / (1 + dose) + random.normal(0, 3, 27)
    wrong = 3 * random.choice([0, 4]) + np.arange(3)
    y[wrong] *= 0.4
    best = search({"dose": dose, "y": y}, "y").best
    return {"the law": "IC50" in best.derived, "the dose named": sorted(best.outliers) == list(wrong)}


@case(0.25)
def hook(random):
    S = np.geomspace(1, 1000, 12)
    v = 100 * S / (30 + S) + random.normal(0, 2, 12)
    v[-1] /= 2
    return {"not decisive": search({"S": S, "v": v}, "v").verdict != "decisive"}


@case(0.25)
def surge(random):
    y = random.normal(10, 1, 20)
    y[random.integers(3, 17)] *= 10
    return {"rests on it": "rests on" in str(search({"day": np.arange(20), "y": y}, "y").verdict)}


@case()
def mostly_censored(random):
    x = np.linspace(0, 10, 30)
    y = x + random.normal(0, 1, 30)
    model = biosym.fit("a + b*x", {"x": x, "y": [f"{v:.6g}" if v > 7 else "<7" for v in y]}, "y")
    low, high = model.band(x).confidence
    return {"the band covers": np.mean((low <= x) & (x <= high))}


@case(0.25)
def pure_noise(random):
    dose = np.repeat(np.geomspace(0.01, 1000, 11), 4)
    return {"no effect": search({"dose": dose, "y": random.normal(10, 1, 44)}, "y").verdict == "no_effect"}


@case(0.25)
def plain_enzyme_found(random):
    front = search(clean_enzyme(random), "v")
    return {"the law": front.best.formula == "Vmax*S/(Km + S)", "decisive": front.verdict == "decisive"}


@case(0.25)
def plain_inhibition_found(random):
    dose = np.repeat([0, *np.geomspace(1, 1e4, 9)], 3)
    y = 20 + 80 / (1 + (dose / 100) ** 1.5) + random.normal(0, 3, 30)
    return {"the law": search({"dose": dose, "y": y}, "y").best.law == "hill_inhibition"}


@case(0.25)
def two_phases_found(random):
    t = np.repeat([0.1, 0.25, 0.5, 1, 2, 4, 8, 12, 24, 36, 48], 2)
    c = (100 * np.exp(-2 * t) + 2 * np.exp(-0.1 * t)) * random.lognormal(0, 0.1, 22)
    best = search({"t": t, "c": c}, "c").best
    return {"the law": best.law == "biexponential", "proportional": best.noise == "proportional"}


@case()
def blank_subtracted_too_far(random):
    t = np.arange(97) / 4
    OD = 1 / (1 + np.exp(-0.6 * (t - 8))) - 0.01 + random.normal(0, 0.01, 97)
    return {"a baseline": "baseline" in biosym.fit("logistic", {"time": t, "OD": OD}, "OD").parameters}


@case()
def censored_decay(random):
    t = np.repeat([1.0, 2, 4, 6, 8, 10, 12, 16], 3)
    y = 10 * np.exp(-0.2 * t + random.normal(0, 0.4, 24))
    table = {"t": t, "c": [f"{each:.6g}" if each > 2 else "<2" for each in y]}
    k = biosym.ode.fit_ode({"c": "-k*c"}, table, time="t", noise="proportional", robust=False).parameters["k"]
    return covering(k, 0.2) | {"mean over the truth": k.value / 0.2}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=400)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.names or CASES:
        function, share = CASES[name]
        found, seeds = defaultdict(list), int(share * arguments.seeds)
        for seed in range(arguments.first_seed, arguments.first_seed + seeds):
            for measure, value in function(np.random.default_rng(seed)).items():
                found[measure].append(value)
        figures = [
            f"{measure} {np.nanmedian(values):.3g}"
            if measure == "width"
            else f"{measure} {np.mean(values):.0%}"
            for measure, values in found.items()
        ]
        print(f"{name:<28} {seeds:>5}  {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
