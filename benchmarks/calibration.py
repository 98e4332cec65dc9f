"""Whether verdicts and intervals mean what they say, on simulated data whose law is known.

python benchmarks/calibration.py [verdicts] [intervals] [estimates] [noise] [correlated] [founding] [speed]
    [--seeds N]
"""

import argparse
import time
from itertools import islice, product
from pathlib import Path

import numpy as np

import biosym
from biosym.benchmark import laws
from biosym.benchmark._problem import predict
from biosym.symbolic import solved

LAWS = Path(__file__).with_name("laws.json")
UNNAMED = Path(__file__).with_name("unnamed_laws.json")
SHARED = {
    "michaelis_menten": ("EC50", "K"),
    "hill": ("EC50", "K"),
    "four_parameter_logistic": ("IC50", "C"),
    "holling_type_3": ("EC50", "1/sqrt(a*h)"),
    "exponential_association": ("half_life", "log(2)/k"),
    "exponential_decay": ("half_life", "log(2)/k"),
    "biexponential": ("half_life", "log(2)/b"),
    "bateman": ("half_life", "log(2)/e"),
    "substrate_inhibition": ("peak", "sqrt(K*I)"),
    "ricker": ("peak", "1/b"),
    "gaussian_tuning": ("peak", "m"),
    "logistic": ("max_rate", "L*k/4"),
}
DESIGNS = list(product((24, 150), (0.02, 0.1)))


def recovers(model, problem):
    judged = {"parameters": problem.parameters, "noise": problem.noise, "points": len(problem.y)}
    return solved(model.expression, problem.truth, problem.X_fresh, **judged) is not None


def share(hits):
    return f"{np.mean(hits):.0%} of {len(hits)}" if len(hits) else "none"


def covers(model, truths):
    return [
        model.parameters[name].interval[0] <= v <= model.parameters[name].interval[1]
        for name, v in truths.items()
    ]


def verdicts(seeds):
    print(
        "| Laws | Points | Noise | Decisive | True form when decisive | True form is best | Best or a rival |"
    )
    print("|---|---|---|---|---|---|---|")
    for path, (points, noise) in product((LAWS, UNNAMED), DESIGNS):
        rows = []
        for problem in laws(path, points=points, noise=noise, seeds=seeds):
            front = biosym.discover(problem.X, problem.y, workers=1)
            right = recovers(front.best, problem)
            standing = right or any(recovers(model, problem) for model in front.rivals[1:])
            rows.append((front.verdict == "decisive", right, standing))
        decisive, right, standing = np.array(rows).T
        shares = " | ".join(map(share, (decisive, right[decisive], right, standing)))
        print(f"| {path.name} | {points} | {noise:.0%} | {shares} |")


def intervals(seeds):
    """The true formula is fitted with default settings. Its start only settles which of two rates is which."""
    for path, (points, noise) in product((LAWS, UNNAMED), DESIGNS):
        hits = []
        for problem in laws(
            path, points=points, noise=noise, seeds=range(seeds.start, seeds.start + 5 * len(seeds))
        ):
            model = biosym.fit(problem.truth, problem.X, problem.y, start=problem.parameters)
            hits += covers(model, problem.parameters)
        print(
            f"{path.name}, {points} points, {noise:.0%} noise: intervals cover {np.mean(hits):.1%} of {len(hits)}"
        )


def estimates(seeds):
    """Intervals over the rivals, and those of the best alone. A quantity that no rival has counts as missed."""
    rows = []
    for problem in laws(LAWS, points=24, noise=0.05, seeds=range(seeds.start, seeds.start + 5 * len(seeds))):
        if problem.name not in SHARED:
            continue
        name, formula = SHARED[problem.name]
        truth = float(predict(formula, problem.X[:1], problem.parameters)[0])
        front = biosym.discover(problem.X, problem.y, workers=1)
        overall = front.estimate(name) if any(name in each.derived for each in front.rivals) else None
        ends = [
            each.interval if each else (np.nan, np.nan) for each in (overall, front.best.derived.get(name))
        ]
        rows.append([(low <= truth <= high, (high - low) / truth) for low, high in ends])
    for label, (hits, widths) in zip(
        ("Over the rivals", "The best alone"), np.transpose(rows, (1, 2, 0)), strict=True
    ):
        print(f"{label}: covers {share(hits)}, median width {np.nanmedian(widths):.2f} of the value")


