"""Equations sampled per CPU second, beside equation-tree (pip install equation-tree==0.0.33).

python benchmarks/sampling.py [SECONDS for each row]
"""

import contextlib
import io
import os
import resource
import subprocess
import sys
import time
import tracemalloc
import warnings
from collections import deque
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import islice
from typing import Any

from biosym.sampling import sample, stream

CASES: dict[str, dict[str, Any]] = {
    "default": {},
    "3 variables": {"max_num_variables": 3},
    "8 nodes": {"depth": 8},
    "reduced": {"reduced": True},
    "reduced, 3 variables": {"reduced": True, "max_num_variables": 3},
    "reduced, 8 nodes": {"reduced": True, "depth": 8},
    "unique, 3 variables": {"unique": True, "max_num_variables": 3},
    "biology": {"prior": "biology"},
    "100 nodes": {"depth": 100},
    "reduced, 100 nodes": {"depth": 100, "reduced": True, "max_num_variables": 3},
    "1000 nodes": {"depth": 1000},
}
PEER_CASES = ("default", "3 variables", "8 nodes")


def rate(draw: Callable[[int], object], seconds: float) -> float:
    """The rate of the first call, among ever larger ones, that takes half of `seconds`."""
    draw(1)
    n = 2
    while True:
        start = time.process_time()
        draw(n)
        taken = time.process_time() - start
        if taken > seconds / 2:
            return n / taken
        n = int(n * min(20, seconds / max(taken, 1e-6)))


def peer(n: int, **options: Any) -> None:
    import equation_tree

    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        equation_tree.sample(n, **options)


def command_rate(n: int) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with open(os.devnull, "w") as nowhere:
        subprocess.run([sys.executable, "-m", "biosym", "sample", "-n", str(n)], stdout=nowhere, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return n / (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def stream_peak(n: int) -> int:
    tracemalloc.start()
    deque(islice(stream(seed=0), n), maxlen=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
    ours = {name: rate(partial(sample, seed=0, **options), seconds) for name, options in CASES.items()}
    has_peer = find_spec("equation_tree") is not None
    heading = f"equation-tree {version('equation-tree')}" if has_peer else "(equation-tree is not installed)"
    print(f"{'Equations per CPU second':<26}{'biosym':>9}  {heading}")
    for name, options in CASES.items():
        compared = has_peer and name in PEER_CASES
        theirs = f"{rate(partial(peer, **options), 3 * seconds):,.0f}" if compared else ""
        print(f"{name:<26}{ours[name]:>9,.0f}  {theirs}")
    print(f"{'biosym sample -n 100000':<26}{command_rate(100_000):>9,.0f}")
    for n in (1000, 50_000):
        print(f"Peak memory of a stream of {n:,}: {stream_peak(n) / 1000:.0f} kB")


if __name__ == "__main__":
    main()
