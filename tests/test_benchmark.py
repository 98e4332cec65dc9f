import json
import os
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from biosym import InputError, benchmark
from biosym._cli.benchmark import benchmark as command
from biosym.benchmark import _runner
from biosym.benchmark._problem import predict
from biosym.benchmark._scoring import score

BENCHMARKS = Path(__file__).resolve().parents[1] / "benchmarks"
LAWS = BENCHMARKS / "laws.json"

TOYS = """
import os, time

def moody(X, y, seed, seconds):
    print("chatter", os.read(0, 100))
    if seed == 1:
        os._exit(7)
    if seed == 2:
        time.sleep(600)
    if seed == 3:
        raise ValueError("no luck")
    return {4: "x0 +", 5: "x9"}.get(seed, f"{os.getpid()} + x0")

def stillborn(X, y, seed, seconds):
    os._exit(3)
"""


@pytest.fixture
def toys(tmp_path, monkeypatch):
    (tmp_path / "toys.py").write_text(TOYS)
    monkeypatch.syspath_prepend(tmp_path)


def line_problem(seed=0):
    X = np.linspace(1, 5, 80)[:, None]
    y = 2.3 * X[:, 0] + 0.7
    return benchmark.Problem(
        "lines", "line", seed, X[::2], y[::2], X[1::2], y[1::2], "2.3*x0 + 0.7", {}, 0.01, X
    )


def made_up(method, solved, error, time_limit=2.0):
    """Twelve runs, of which the first `solved` recover the form."""
    return [
        {"suite": "s", "problem": f"p{i}", "seed": 0, "data": "", "method": method, "time_limit": time_limit}
        | {"version": "", "error": None, "form": i < solved, "train_rmse": 0.5, "test_rmse": error * (1 + i)}
        for i in range(12)
    ]


def test_laws_have_the_asked_points_noise_and_ranges():
    entries = json.loads(LAWS.read_text())
    for entry, problem in zip(entries, benchmark.laws(LAWS, points=1500, noise=0.1), strict=True):
        clean = predict(problem.truth, problem.X, problem.parameters)
        assert (len(problem.y), len(problem.y_test)) == (1500, 500)
        assert np.std(problem.y - clean) / np.std(clean) == pytest.approx(0.1, rel=0.08)
        for column, span in zip(problem.X.T, entry["inputs"], strict=True):
            middle = (
                np.sqrt(span["low"] * span["high"])
                if span["spacing"] == "log"
                else (span["low"] + span["high"]) / 2
            )
            assert np.mean(column < middle) == pytest.approx(0.5, abs=0.06)


def test_a_problem_does_not_depend_on_the_rest_of_its_suite():
    [alone] = benchmark.suite(LAWS, only=["hill"], seeds=[3])
    among = {(p.name, p.seed): p.fingerprint() for p in benchmark.suite(LAWS, first=7, seeds=[2, 3])}
    assert len(set(among.values())) == 14
    assert among["hill", 3] == alone.fingerprint()


def test_the_held_out_laws_are_other_laws():
    held, known = (json.loads(path.read_text()) for path in (BENCHMARKS / "held_out_laws.json", LAWS))
    assert len(held) >= 30
    assert not {law["formula"] for law in held} & {law["formula"] for law in known}
    assert {len(law["inputs"]) for law in held} == set(range(1, 9))


def test_a_published_law_gets_a_coefficient_for_each_term_and_keeps_its_values(tmp_path):
    law = {"name": "a", "formula": "3*x0**2.5/(1 + x0**2.5 + x1**2)", "inputs": [[0.1, 10, "log"]] * 2}
    (path := tmp_path / "rates.json").write_text(json.dumps([law]))
    (problem,) = benchmark.suite(path, noise=0)
    assert sorted(problem.parameters.values()) == [1, 1, 1, 2.5, 3]
    np.testing.assert_allclose(problem.y, predict(law["formula"], problem.X))


def test_srsd_has_both_signs_and_proportional_noise_and_is_scored_by_relative_error(tmp_path):
    law = {"name": "a", "formula": "x0/x1", "inputs": [[1e-3, 1e3, "log"]] * 2, "signs": ["+-", "+"]}
    (path := tmp_path / "srsd.json").write_text(json.dumps([law]))
    (noisy,), (clean,) = (benchmark.suite(path, points=500, noise=noise) for noise in (0.01, 0))
    assert (noisy.X < 0).mean(axis=0) == pytest.approx([0.5, 0], abs=0.08)
    assert np.std(noisy.y / predict("x0/x1", noisy.X)) == pytest.approx(0.01, rel=0.15)
    assert score(clean, "x0/x1")["precise"] and not score(clean, "x0/x1 + 1e-7")["precise"]


