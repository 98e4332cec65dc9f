"""CPU time to the best fit of PEtab problems, beside COPASI and pyPESTO.

python benchmarks/petab_peers.py --peers /path/to/python    # with copasi-basico[petab] and pypesto[amici,fides]

No tool gets the nominal values. Each is stopped from outside once it has the best fit, and the peers' time for
importing and compiling the model is not counted. COPASI has no likelihood, so its goal is its own sum of squares.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(__file__).resolve().parents[2] / "shared/data/dynamics/petab"
NEAR = 0.1  # nats


def until_reached(attempt, cap: float) -> float:
    began = time.process_time()
    while time.process_time() - began < cap:
        if attempt():
            return time.process_time() - began
    return np.inf


def pypesto_times(path: Path, goal: float, seeds: int, cap: float, scratch: str) -> list[float]:
    """Fides with AMICI's gradients, from starts that are uniform on the parameters' scales."""
    import pypesto.optimize
    import pypesto.petab

    problem = pypesto.petab.PetabImporter.from_yaml(path, output_folder=f"{scratch}/built").create_problem()
    optimizer = pypesto.optimize.FidesOptimizer(verbose=50, options={"maxtime": cap})

    def attempt() -> bool:
        found = pypesto.optimize.minimize(problem, optimizer, n_starts=1, progress_bar=False)
        return found.optimize_result.fval[0] < goal

    return [np.random.seed(seed) or until_reached(attempt, cap) for seed in range(seeds)]


def copasi_times(path: Path, goal: float, seeds: int, cap: float, scratch: str) -> list[float]:
    """Levenberg-Marquardt from random starts. The goal is 1% above where it ends from the nominal values."""
    import basico
    import basico.petab

    basico.petab.load_petab(str(path), scratch)

    def squares(anew: bool) -> float:
        settings = {"problem": {"Randomize Start Values": anew, "Calculate Statistics": False}}
        basico.run_parameter_estimation(method="Levenberg - Marquardt", settings=settings, write_report=False)
        return basico.get_current_model().getTask("Parameter Estimation").getProblem().getSolutionValue()

    least = squares(False)
    return [until_reached(lambda: squares(True) < 1.01 * least, cap) for _ in range(seeds)]


def own_fit(path: Path, **options) -> tuple[float, float]:
    """Minus the log likelihood, and the time, reading the files included."""
    from biosym.ode import fit_ode

    began = time.process_time()
    note = fit_ode(path, progress=False, **options).notes[-1]
    return float(note.split()[-1].rstrip(".")), time.process_time() - began


def without_nominal_values(path: Path, scratch: str) -> Path:
    folder = Path(scratch, "blank")
    folder.mkdir()
    for each in path.parent.iterdir():
        shutil.copyfile(each, folder / each.name)
    [file] = folder.glob("parameters*.tsv")
    table = pd.read_csv(file, sep="\t")
    table.loc[table["estimate"] == 1, "nominalValue"] = np.nan
    table.to_csv(file, sep="\t", index=False)
    return folder / path.name


def own_times(path: Path, goal: float, seed: int, cap: float) -> tuple[float, float, float]:
    """With the shortest time limit that reaches the goal; and the time and the result of the default call."""
    nats, whole = own_fit(path, seed=seed)
    for limit in np.geomspace(0.01, cap, 24) if nats < goal else ():
        found, seconds = own_fit(path, seed=seed, time_limit=limit)
        if found < goal:
            return min(seconds, whole), whole, nats
    return np.inf, whole, nats


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--peers", help="the Python that has them")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cap", type=float, default=30.0, help="seconds")
    parser.add_argument("--only", default="")
    parser.add_argument("--as-peer", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer:
        name, path, goal = options.as_peer
        with tempfile.TemporaryDirectory() as scratch:
            times = {"COPASI": copasi_times, "pyPESTO": pypesto_times}[name]
            print("\n" + json.dumps(times(Path(path), float(goal), options.seeds, options.cap, scratch)))
        return
    for path in sorted(options.data.glob(f"{options.only}*/*.yaml")):
        nominal, best = own_fit(path, estimate=[])[0], own_fit(path, effort=0.05)[0]
        print(
            f"{path.stem}: -log L is {nominal:.3f} at the nominal values, and {best:.3f} at best", flush=True
        )
        with tempfile.TemporaryDirectory() as scratch:
            blank = without_nominal_values(path, scratch)
            runs = [own_times(blank, best + NEAR, seed, options.cap) for seed in range(options.seeds)]
        rows = dict(zip(("biosym", "its whole call", "its -log L"), zip(*runs, strict=True), strict=True))
        for name in ("COPASI", "pyPESTO") if options.peers else ():
            given = ["--seeds", options.seeds, "--cap", options.cap, "--as-peer", name, path, best + NEAR]
            ran = subprocess.run([options.peers, __file__, *map(str, given)], capture_output=True, text=True)
            if ran.returncode:
                print(f"  {name} failed: {ran.stderr.strip().splitlines()[-1:]}", file=sys.stderr)
            else:
                rows[name] = json.loads(ran.stdout.splitlines()[-1])
        for name, each in rows.items():
            print(f"  {name:15}{statistics.median(each):9.3f}   {np.round(each, 3)}", flush=True)


if __name__ == "__main__":
    main()
