"""Times reports, loading and predicting, each in a fresh process: python benchmarks/results.py"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import biosym

ROWS = 1_000_000
REPEATS = 3
TIMED = """
import sys, time
{setup}
began = time.perf_counter(), time.process_time()
{work}
print(time.perf_counter() - began[0], time.process_time() - began[1], "numba" in sys.modules)
"""
SEARCH = "import biosym; front = biosym.discover('{}.csv', 'y', x='x', workers=1)"
PLATE = "import biosym; batch = biosym.discover_each('plate.csv', law='logistic', workers=1)"
COMMAND = "from biosym._cli import app; app({}, standalone_mode=False)"
NEW = f"import numpy as np; x = np.linspace(0, 1000, {ROWS})"
PANDAS = (
    "import pandas, law; t = pandas.read_csv('new.csv'); t['y'] = law.predict(t['x']); t.to_csv('out.csv')"
)

# What is timed, what comes before the clock starts, the work, and the file whose size matters.
CASES = [
    ("Report, 30 points", SEARCH.format("small"), "front.report('a.html')", "a.html"),
    ("Report, 100,000 points", SEARCH.format("large"), "front.report('a.html')", "a.html"),
    (
        "Import, load and report, 30 points",
        "",
        "import biosym; biosym.load('law.json').report('a.html')",
        "a.html",
    ),
    ("Report, 96 wells of 97 points", PLATE, "batch.report('a.html')", "a.html"),
    (
        "Import, load, predict 1,000,000",
        "",
        f"{NEW}; import biosym; biosym.load('law.json').best.predict(x)",
        "",
    ),
    ("  the Python export, NumPy only", "", f"{NEW}; import law; law.predict(x)", ""),
    (
        "biosym predict, 1,000,000 rows",
        "",
        COMMAND.format(["predict", "law.json", "new.csv", "--out", "out.csv"]),
        "",
    ),
    ("  pandas with the Python export", "", PANDAS, ""),
]


def write_inputs(folder):
    random = np.random.default_rng(0)
    for name, x in (
        ("small", np.repeat(np.geomspace(1, 1e3, 10), 3)),
        ("large", np.geomspace(1, 1e3, 100_000)),
    ):
        table = pd.DataFrame({"x": x, "y": 100 * x / (30 + x) + random.normal(0, 2, len(x))})
        table.to_csv(folder / f"{name}.csv", index=False)
    t = np.linspace(0, 24, 97)
    wells = {
        f"{row}{column}": 0.1
        + 1 / (1 + np.exp(0.6 * (random.uniform(6, 12) - t)))
        + random.normal(0, 0.01, 97)
        for row in "ABCDEFGH"
        for column in range(1, 13)
    }
    pd.DataFrame({"Time (h)": t} | wells).to_csv(folder / "plate.csv", index=False)
    pd.DataFrame({"x": random.uniform(1, 1000, ROWS).round(3)}).to_csv(folder / "new.csv", index=False)
    front = biosym.discover(folder / "small.csv", "y", x="x", workers=1)
    front.save(folder / "law.json")
    front.best.export("python", folder / "law.py")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder)
        print(f"{f'Best of {REPEATS}':<36}{'wall s':>8}{'CPU s':>8}{'kB':>7}  Numba loaded")
        for title, setup, work, file in CASES:
            command = [sys.executable, "-c", TIMED.format(setup=setup, work=work)]
            runs = [subprocess.check_output(command, cwd=folder, text=True).split() for _ in range(REPEATS)]
            wall, cpu = (min(float(run[place]) for run in runs) for place in (0, 1))
            size = f"{(folder / file).stat().st_size / 1000:.0f}" if file else ""
            print(f"{title:<36}{wall:>8.2f}{cpu:>8.2f}{size:>7}  {runs[0][2]}", flush=True)


if __name__ == "__main__":
    main()