def test_feynman_noise_is_a_share_of_the_rms_on_fitted_rows(shared_data):
    table = shared_data / "feynman" / "feynman_equations.csv"
    problems = {p.name: p for p in benchmark.suite(table, points=900, noise=0.1)}
    assert len(problems) == 100
    torque = problems["I.18.12"]  # one of those whose count of variables is wrong in the table
    assert torque.truth == "x0*x1*sin(x2)"
    clean = predict(torque.truth, torque.X)
    assert np.std(torque.y - clean) == pytest.approx(0.1 * np.sqrt(np.mean(clean**2)), rel=0.1)
    np.testing.assert_allclose(torque.y_test, predict(torque.truth, torque.X_test))


@pytest.mark.slow
def test_strogatz_rows_lie_on_trajectories(shared_data):
    problems = {p.name: p for p in benchmark.suite(shared_data / "feynman" / "strogatz.csv")}
    assert len(problems) == 14
    rabbits = problems["strogatz_lv1"]
    states = np.vstack([rabbits.X, rabbits.X_test])
    assert states.shape == (400, 2)
    # The published extremes of this system, whose starts are fixed.
    np.testing.assert_allclose(states.max(axis=0), [8, 3])
    assert np.median(states.min(axis=1)) < 0.1  # one species soon excludes the other


def test_tables_report_what_they_leave_out(tmp_path):
    rows = [f"n{i};{i},5;{2 * i}" for i in range(20)]
    (tmp_path / "t.csv").write_text("\n".join(["name;a;y", *rows, "late;;3"]))
    (tmp_path / "published_scores.csv").write_text("a,b\n1,2\n")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        [problem] = benchmark.tables(tmp_path)
    assert (len(problem.y), len(problem.y_test)) == (15, 5)
    np.testing.assert_array_equal(problem.y, 2 * problem.X[:, 0] - 1)
    said = " ".join(str(each.message) for each in caught)
    assert all(part in said for part in ("'name'", "1 row", "published_scores.csv"))


@pytest.mark.slow
def test_scores_are_on_z_scored_targets():
    problem = line_problem()
    scores = score(problem, "2.3*x0 + 1.7")
    assert scores["test_rmse"] == pytest.approx(1 / np.std(problem.y))
    assert scores["test_r2"] == pytest.approx(1 - 1 / np.var(problem.y_test))
    assert (scores["size"], scores["form"], scores["srbench"]) == (5, False, True)
    assert score(problem, "4*(0.575*x0 + 0.175)")["size"] == 5
    spare = score(problem, "2.3*x0**1.001 + 0.7", rivals=["x0", "2.301*x0 + 0.7"])
    assert (spare["form"], spare["spare"], spare["among_rivals"]) == (False, True, True)
    assert score(problem, "log(x0 - 3)")["test_rmse"] is None


@pytest.mark.slow
def test_a_crash_a_hang_or_an_error_costs_only_its_run(toys):
    runs = benchmark.run(map(line_problem, [0, 1, 2, 3, 4, 5, 6, 7]), ["toys:moody"], patience=1.5)
    for run, message in zip(
        runs[1:6], ["status 7", "no answer", "no luck", "unreadable", "unreadable"], strict=True
    ):
        assert message in run["error"]
    assert runs[0]["expression"] != runs[6]["expression"] == runs[7]["expression"]  # which name the process
    row = benchmark.summary(runs).iloc[0]
    assert (row["runs"], row["failed"], row["test_rmse"]) == (8, 5, np.inf)
    if os.name == "posix":
        with pytest.raises(ProcessLookupError):
            os.kill(int(runs[7]["expression"].split()[0]), 0)


@pytest.mark.slow
def test_runs_resume_even_after_a_write_was_cut_short(toys, tmp_path):
    out = tmp_path / "runs.jsonl"
    [first] = benchmark.run([line_problem()], ["toys:moody"], out=out)
    out.write_text(out.read_text() + out.read_text()[:50])
    again, new = benchmark.run([line_problem(), line_problem(6)], ["toys:moody"], out=out)
    assert again == first
    assert new["expression"] != first["expression"]
    assert benchmark.load(out) == [first, new]


@pytest.mark.slow
def test_runs_of_older_code_and_failed_starts_are_not_resumed(toys, tmp_path):
    out = tmp_path / "runs.jsonl"
    [run] = benchmark.run([line_problem()], ["toys:stillborn"], out=out)
    assert "could not start" in run["error"]
    assert benchmark.run([line_problem()], [], out=out) == []
    for version, kept in ((_runner.our_version(), 1), ("biosym 0.0.1+00000000", 0)):
        out.write_text(json.dumps(run | {"method": "biosym", "version": version, "error": None}))
        assert len(benchmark.run([line_problem()], [], out=out)) == kept


def test_another_file_is_never_appended_to(tmp_path):
    out = tmp_path / "data.csv"
    out.write_text("x,y\n1,2\n")
    with pytest.raises(InputError, match="Line 1"):
        benchmark.run([line_problem()], ["linear"], out=out)
    assert out.read_text() == "x,y\n1,2\n"


