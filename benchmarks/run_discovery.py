"""Recover the synthetic laws, and print each formula with its verdict.

python benchmarks/run_discovery.py               every law once: 150 points, 2% noise
python benchmarks/run_discovery.py --founding    the founding seven: 60 points, 5% noise, 40 seeds
"""

import argparse
import sys
from pathlib import Path

from biosym import InputError, benchmark


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--founding", action="store_true", help="the first seven laws, with their settings")
    parser.add_argument("--laws", default=Path(__file__).with_name("laws.json"), help="a file of laws")
    parser.add_argument("--method", default="biosym", choices=benchmark.METHODS)
    parser.add_argument("--points", type=int, default=150)
    parser.add_argument("--noise", type=float, default=0.02)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--time-limit", type=float, help="seconds, in place of the default budget")
    parser.add_argument("--out", help="save runs here, and resume from it")
    if parser.parse_args().founding:
        parser.set_defaults(points=60, noise=0.05, seeds=40)
    options = parser.parse_args()

    problems = benchmark.suite(
        options.laws,
        points=options.points,
        noise=options.noise,
        seeds=range(options.seeds),
        first=7 if options.founding else None,
    )
    runs = benchmark.run(
        problems,
        [options.method],
        time_limit=options.time_limit,
        out=options.out,
        on_run=lambda problem, run: print(f"{benchmark.describe(run)}    (law: {problem.truth})", flush=True),
    )
    print("\n" + benchmark.report(runs, by_problem=True))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"Error: {error}")
