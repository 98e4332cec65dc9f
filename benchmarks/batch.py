"""Time `biosym batch` on a screen, beside a loop over lmfit, and on a real plate: python benchmarks/batch.py

Our times are those of the whole command, with its start, its workers and its files. lmfit's are of its loop alone,
on the first few curves. Needs lmfit.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack
from pathlib import Path

import lmfit
import numpy as np
import pandas as pd
from screens import curvecurator

PLATE = Path(__file__).parents[2] / "shared/data/lab_files/biotek_epoch2_growth.csv"
DOSES = np.geomspace(0.001, 30, 10)
OPTIONS = ["--by", "compound", "--y", "response", "--x", "dose", "--law", "hill"]


def hill(dose, bottom, top, log_ic50, n):
    return bottom + (top - bottom) / (1 + (dose / np.exp(log_ic50)) ** n)


def screen(count, seed):
    random = np.random.default_rng(seed)
    bottom, top, log_ic50, n = (
        random.uniform(low, high, (count, 1)) for low, high in ((0, 20), (90, 110), (-4, 0.7), (0.7, 2))
    )
    response = hill(DOSES, bottom, top, log_ic50, n) + random.normal(0, 3, (count, len(DOSES)))
    columns = np.broadcast_arrays(np.arange(count)[:, None], DOSES, response.round(2), np.exp(log_ic50))
    return pd.DataFrame(
        dict(zip(("compound", "dose", "response", "truth"), map(np.ravel, columns), strict=True))
    )


def command(title, source, out, options):
    """Prints the wall time, the CPU time of all its processes, and the peak memory of the largest."""
    began = time.perf_counter()
    arguments = [sys.executable, "-m", "biosym", "batch", source, "--out", out, *options]
    process = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    said = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    wall, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    if status:
        sys.exit(said)
    print(f"{title}: {wall:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB\n{said}")
    return cpu


def with_lmfit(table, count, profiles):
    """CPU seconds for each curve, from starts read off the data, and how many gave no error or interval."""
    model, failures, began = lmfit.Model(hill), 0, time.process_time()
    for y in table["response"].to_numpy().reshape(-1, len(DOSES))[:count]:
        middle = np.log(DOSES[np.abs(y - (y.max() + y.min()) / 2).argmin()])
        result = model.fit(y, dose=DOSES, bottom=y.min(), top=y.max(), log_ic50=middle, n=1.0)
        try:
            failures += not (result.conf_interval(sigmas=[0.95]) if profiles else result.errorbars)
        except (lmfit.minimizer.MinimizerException, ValueError):
            failures += 1
    return (time.process_time() - began) / count, failures


def memory(count, seconds, dask):
    """Runs so many curves, for so long at most, and prints the memory of the command and of any Dask worker."""
    import psutil

    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        data, out, where, workers = Path(name, "screen.csv"), Path(name, "out.csv"), ["--workers", "1"], []
        screen(count, 0).drop(columns="truth").round(4).to_csv(data, index=False)
        if dask:
            from distributed import LocalCluster

            cluster = LocalCluster(
                n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            )
            where = ["--scheduler", stack.enter_context(cluster).scheduler_address]
            workers = [psutil.Process(each.pid) for each in cluster.workers.values()]
        process = subprocess.Popen(
            [sys.executable, "-m", "biosym", "batch", data, "--out", out, *OPTIONS, *where]
        )
        began, shown = time.perf_counter(), 0.0
        watched = [psutil.Process(process.pid), *workers]
        while (
            watched[0].status() != psutil.STATUS_ZOMBIE and (spent := time.perf_counter() - began) < seconds
        ):
            if out.exists() and spent > shown + min(seconds / 5, 60):
                with out.open("rb") as file:
                    shown, done = spent, sum(1 for _ in file) - 1
                print(
                    f"{done:,} of {count:,} curves: {[each.memory_info().rss >> 20 for each in watched]} MB"
                )
            time.sleep(1)
        os.kill(process.pid, signal.SIGINT)
        usage = os.wait4(process.pid, 0)[2]
        print(
            f"The command took {usage.ru_utime + usage.ru_stime:.0f} s of CPU and {usage.ru_maxrss >> 10} MB"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curves", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", default="2")
    parser.add_argument(
        "--curvecurator", metavar="COMMAND", help="also time this program on a tenth of the curves"
    )
    parser.add_argument(
        "--memory", type=float, metavar="SECONDS", help="only watch the memory, for this long at most"
    )
    parser.add_argument("--dask", action="store_true", help="with --memory, on a local cluster")
    given = parser.parse_args()
    if given.memory:
        memory(given.curves, given.memory, given.dask)
        return
    workers, table = ["--workers", given.workers], screen(given.curves, given.seed)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        data = Path(name) / "screen.csv"
        table[:20].to_csv(data, index=False)
        command("Warming the kernel cache", data, data.with_stem("warm"), [*OPTIONS, *workers])
        for count in (given.curves // 10, given.curves):
            table[: count * len(DOSES)].to_csv(data, index=False)
            out = data.with_stem(f"results-{count}")
            ours = command(f"{count:,} curves", data, out, [*OPTIONS, *workers]) / count
        rows = pd.read_csv(out)
        covered = ((rows["IC50_low"] <= rows["truth"]) & (rows["truth"] <= rows["IC50_high"])).mean()
        print(
            f"biosym: {1e3 * ours:.2f} ms of CPU a curve; its 95% intervals hold {covered:.1%} of true IC50s"
        )
        for title, count, profiles in (("profile intervals", 40, True), ("standard errors only", 400, False)):
            theirs, failures = with_lmfit(table, count, profiles)
            print(
                f"lmfit, {title}: {1e3 * theirs:.2f} ms ({theirs / ours:.1f}x); failed on {failures} of {count}"
            )
        if given.curvecurator:
            # It needs a control, and readings as shares of that.
            readings = table["response"].to_numpy().reshape(-1, len(DOSES))[: given.curves // 10].clip(0.1)
            readings = np.column_stack([np.full(len(readings), 100.0), readings])
            theirs = curvecurator(given.curvecurator, np.append(0, DOSES), readings)[1] / len(readings)
            print(f"CurveCurator, whole command, no intervals: {1e3 * theirs:.2f} ms ({theirs / ours:.1f}x)")
        if PLATE.exists():
            command("\n96 real wells, with search", PLATE, data.with_stem("plate"), workers)


if __name__ == "__main__":
    main()
