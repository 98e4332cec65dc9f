"""Recovery of differential equations, beside PySINDy. docs/measurements.md has the figures.

python benchmarks/ode.py odebench --time-limit 10 --pysindy
python benchmarks/ode.py published --time-limit 10 --pysindy
python benchmarks/ode.py textbook --seeds 3 --known-laws
python benchmarks/ode.py held-out --seeds 2
python benchmarks/ode.py logistic --seeds 40
python benchmarks/ode.py saturating --seeds 100 --known-laws
python benchmarks/ode.py intervals --seeds 200
python benchmarks/ode.py measured
python benchmarks/ode.py stiff
"""

import argparse
import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy.integrate import LSODA

from biosym import InputError
from biosym._expressions import evaluate, parse, to_text
from biosym._expressions.names import renamed
from biosym.benchmark._published import with_coefficients
from biosym.ode import discover_ode, fit_ode
from biosym.symbolic import solved

HERE = Path(__file__).parent
SHARED = HERE.parents[1] / "shared/data/dynamics"
FILES = {
    "odebench": SHARED / "odebench.json",
    "textbook": HERE / "ode_systems.json",
    "held-out": HERE / "ode_held_out.json",
}

Method = Callable[[list[np.ndarray], np.ndarray, int], list[str]]


@dataclass(frozen=True)
class Case:
    """`noise` is a share: of each value if `kind` is "times" or "lognormal", or of the signal's spread."""

    group: str
    title: str
    equations: list[str]
    constants: dict[str, float]
    starts: np.ndarray
    t: np.ndarray
    noise: float = 0.05
    kind: str = "times"
    missing: int = 0

    def paths(self, starts: np.ndarray) -> np.ndarray:
        return np.array([simulate(self.equations, self.constants, start, self.t) for start in starts])

    def readings(self, clean: np.ndarray, random: np.random.Generator) -> np.ndarray:
        errors = random.normal(0, self.noise, clean.shape)
        noisy = {
            "times": clean * (1 + errors),
            "lognormal": clean * np.exp(errors),
            "plus": clean + errors * clean.std(axis=(0, 1)),
        }
        readings = noisy[self.kind]
        readings.flat[random.choice(readings.size, self.missing, replace=False)] = np.nan
        return readings


def simulate(
    equations: list[str], constants: dict[str, float], start: np.ndarray, t: np.ndarray
) -> np.ndarray:
    """Apart from the product's own simulation, and the same for every method. NaN after a failure."""
    exprs, paths = [parse(text) for text in equations], np.full((len(t), len(start)), np.nan)

    def slopes(_: float, states: np.ndarray) -> list[np.ndarray]:
        return [evaluate(expr, constants | {f"x{i}": x for i, x in enumerate(states)}) for expr in exprs]

    solver = LSODA(slopes, t[0], start, t[-1], rtol=1e-9, atol=1e-11)
    for _ in range(20_000):
        if solver.status != "running" or solver.step() or not np.all(np.abs(solver.y) < 1e12):
            break
        if (passed := (solver.t_old <= t) & (t <= solver.t)).any():
            paths[passed] = solver.dense_output()(t[passed]).T
    return paths


def loosened(equations: list[str], values: dict[str, float]) -> tuple[list[str], dict[str, float]]:
    """The equations with a coefficient of its own for every term, and their constants."""
    texts, constants = [], {}
    for place, equation in enumerate(equations):
        text, own = with_coefficients(to_text(parse(equation).substitute(values)))
        texts.append(to_text(renamed(parse(text), {name: f"{name}_{place}" for name in own})))
        constants |= {f"{name}_{place}": value for name, value in own.items()}
    return texts, constants


