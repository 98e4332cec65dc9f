"""Compare biosym with baselines and peers, on datasets.BENCHMARKS or on a folder of real tables.

Operon joins if it is installed, and PySR if it is asked for.
"""

import argparse
import sys
from importlib.util import find_spec

from biosym import InputError, benchmark


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default="builtin", help="CSV files, each with the response last")
    parser.add_argument("--pysr", action="store_true", help="add PySR")
    parser.add_argument("--pysr-python", metavar="PATH", help="add PySR, run by this Python")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument(
        "--time-limit", type=float, help="seconds; by default our own budget, and 10 for peers"
    )
    parser.add_argument("--out", help="save runs here, and resume from it")
    options = parser.parse_args()

    methods = ["biosym", "biosym-biological", "linear", "cubic"]
    methods += ["operon"] if find_spec("pyoperon") else []
    methods += ["pysr"] if options.pysr or options.pysr_python else []
    runs = benchmark.run(
        benchmark.suite(options.folder, seeds=range(options.seeds)),
        methods,
        time_limit=options.time_limit,
        out=options.out,
        pythons={"pysr": options.pysr_python} if options.pysr_python else None,
        on_run=lambda problem, run: print(benchmark.describe(run)[:160], file=sys.stderr),
    )
    print(benchmark.report(runs, by_problem=True))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"Error: {error}")
