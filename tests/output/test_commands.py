import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import biosym
from biosym._cli import app
from biosym._results.export.tables import as_text


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.mark.slow
def test_save_report_resume_and_predict(made, tmp_path):
    saved, page, new = tmp_path / "law.json", tmp_path / "law.html", tmp_path / "new.csv"
    search = [
        "discover",
        made.ENZYME,
        "--y",
        "v",
        "--x",
        "S",
        "--effort",
        0.1,
        "--workers",
        1,
        "--save",
        saved,
    ]
    run(*search, "--no-data")
    assert biosym.load(saved)._summary.data.withheld == 30
    run(*search, "--resume", saved, "--report", page)
    assert "continued 1 earlier run" in page.read_text(encoding="utf-8")
    new.write_text('name;S\n"=1+1";2,5\nb;\nc;9000\n')
    result = run("predict", saved, new, "--bands")
    table, model = (
        pd.read_csv(io.StringIO(result.stdout)),
        biosym.load(saved).best,
    )
    np.testing.assert_allclose(table["predicted v"], model.predict([2.5, np.nan, 9000]))
    np.testing.assert_allclose(table["prediction low"], model.band([2.5, np.nan, 9000]).prediction.low)
    assert table["name"].tolist() == ["'=1+1", "b", "c"]
    assert "outside the tested range" in result.stderr and "No prediction on 1 " in result.stderr
    run("predict", saved, new, "--bands", "--out", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == result.stdout


def test_predict_tells_of_new_groups_and_gives_rates(made, tmp_path):
    (tmp_path / "new.csv").write_text("S,enzyme,hare,lynx\n30,K45A,10,5\n30,other,20,5\n")
    result = run("predict", made.FIXTURES / "model-1.json", tmp_path / "new.csv")
    assert "new group on 1 " in result.stderr
    result = run("predict", made.FIXTURES / "system-1.json", tmp_path / "new.csv")
    assert pd.read_csv(io.StringIO(result.stdout))["rate of hare"][0] == pytest.approx(4.1, rel=0.05)


def test_fit_ode_and_batch_write_reports(made, tmp_path):
    t = np.arange(12.0)
    pd.DataFrame({"t": t, "c": 9 * np.exp(-0.3 * t) + made.noise(12, 0.05)}).to_csv(
        tmp_path / "c.csv", index=False
    )
    made.grouped_table().to_csv(tmp_path / "g.csv", index=False)
    save = ["--save", tmp_path / "saved.json"]
    for command, title in (
        (["fit", made.ENZYME, "--y", "v", "--law", "michaelis_menten", *save], "<h1>Michaelis-Menten"),
        (["ode", tmp_path / "c.csv", "--time", "t", "--equation", "c=-k*c", *save], "c over t"),
        (
            ["batch", tmp_path / "g.csv", "--by", "enzyme", "--x", "S", "--y", "v", "--law", "hill"],
            "3 curves",
        ),
    ):
        run(*command, "--report", tmp_path / "page.html")
        assert title in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert biosym.load(tmp_path / "saved.json").parameters["k"].value == pytest.approx(0.3, rel=0.05)


def test_no_output_replaces_another_of_the_commands_files(made, tmp_path):
    data, saved = shutil.copy(made.ENZYME, tmp_path), shutil.copy(made.FIXTURES / "front-1.json", tmp_path)
    for words in (
        ["discover", data, "--y", "v", "--report", data],
        ["fit", data, "--y", "v", "--law", "hill", "--save", tmp_path / "." / "enzyme.csv"],
        ["discover", data, "--y", "v", "--save", tmp_path / "a", "--report", tmp_path / "a"],
        ["predict", saved, data, "--out", saved],
    ):
        with pytest.raises(biosym.InputError, match="would overwrite"):
            run(*words)
    assert (tmp_path / "enzyme.csv").read_text() == made.ENZYME.read_text()


def test_predict_applies_a_law_with_covariates(tmp_path):
    saved = Path(__file__).with_name("fixtures") / "covariates-2.json"
    model = biosym.load(saved)
    table = pd.DataFrame(dict.fromkeys(model.inputs.values(), [1.0, 2.0]))
    table.to_csv(tmp_path / "new.csv", index=False)
    printed = pd.read_csv(io.StringIO(run("predict", saved, tmp_path / "new.csv").stdout))
    assert len(model.inputs) > 1
    np.testing.assert_allclose(printed.iloc[:, -1], model.predict(table))


def test_numbers_are_written_exactly():
    values = [10.0, 0.1 + 0.2, 1e-7, 1e22, -100.05, np.nan, np.inf, -np.inf]
    lines = as_text(pd.DataFrame({"x": values})).splitlines()
    assert lines[:3] == ["x", "10", "0.30000000000000004"] and lines[6:] == ["", "inf", "-inf"]
    assert list(map(float, lines[1:6])) == values[:5]


def test_stacked_replicates_need_no_x(tmp_path):
    rows = [f"{S},{9 * S / (2 + S):.3f},{9.1 * S / (2 + S):.3f}" for S in (0.5, 1, 2, 4, 8, 16)]
    (tmp_path / "wide.csv").write_text("\n".join(["S,rep1,rep2", *rows]))
    model = biosym.fit("michaelis_menten", tmp_path / "wide.csv", "value")
    assert model.inputs == {"S": "S"} and model.parameters["Km"].value == pytest.approx(2, rel=0.01)


def test_a_misspelled_name_with_a_hyphen_is_no_formula(made):
    with pytest.raises(biosym.InputError, match="Did you mean 'michaelis_menten'"):
        biosym.fit("Michaelis-Menton", made.ENZYME, "v", x="S")


@pytest.mark.slow
def test_predict_names_the_hidden_state_that_it_needs(tmp_path):
    t = np.arange(8.0)
    pd.DataFrame({"t": t, "B": np.exp(-0.2 * t) - np.exp(-t) + 0.01 * np.cos(9 * t)}).to_csv(
        path := tmp_path / "b.csv"
    )
    system = biosym.ode.fit_ode({"A": "-a*A", "B": "a*A - b*B"}, path, time="t", states="B", effort=0.1)
    system.save(tmp_path / "system.json")
    with pytest.raises(biosym.InputError, match="no column 'A'"):
        run("predict", tmp_path / "system.json", path)


def test_predict_says_that_it_gives_a_share(tmp_path):
    saved = Path(__file__).with_name("fixtures") / "trials-2.json"
    [column] = biosym.load(saved).inputs.values()
    (tmp_path / "new.csv").write_text(f"{column}\n1\n2\n")
    assert run("predict", saved, tmp_path / "new.csv").stdout.splitlines()[0].endswith(" (share)")