def cases(suite: str, points: int, noise: float, kind: str) -> Iterator[Case]:
    if suite == "logistic":
        t, constants = np.linspace(0, 10, 100), {"r": 0.8, "K": 10.0}
        case = Case("", "logistic", ["r*x0*(1 - x0/K)"], constants, np.array([[0.5]]), t, kind="plus")
        yield from (replace(case, group=f"{share:.0%} noise", noise=share) for share in (0.07, 0.17, 0.3))
    elif suite == "saturating":
        t, starts = np.array([0, 1, 2, 4, 6, 9, 12, 16, 20, 25, 30, 40.0]), np.array([[5.0], [15], [30]])
        yield Case(suite, suite, ["-V*x0/(K + x0)"], {"V": 1.0, "K": 8.0}, starts, t, 0.1, "lognormal", 4)
    elif suite == "published":
        for row in json.loads((SHARED.parent / "published_models/systems.json").read_text()):
            equations, constants = loosened(row["equations"], {})
            t = np.linspace(0, row["t_end"], 100)
            yield Case(suite, row["name"][16:], equations, constants, np.array(row["starts"]), t, 0.02)
    else:
        for row in json.loads(FILES[suite].read_text()):
            yield Case(
                suite,
                f"{row['id']} {row['description'][:36]}",
                [text.replace("x_", "x") for text in row["equations"]],
                {f"c_{i}": value for i, value in enumerate(row["constants"])},
                np.array(row["initial_conditions"], dtype=float),
                np.linspace(*row["time_span"], points),
                noise,
                kind,
            )


def in_form(case: Case, found: list[str], clean: np.ndarray) -> list[bool]:
    """Judged on states near the trajectories, but off them, where a conserved total cannot hide a wrong term.

    The noise of a right-hand side is what the readings' noise makes of it. Where its terms all but cancel, that is
    far more than the same share of its spread, which even the true equations miss once they are fitted.
    """
    random, points = np.random.default_rng(0), np.resize(clean, (600, clean.shape[-1]))
    points = points * random.uniform(0.96, 1.0, points.shape)
    noisy, verdicts = replace(case, missing=0).readings(points[None], random)[0], []
    for text, truth in zip(found, case.equations, strict=True):
        law = parse(truth)
        constants = {name: value for name, value in case.constants.items() if name in law.symbols()}
        exact, read = (
            evaluate(law, constants | {f"x{i}": x for i, x in enumerate(each.T)}) for each in (points, noisy)
        )
        options = {
            "noise": max(case.noise * np.std(exact), np.nanstd(read - exact)),
            "points": clean[..., 0].size,
            "offset": False,
            "time_limit": 2.0,
        }
        verdicts.append(bool(solved(text, law, points, parameters=constants, **options)))
    return verdicts


def r_squared(case: Case, found: list[str], start: np.ndarray, truth: np.ndarray) -> float:
    """Over all states together, so that each counts by its variance."""
    errors = simulate(found, {}, start, case.t) - truth
    return float(
        np.nan_to_num(1 - np.sum(errors**2) / np.sum((truth - truth.mean(axis=0)) ** 2), nan=-np.inf)
    )


def in_range(found: list[str]) -> list[bool]:
    """Whether -V*x0/(K + x0) has V in 0.8 to 1.2 and K in 6 to 10."""
    most, at_one = -evaluate(parse(found[0]), {"x0": np.array([1e12, 1.0])}) * np.ones(2)
    return [bool(0.8 <= most <= 1.2 and 6 <= most / at_one - 1 <= 10)]


def coverage(seeds: int) -> None:
    """How often the 95% intervals of the true equation hold the true constants."""
    for case in [list(cases("logistic", 0, 0, ""))[1], *cases("saturating", 0, 0, "")]:
        clean, hits, began = case.paths(case.starts), [], time.process_time()
        for seed in range(seeds):
            X = list(case.readings(clean, np.random.default_rng(seed)))
            found = fit_ode({"x0": case.equations[0]}, X, [case.t] * len(X)).parameters
            hits += [
                found[name].interval[0] <= x <= found[name].interval[1] for name, x in case.constants.items()
            ]
        seconds = (time.process_time() - began) / seeds
        print(
            f"{case.title}, {case.group}: {np.mean(hits):.1%} of {len(hits)} covered; {seconds:.3f} s a fit"
        )


def measured(seeds: int) -> None:
    """Three published tables, with default settings."""
    sir = {"S": "-b*S*I", "I": "b*S*I - g*I"}
    for seed in range(seeds):
        print(discover_ode(SHARED / "lynx_hare.csv", time="Year", seed=seed, workers=1), end="\n\n")
        gause = SHARED / "gause_competition.csv"
        print(discover_ode(gause, time="Day", run="Treatment", seed=seed, workers=1), end="\n\n")
        print(fit_ode(sir, SHARED / "influenza_1978.csv", time="day", states={"I": "in_bed"}, seed=seed))


