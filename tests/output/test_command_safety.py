"""Commands lose nothing of the user's, and fail in a sentence, on Windows too."""

import errno
import io
import os
import shutil
import subprocess
import sys
from concurrent.futures import CancelledError

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import biosym
from biosym import _cli as cli
from biosym._support.executors import explaining_losses, local_processes


def run(*words):
    return CliRunner().invoke(cli.app, list(map(str, words)), catch_exceptions=False)


def main(monkeypatch, *words):
    """The exit status of the installed command."""
    monkeypatch.setattr(sys, "argv", ["biosym", *map(str, words)])
    monkeypatch.setattr(cli.gc, "set_threshold", lambda _: None)
    with pytest.raises(SystemExit) as stop:
        cli.main()
    return stop.value.code


@pytest.fixture
def fit(made):
    return ["fit", made.ENZYME, "--y", "v", "--law", "michaelis_menten"]


@pytest.fixture
def predict(made, tmp_path):
    (tmp_path / "new.csv").write_text("S,Δ,lot,code\n30,é,007,1.10\n60,b,1E3,1.1\n", encoding="utf-8")
    return ["predict", made.FIXTURES / "model-1.json", tmp_path / "new.csv"]


@pytest.mark.parametrize(
    ("option", "name"), [("--save", "a.json"), ("--report", "a.html"), ("--out", "a.csv")]
)
def test_only_our_own_files_are_replaced_unasked(fit, predict, tmp_path, option, name):
    words, path = [*(predict if option == "--out" else fit), option, tmp_path / name], tmp_path / name
    path.write_text("S,v\n1,2\n")
    with pytest.raises(biosym.InputError, match="--overwrite"):
        run(*words)
    assert path.read_text() == "S,v\n1,2\n"
    assert run(*words, "--overwrite").exit_code == run(*words).exit_code == 0
    assert path.stat().st_size > 50


@pytest.mark.slow
def test_the_extension_decides_the_format(fit, predict, tmp_path):
    for words in ([*fit, "--save"], [*fit, "--report"], ["sample", "--out"], ["benchmark", "--out"]):
        with pytest.raises(biosym.InputError, match="extension"):
            run(*words, tmp_path / "raw.csv")
    with pytest.raises(biosym.InputError, match="not to"):
        run(*predict, "--out", tmp_path / "out.pdf")
    for name, read in (("o.xlsx", pd.read_excel), ("o.csv", pd.read_csv), ("o.tsv", pd.read_table)):
        run(*predict, "--out", tmp_path / name)
        table = read(tmp_path / name, dtype={"lot": str, "code": str})
        assert table.iloc[:, :4].values.tolist() == [[30, "é", "007", "1.10"], [60, "b", "1E3", "1.1"]]
        assert table["predicted v"].dtype == float
    with pytest.raises(biosym.InputError, match="--overwrite"):
        run(*predict, "--out", tmp_path / "o.xlsx")


def test_an_option_that_takes_one_value_is_not_given_twice(fit):
    result = run(*fit, "--formula", "hill")
    assert result.exit_code == 2 and "--formula takes one value, but is given 2 times" in result.stderr
    with pytest.raises(biosym.InputError, match="--fixed gives Km twice"):
        run(*fit, "--fixed", "Km=1", "--fixed", "Km=2")
    assert run(*fit, "--where", "S>1", "--where", "S<500", "--json", "--json").exit_code == 0


@pytest.mark.slow
@pytest.mark.parametrize("labels", [("1E10", "10E9"), ("1.1", "1.10")])
def test_curves_keep_their_labels(tmp_path, labels):
    rows = [f"{label},{x},{(n + 1) * x + x % 2 / 50}\n" for n, label in enumerate(labels) for x in range(8)]
    (tmp_path / "d.csv").write_text("line,x,y\n" + "".join(rows))
    common = [tmp_path / "d.csv", "--x", "x", "--y", "y", "--formula", "a*x"]
    printed = run("batch", *common, "--by", "line", "--workers", 1).stdout
    assert tuple(pd.read_csv(io.StringIO(printed), dtype=str)["line"]) == labels
    run("fit", *common, "--group", "line", "--save", tmp_path / "law.json")
    assert set(biosym.load(tmp_path / "law.json").groups) == set(labels)
    predicted = pd.read_csv(io.StringIO(run("predict", tmp_path / "law.json", tmp_path / "d.csv").stdout))
    np.testing.assert_allclose(predicted["predicted y"], predicted["y"], atol=0.05)


def test_a_formula_is_no_file_pattern_on_windows(made, monkeypatch, tmp_path, capsys):
    import typer.core

    shutil.copy(made.ENZYME, tmp_path / "aS")
    monkeypatch.chdir(tmp_path)
    windows = type("os", (), {"name": "nt", "environ": os.environ})
    monkeypatch.setattr(sys.modules[typer.core._main.__module__], "os", windows)
    assert main(monkeypatch, "fit", "aS", "--y", "v", "--formula", "a*S") == 0
    assert "a*S" in capsys.readouterr().out


def test_redirected_output_keeps_its_letters_on_windows(predict, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n"))
    assert main(monkeypatch, *predict) == 0
    assert stream.buffer.getvalue().startswith("S,Δ,lot,code,predicted v\r\n30,é,007,1.10,".encode())


@pytest.mark.parametrize(
    ("code", "message"), [(errno.EACCES, "Close it in other"), (errno.ENOSPC, "No space")]
)
def test_a_file_that_is_open_in_excel_or_a_full_disk(predict, monkeypatch, tmp_path, code, message):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(biosym.InputError, match=message):
        run(*predict, "--out", tmp_path / "out.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["new.csv"]


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that is always full")
def test_printing_to_a_full_disk():
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "biosym", "laws"], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (
        done.returncode
        and done.stderr == "Error: No space left on device. Mend that, and run the command again.\n"
    )


@pytest.mark.slow
def test_a_killed_worker_and_a_lost_scheduler():
    killed = pytest.raises(biosym.InputError, match="worker was killed.*To continue")
    with killed, explaining_losses(), local_processes(1) as pool:
        pool.submit(os._exit, 9).result()
    with pytest.raises(biosym.InputError, match="scheduler was lost.*To continue"), explaining_losses():
        raise CancelledError


def test_no_warning_of_numpy_reaches_the_user(fit, monkeypatch, recwarn):
    real = biosym.fit
    monkeypatch.setattr(biosym, "fit", lambda *given, **named: np.exp(1e9) and real(*given, **named))
    assert run(*fit).exit_code == 0
    assert not [each for each in recwarn if each.category is RuntimeWarning]