@pytest.mark.slow
def test_baselines_run_on_an_executor():
    with ThreadPoolExecutor(2) as executor:
        runs = benchmark.run([line_problem()], ["linear", "cubic"], executor=executor)
    assert {run["method"]: run["exact"] for run in runs} == {"linear": True, "cubic": False}
    assert all(run["test_rmse"] < 1e-9 for run in runs)


@pytest.mark.parametrize(
    ("method", "module"), [("operon", "pyoperon"), ("gplearn", "gplearn"), ("sisso", "TorchSisso")]
)
def test_a_peer_answers_on_the_scale_of_the_data(method, module, monkeypatch):
    pytest.importorskip(module)
    # gplearn then gets 20 generations, however busy the machine is.
    clock = SimpleNamespace(monotonic=count(step=0.025).__next__, process_time=time.process_time)
    monkeypatch.setattr("biosym.benchmark._peers.time", clock)
    X = np.random.default_rng(0).uniform(1, 5, (60, 2)) * [1e-3, 1e3]
    y = 40 * X[:, 1] / X[:, 0]
    formula = benchmark.METHODS[method].fit(X, y, 0, 0.5)
    assert np.std(predict(formula, X) - y) < 0.05 * np.std(y)


@pytest.mark.slow
def test_a_peers_python_needs_none_of_our_other_dependencies():
    absent = "import sys; sys.modules.update(dict.fromkeys(['msgspec', 'numba', 'jinja2', 'typer']))"
    subprocess.run([sys.executable, "-c", f"{absent}; import biosym.benchmark._host"], check=True)


def test_paired_tests_have_the_textbook_values():
    runs = made_up("biosym", 12, 0.1) + made_up("peer", 0, 0.2, 10.0) + made_up("peer", 12, 0.01, 1.0)
    row = benchmark.compare(runs).iloc[0]
    assert (row["its_limit"], row["wins"], row["losses"], row["solved"], row["it_solved"]) == (
        10,
        12,
        0,
        12,
        0,
    )
    assert row["wilcoxon_p"] == pytest.approx(2 / 2**12)
    assert row["fisher_p"] == pytest.approx(2 / 2704156)  # 24 choose 12


def test_the_report_names_a_method_that_was_short_of_cpu():
    runs = [run | {"seconds": 2.0, "cpu_seconds": 1.9} for run in made_up("biosym", 9, 0.1)]
    runs += [run | {"seconds": 2.0, "cpu_seconds": 1.0} for run in made_up("peer", 3, 0.1)]
    text = benchmark.report(runs)
    assert "peer at 2 s had only 50% of a core" in text
    assert text.count("of a core") == 1


def test_the_summary_and_the_plot(tmp_path):
    runs = made_up("biosym", 9, 0.1) + made_up("biosym", 3, 0.1, None)
    table = benchmark.summary(runs)
    assert list(table["form"]) == [0.75, 0.25]
    assert table["ratio"][0] == pytest.approx(0.65 / 0.5)
    benchmark.plot_recovery(runs, tmp_path / "plot.svg")
    assert "Recovered in form" in (tmp_path / "plot.svg").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: benchmark.run([line_problem()], ["opron"]), "Did you mean 'operon'"),
        (lambda: benchmark.run([line_problem()], ["absent_module:fit"]), "absent_module"),
        (lambda: benchmark.run([line_problem()], ["linear"], pythons={"linear": "/absent"}), "Cannot start"),
        (lambda: benchmark.run([line_problem()], time_limit=0), "above 0"),
        (lambda: list(benchmark.suite("absent.json")), "Cannot read absent.json"),
        (lambda: list(benchmark.suite(LAWS, only=["hil"])), "Did you mean 'hill'"),
        (lambda: list(benchmark.suite(LAWS, points=1)), "at least 4"),
        (lambda: list(benchmark.suite("builtin", noise=0.1)), "its own noise"),
        (lambda: benchmark.report([]), "no runs"),
    ],
)
def test_bad_settings_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.slow
def test_the_command_saves_runs_and_reports_them_again(tmp_path):
    app = typer.Typer()
    app.command()(command)
    out = str(tmp_path / "runs.jsonl")
    options = ["--methods", "linear,cubic", "--seeds", "2", "--first", "3", "--out", out, "--json"]
    result = json.loads(CliRunner().invoke(app, [str(LAWS), *options]).stdout)
    assert [(row["method"], row["runs"], row["form"]) for row in result["summary"]] == [
        ("cubic", 6, 0),
        ("linear", 6, 0),
    ]
    text = CliRunner().invoke(app, [out, "--by-problem"]).stdout
    assert all(part in text for part in ("wilcoxon_p", "michaelis_menten", "0/2"))


@pytest.mark.slow
def test_the_discovery_script_prints_formulas_and_laws():
    script = [
        sys.executable,
        BENCHMARKS / "run_discovery.py",
        "--founding",
        "--seeds",
        "1",
        "--method",
        "linear",
    ]
    text = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    assert text.count("(law: ") == 7
    assert "60 points, noise 0.05" in text
