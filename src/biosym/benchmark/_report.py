"""Tables and a plot from a list of runs."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from biosym._errors import InputError
from biosym.benchmark._runner import Run, is_ours
from biosym.benchmark._sampled import SIZE_IN_NAME

if TYPE_CHECKING:
    import pandas as pd

_VERDICTS = ["exact", "form", "spare", "precise", "srbench", "among_rivals"]
_NUMBERS = ["time_limit", "train_rmse", "test_rmse", "test_r2", "size", "seconds", "cpu_seconds"]
_FAIR_SHARE_OF_A_CORE = 0.8
_ENTRY = ["suite", "method", "time_limit"]
_CASE = ["problem", "seed", "data"]


def summary(runs: Iterable[Run]) -> "pd.DataFrame":
    """A row per suite, method and time limit: the share of runs solved, and medians of the rest.

    A failed run, or a formula that is undefined on a test row, counts as unsolved with an infinite error.
    """
    table = _table(runs)
    with np.errstate(all="ignore"):
        table["ratio"] = (table["test_rmse"] / table["train_rmse"]).where(
            table["train_rmse"] < np.inf, np.inf
        )
    medians = ["test_rmse", "train_rmse", "ratio", "test_r2", "size", "seconds", "cpu_seconds"]
    columns = {
        "runs": ("problem", "size"),
        "failed": ("error", "count"),
        **{name: (name, "mean") for name in _VERDICTS if table[name].notna().any()},
        **{name: (name, "median") for name in medians},
    }
    return table.groupby(_ENTRY, dropna=False).agg(**columns).reset_index()


def compare(runs: Iterable[Run], method: str = "biosym") -> "pd.DataFrame":
    """`method` at each time limit against each other method at its longest, on the cases that both ran.

    `wins` and `losses` count lower and higher test errors, and `wilcoxon_p` tests those paired errors.
    `fisher_p` tests the counts of solved runs. Both are two-sided, with no correction for their number.
    """
    import pandas as pd
    from scipy import stats

    table = _table(runs)
    rows = []
    for (suite, _, limit), first in table[table["method"] == method].groupby(_ENTRY, dropna=False):
        for other, second in table[(table["suite"] == suite) & (table["method"] != method)].groupby("method"):
            limits = second["time_limit"].fillna(0)
            pairs = first.merge(second[limits == limits.max()], on=_CASE, suffixes=("", "_other"))
            if pairs.empty:
                continue
            # Ranks need a finite difference, and two failures are a tie.
            gaps = (pairs["test_rmse"].clip(upper=1e9) - pairs["test_rmse_other"].clip(upper=1e9)).round(9)
            row: dict[str, Any] = {"suite": suite, "method": method, "time_limit": limit}
            row |= {"against": other, "its_limit": limits.max() or np.nan, "pairs": len(pairs)}
            row |= {"wins": int((gaps < 0).sum()), "losses": int((gaps > 0).sum())}
            row["wilcoxon_p"] = stats.wilcoxon(gaps).pvalue if gaps.any() else 1.0
            if verdict := _headline(pairs):
                solved = [int(pairs[column].sum()) for column in (verdict, f"{verdict}_other")]
                row |= {"solved": solved[0], "it_solved": solved[1]}
                row["fisher_p"] = stats.fisher_exact([[n, len(pairs) - n] for n in solved]).pvalue
            rows.append(row)
    return pd.DataFrame(rows)


def report(runs: Iterable[Run], *, by_problem: bool = False) -> str:
    """The summary, the paired tests and the versions of each suite, as text."""
    suites: dict[str, list[Run]] = {}
    for each in runs:
        suites.setdefault(each["suite"], []).append(each)
    if not suites:
        raise InputError("There are no runs to report.")
    parts = []
    for suite, its_runs in suites.items():
        methods = sorted({each["method"] for each in its_runs}, key=lambda name: (not is_ours(name), name))
        parts += [f"== {suite}", _text(summary(its_runs))]
        if not (tests := compare(its_runs, methods[0])).empty:
            parts.append(_text(tests))
        if all(SIZE_IN_NAME.match(each["problem"]) for each in its_runs):
            sizes = [each | {"problem": SIZE_IN_NAME.sub(r"\1 nodes", each["problem"])} for each in its_runs]
            parts.append(_by_problem(_table(sizes)))
        if by_problem:
            parts.append(_by_problem(_table(its_runs)))
        errors = {each["method"]: each["error"] for each in its_runs if each["error"]}
        notes = [f"Last failure of {method}: {error}" for method, error in errors.items()]
        notes += _starved(_table(its_runs))
        versions = sorted({each["version"] for each in its_runs} - {""})
        parts.append("\n".join([*notes, *([f"Versions: {', '.join(versions)}"] if versions else [])]))
    return "\n\n".join(filter(None, parts))


def describe(run: Run) -> str:
    """One run on one line: its verdict, its time and its formula."""
    heading = f"{run['problem']:<30} seed {run['seed']:<2} {run['method']}"
    if run["error"]:
        return f"{heading}  failed: {run['error']}"
    if "form" in run:
        verdict = next((name for name in ("exact", "form", "spare") if run[name]), "missed")
        verdict += {True: ", SRBench yes", False: ", SRBench no", None: ""}[run.get("srbench")]
    else:
        verdict = "undefined" if run["test_r2"] is None else f"test R2 {run['test_r2']:.3f}"
    return f"{heading}  {verdict:<6} {run['seconds']:5.2f} s  y = {run['expression']}"


def plot_recovery(runs: Iterable[Run], path: str | Path) -> None:
    """Draw the share of laws recovered against the time limit, with a panel per suite."""
    from matplotlib.figure import Figure

    table = summary(runs).dropna(subset="time_limit")
    suites = [
        (suite, rows, verdict) for suite, rows in table.groupby("suite") if (verdict := _headline(rows))
    ]
    if not suites:
        raise InputError("There is nothing to plot. It takes runs with a time limit, on known laws.")
    colours = {method: f"C{i}" for i, method in enumerate(table["method"].unique())}
    figure = Figure(figsize=(5.5 * len(suites), 4), layout="constrained")
    for axes, (suite, rows, verdict) in zip(
        figure.subplots(1, len(suites), squeeze=False)[0], suites, strict=True
    ):
        for method, line in rows.groupby("method"):
            style = {"color": colours[method], "label": method, "clip_on": False}
            axes.plot(line["time_limit"], 100 * line[verdict], "o-", **style)
        label = "Recovered in form (%)" if verdict == "form" else "Solved by SRBench's test (%)"
        axes.set(title=suite, xscale="log", xlabel="Time limit on one core (s)", ylabel=label, ylim=(0, 100))
        limits = sorted(rows["time_limit"].unique())
        axes.set_xticks(limits, [f"{limit:g}" for limit in limits])
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    try:
        figure.savefig(path, dpi=150)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write the plot to {path}: {error}") from None


def _table(runs: Iterable[Run]) -> "pd.DataFrame":
    import pandas as pd

    table = pd.DataFrame(list(runs))
    if table.empty:
        raise InputError("There are no runs to report.")
    floats = table.reindex(columns=_NUMBERS + _VERDICTS).astype(float)
    table = table.assign(**floats.fillna({"train_rmse": np.inf, "test_rmse": np.inf, "test_r2": -np.inf}))
    # A failed run lists no rivals, and must still count against a method that does.
    lists_rivals = table.groupby(["suite", "method"])["among_rivals"].transform("count") > 0
    table["among_rivals"] = table["among_rivals"].fillna(table["form"].where(lists_rivals))
    return table


def _headline(table: "pd.DataFrame") -> str | None:
    """The verdict by which a suite is usually quoted, if its laws are known."""
    return next((name for name in ("srbench", "form") if name in table and table[name].notna().any()), None)


def _starved(table: "pd.DataFrame") -> list[str]:
    """A warning for each method whose time limit was worth much less than a whole core."""
    limited = table[table["time_limit"].notna() & (table["seconds"] > 0.1)]
    totals = limited.groupby(["method", "time_limit"])[["cpu_seconds", "seconds"]].sum()
    return [
        f"{method} at {limit:g} s had only {share:.0%} of a core. Repeat it on an idle machine."
        for (method, limit), share in (totals["cpu_seconds"] / totals["seconds"]).items()
        if share < _FAIR_SHARE_OF_A_CORE
    ]


def _by_problem(table: "pd.DataFrame") -> str:
    verdict = _headline(table)
    label = table["method"] + table["time_limit"].map(lambda limit: f" {limit:g}s" if limit > 0 else "")
    groups = table.groupby(["problem", label.rename(verdict or "test_r2")], sort=False)
    if verdict:
        cells = groups[verdict].agg(lambda solved: f"{int(solved.sum())}/{len(solved)}")
    else:
        cells = groups["test_r2"].median().map("{:.3f}".format)
    return str(cells.unstack(sort=False).to_string(na_rep="-", index_names=False))


def _text(table: "pd.DataFrame") -> str:
    shares = {name: "{:.1%}".format for name in _VERDICTS if name in table}
    shown = table.drop(columns="suite")
    return str(shown.to_string(index=False, na_rep="-", formatters=shares, float_format="{:.3g}".format))