def stiff(seeds: int) -> None:
    """How fast an exchange `fit_ode` can follow beside a slow loss, in a run of length 1."""
    t = np.linspace(0, 1, 40)
    equations = {"x0": "k*(x1 - x0)", "x1": "k*(x0 - x1) - loss*x1"}
    for k, seed in product((1e2, 1e4, 1e6), range(seeds)):
        X = simulate(list(equations.values()), {"k": k, "loss": 4.0}, np.ones(2), t)
        X += np.random.default_rng(seed).normal(0, 0.01, X.shape)
        try:
            found = f"loss {fit_ode(equations, X, t, fixed={'k': k}).parameters['loss']}, and the truth is 4"
        except InputError:
            found = "refused"
        print(f"rate {k:g}: {found}")


REPORTS = {"intervals": coverage, "measured": measured, "stiff": stiff}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=[*FILES, "published", "logistic", "saturating", *REPORTS])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", type=int, nargs="+", help="places in the suite, from 1")
    parser.add_argument("--points", type=int, default=150, help="in each run of a suite from a file")
    parser.add_argument("--noise", type=float, default=0.05, help="likewise; a share of each value")
    parser.add_argument("--additive", action="store_true", help="make it a share of each state's spread")
    parser.add_argument(
        "--loose", action="store_true", help="judge as the published systems: no term is tied"
    )
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--time-limit", type=float)
    parser.add_argument("--known-laws", action="store_true")
    parser.add_argument("--pysindy", action="store_true", help="also run PySINDy, from the pysindy extra")
    parser.add_argument("--quiet", action="store_true", help="print only the totals")
    options = parser.parse_args()
    if options.suite in REPORTS:
        REPORTS[options.suite](options.seeds)
        return

    decisive: list[bool] = []

    def ours(X: list[np.ndarray], t: np.ndarray, seed: int) -> list[str]:
        settings = {name: getattr(options, name) for name in ("effort", "time_limit", "known_laws")}
        system = discover_ode(X, [t] * len(X), seed=seed, workers=1, progress=False, **settings)
        decisive.append(system.verdict == "decisive")
        return [equation.expression for equation in system.values()][: X[0].shape[1]]

    methods: dict[str, Method] = {"biosym": ours}
    if options.pysindy:
        from ode_pysindy import weak_sindy

        methods["PySINDy"] = weak_sindy
    t = np.linspace(0, 1, 20)
    discover_ode(np.exp(-t), t, workers=1)  # compiles, off the clock
    results: dict[tuple[str, str], list[tuple[list[bool], bool, float]]] = {}
    for place, case in enumerate(
        cases(options.suite, options.points, options.noise, "plus" if options.additive else "times"), 1
    ):
        if options.only and place not in options.only:
            continue
        if options.loose:
            equations, constants = loosened(case.equations, case.constants)
            case = replace(case, equations=equations, constants=constants)
        clean = case.paths(case.starts)
        fresh = 0.35 * case.starts[0] + 0.65 * case.starts[1] if len(case.starts) > 1 else 3 * case.starts[0]
        truth = case.paths(fresh[None])[0]
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            readings = list(case.readings(clean, np.random.default_rng([seed, place])))
            for name, method in methods.items():
                began = time.process_time()
                found = method(readings, case.t, seed)
                seconds = time.process_time() - began
                forms, fit = [False] * len(found), -np.inf
                if not any("H" in text for text in found):  # no system here has a hidden state
                    forms, fit = in_form(case, found, clean), r_squared(case, found, fresh, truth)
                forms = in_range(found) if options.suite == "saturating" and all(forms) else forms
                results.setdefault((case.group, name), []).append((forms, fit > 0.9, seconds))
                if not options.quiet:
                    short = re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.3g}", "; ".join(found))
                    marks = "".join("-+"[each] for each in forms)
                    print(
                        f"{name:8}{case.title:40}{marks:5}{max(fit, -9):6.2f}{seconds:5.1f} s  {short}",
                        flush=True,
                    )
    for (group, name), rows in results.items():
        forms, fits, seconds = zip(*rows, strict=True)
        print(
            f"{group}, {name}: {sum(map(all, forms))} of {len(rows)} systems and {sum(map(sum, forms))} of "
            f"{sum(map(len, forms))} equations in form; {sum(fits)} with R2 > 0.9 from a new start; "
            f"CPU seconds: median {np.median(seconds):.2f}, most {max(seconds):.2f}"
        )
    right = [all(row[0]) for (_, name), rows in results.items() if name == "biosym" for row in rows]
    print(f"{sum(np.logical_and(right, decisive))} of {sum(decisive)} decisive verdicts are right")


if __name__ == "__main__":
    main()
