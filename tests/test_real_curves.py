import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from biosym import InputError, benchmark
from biosym._model.catalogue.laws import CATALOGUE
from biosym.benchmark._real_curves import lists_real_curves, turns

LIST = Path(__file__).parents[1] / "benchmarks" / "real_curves.json"


def test_the_list_names_known_laws_and_each_table_once():
    entries = json.loads(LIST.read_text())
    assert {law for entry in entries for law in entry["accepted"]} <= set(CATALOGUE)
    assert len({entry.get("item") or entry["file"] for entry in entries}) == len(entries)
    assert lists_real_curves(LIST) and not lists_real_curves(LIST.with_name("laws.json"))


@pytest.mark.parametrize(
    ("curve", "count"),
    [
        ([1, 1, 1], 0),
        ([0, 5, 4.6, 10], 0),
        ([0, 5, 4.4, 10], 2),
        ([0.4, 0, 10, 3], 1),
        ([9, 0, np.nan, 10, 0, 10], 3),
    ],
)
def test_turns_ignore_small_reversals(curve, count):
    assert turns(np.array(curve, float)) == count


@pytest.mark.slow
def test_runs_are_judged_and_held_out_tables_reported_apart(tmp_path):
    x, rng = np.tile(np.linspace(1, 20, 20), 3), np.random.default_rng(0)
    noise = rng.normal(0, 0.03, 60)
    columns = {"decay": 9 * np.exp(-x / 5) + noise, "wave": np.sin(x) + noise, "flat": noise}
    pd.DataFrame({"t": x, "day": np.repeat(list("abc"), 20)} | columns).to_csv(
        tmp_path / "a.csv", index=False
    )
    entry = {"file": "a.csv", "x": "t", "accepted": ["exponential_decay"]}
    entries = [
        entry | {"y": "decay", "subject": "day"},
        entry | {"y": "wave", "where": "day != 'c'"},
        entry | {"y": "flat"},
        entry | {"y": "wave", "periodic": True, "held_out": True},
    ]
    (path := tmp_path / "list.json").write_text(json.dumps(entries))
    runs = list(benchmark.real_curves(path, tables=tmp_path))
    assert [run["subject"] for run in runs[:2]] == ["day", None]
    assert [run["fault"] for run in runs] == ["", "", "a sine or cosine", "no effect", ""]
    summary = benchmark.real_curves_summary(runs)
    assert summary[["runs", "sound", "accepted"]].to_numpy().tolist() == [[4, 0.5, 0.5], [1, 1, 0]]
    with pytest.warns(UserWarning, match="Left out 4"), pytest.raises(InputError, match="no runs"):
        benchmark.real_curves_report(list(benchmark.real_curves(path)))
