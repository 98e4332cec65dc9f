"""Time read_table beside pandas.read_csv on simulated 100 MB files: python benchmarks/tables.py"""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from biosym import read_table

SIZE = 100_000_000


def cases(rows=50_000):
    """Each case's table, and the arguments with which pandas writes and reads it."""
    rng = np.random.default_rng(0)
    dose, response = (
        np.tile(np.geomspace(0.01, 100, 10).round(4), rows // 10),
        rng.normal(50, 20, rows).round(4),
    )
    screen = pd.DataFrame(
        {"compound": [f"cpd{n // 10}" for n in range(rows)], "dose": dose, "response": response}
    )
    clock = [f"{n // 4 % 48}:{n % 4 * 15:02}:00" for n in range(rows)]
    yield "numbers", pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde")), {}
    yield "labels and numbers", screen, {}
    yield "semicolons and decimal commas", screen, {"sep": ";", "decimal": ","}
    yield (
        "2% censored",
        screen.assign(response=screen["response"].astype(object).mask(response < 9, "<9")),
        {},
    )
    yield "h:mm:ss", screen.assign(time=clock), {}


def best_time(read, repeats=3):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        read()
        seconds.append(time.process_time() - start)
    return min(seconds)


def main():
    warnings.simplefilter("ignore", pd.errors.DtypeWarning)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, table, dialect in cases():
            header, body = table.to_csv(index=False, **dialect).split("\n", 1)
            copies = (body.replace("cpd", f"c{copy:02}") for copy in range(round(SIZE / len(body))))
            path.write_text(header + "\n" + "".join(copies))
            theirs = best_time(lambda dialect=dialect: pd.read_csv(path, **dialect))
            ours = best_time(lambda: read_table(path))
            print(
                f"{name:32} pandas {theirs:5.2f} s   read_table {ours:5.2f} s   {ours / theirs:.2f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