def noise(seeds):
    for x in (np.linspace(0, 10, 24), np.linspace(0, 10, 150), np.repeat(np.geomspace(0.01, 1000, 11), 4)):
        readings = [np.random.default_rng(seed).normal(10, 1, len(x)) for seed in range(20 * len(seeds))]
        found = [biosym.discover(x, y, workers=1).verdict == "no_effect" for y in readings]
        print(f"Pure noise at {len(x)} points: no_effect in {share(found)}")


def ar1(random, size, correlation):
    values = random.standard_normal(size)
    for i in range(1, size):
        values[i] = correlation * values[i - 1] + np.sqrt(1 - correlation**2) * values[i]
    return values


def correlated(seeds):
    t = np.linspace(0, 24, 100)
    curves = {
        "logistic": (1 / (1 + np.exp(-0.6 * (t - 10))), {"K": 1, "r": 0.6, "t_mid": 10}),
        "gompertz": (np.exp(-np.exp(-0.4 * (t - 7))), {"A": 1, "k": 0.4, "t_mid": 7}),
    }
    for law, (clean, truths) in curves.items():
        readings = [
            clean + 0.02 * ar1(np.random.default_rng(seed), 100, 0.9) for seed in range(100 * len(seeds))
        ]
        hits, plain = (
            [hit for y in readings for hit in covers(biosym.fit(law, t, y, robust=r), truths)]
            for r in (True, False)
        )
        found = [biosym.discover(t, y, workers=1).best for y in readings[: 10 * len(seeds)]]
        print(
            f"{law} with AR(1) noise: intervals cover {share(hits)} ({share(plain)} with robust=False); "
            f"no extra parameter in {share([len(model.parameters) <= 3 for model in found])}, "
            f"the law itself in {share([model.law == law for model in found])}"
        )


def founding(seeds):
    for known in (True, False):
        hits, seconds = {}, []
        for seed in range(seeds.start, seeds.start + 10 * len(seeds)):
            for problem in islice(laws(LAWS, points=60, noise=0.05, seeds=[seed]), 7):
                began = time.process_time()
                front = biosym.discover(problem.X, problem.y, workers=1, known_laws=known)
                seconds.append(time.process_time() - began)
                hits.setdefault(problem.name, []).append(recovers(front.best, problem))
        each = ", ".join(f"{name} {np.mean(found):.0%}" for name, found in hits.items())
        overall = share(np.ravel(list(hits.values())))
        print(f"known_laws={known}: {overall} in a median {np.median(seconds):.2f} s ({each})")


def speed(seeds):
    import lmfit

    x = np.repeat(np.geomspace(1, 1000, 10), 3)
    readings = [
        100 * x**1.5 / (30**1.5 + x**1.5) + np.random.default_rng(s).normal(0, 2, 30) for s in range(200)
    ]
    peer = lmfit.Model(lambda x, top, K, n: top * x**n / (K**n + x**n))
    ways = {
        "lmfit with good starts": lambda y: peer.fit(y, x=x, top=90, K=25, n=1.2),
        "fit, a formula with no start": lambda y: biosym.fit("top*x^n/(K^n + x^n)", x, y).parameters,
        "fit, 'hill'": lambda y: biosym.fit("hill", x, y).parameters,
        "fit, 'hill', with intervals": lambda y: [
            p.interval for p in biosym.fit("hill", x, y).parameters.values()
        ],
    }
    for name, way in ways.items():
        way(readings[0])
        began = time.process_time()
        for y in readings:
            way(y)
        print(f"{name}: {1e3 * (time.process_time() - began) / len(readings):.2f} ms")


if __name__ == "__main__":
    parts = {
        each.__name__: each for each in (verdicts, intervals, estimates, noise, correlated, founding, speed)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--seeds", type=int, default=2, help="Scales the number of runs of every part.")
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        parts[part](range(arguments.seeds))
