"""Time read_table beside pandas.read_csv on simulated files: python benchmarks/tables.py

The long tables have 100 MB. For plates and other wide files, pandas is also timed up to the same tidy table.
"""

import tempfile
import time
import warnings
from functools import partial
from itertools import chain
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


def clocks(seconds):
    return [f"{each // 3600}:{each // 60 % 60:02}:{each % 60:02}" for each in seconds]


def with_hours(table):
    return table.assign(time=pd.to_timedelta(table["time"]).dt.total_seconds() / 3600)


def other_shapes():
    """Each case's text, the arguments with which pandas reads it, and the steps that then make it tidy."""
    rng = np.random.default_rng(0)
    wells = [f"{row}{column}" for row in "ABCDEFGHIJKLMNOP" for column in range(1, 25)]
    times = pd.Index(clocks(range(0, 600_000, 60)), name="time")
    plate = pd.DataFrame(rng.uniform(0, 2, (len(times), 384)).round(3), times, pd.Index(wells, name="well"))
    yield "384 wells across, 10,000 times", plate.to_csv(), {}, lambda table: with_hours(table).melt("time")
    yield (
        "384 wells down, 10,000 times",
        plate.T.to_csv(),
        {},
        lambda table: table.set_index("well").rename(columns=pd.Timedelta).melt(ignore_index=False),
    )
    grids = (
        f"Time {time}\n" + pd.DataFrame(row.reshape(16, 24), [*"ABCDEFGHIJKLMNOP"], range(1, 25)).to_csv()
        for time, row in zip(times[:1000], plate.to_numpy(), strict=False)
    )
    yield "1,000 grids of 384 wells", "\n".join(grids), {"names": range(25)}, None
    wide = pd.DataFrame(rng.normal(size=(500, 10_000)).round(4)).add_prefix("g").add_suffix("x")
    yield "10,000 columns", wide.to_csv(index=False), {}, None
    timed = pd.DataFrame({"time": clocks(range(1_000_000)), "y": rng.normal(size=1_000_000).round(4)})
    yield "a million distinct h:mm:ss", timed.to_csv(index=False), {}, with_hours


def long_tables():
    for name, table, dialect in cases():
        header, body = table.to_csv(index=False, **dialect).split("\n", 1)
        copies = (body.replace("cpd", f"c{copy:02}") for copy in range(round(SIZE / len(body))))
        yield name, header + "\n" + "".join(copies), dialect, None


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
        for name, text, dialect, tidy in chain(long_tables(), other_shapes()):
            path.write_text(text)
            parse = partial(pd.read_csv, path, **dialect)
            theirs, ours = best_time(parse), best_time(partial(read_table, path))
            line = f"{name:32} pandas {theirs:5.2f} s   read_table {ours:5.2f} s   {ours / theirs:5.2f}x"
            if tidy:
                whole = best_time(lambda tidy=tidy, parse=parse: tidy(parse()))
                line += f"   pandas, made tidy {whole:5.2f} s   {ours / whole:.2f}x"
            print(line, flush=True)


if __name__ == "__main__":
    main()
