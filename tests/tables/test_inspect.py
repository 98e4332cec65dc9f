import json
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from biosym._cli.inspect import inspect

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "files"


def run(*arguments, **options):
    app = typer.Typer()
    app.command()(inspect)
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False, **options).output


def test_inspect_shows_columns_and_notes():
    output = run("-", input=(EXAMPLES / "enzyme_replicates.csv").read_bytes())
    for expected in ["separated by semicolons", "Rows: 24", "µmol/min", "censored: <5", "Skipped line 1"]:
        assert expected in output


def test_inspect_a_plate_with_its_map():
    arguments = ["--layout", EXAMPLES / "growth_map.csv", "--where", "content=control", "--where", "time=30"]
    rows = json.loads(run(EXAMPLES / "growth_plate.csv", *arguments, "--json"))["first_rows"]
    assert [row["well"] for row in rows] == ["A2", "B2"]
    assert sum(row["percent_of_control"] for row in rows) == pytest.approx(200)


def test_inspect_a_workbook():
    report = json.loads(run(EXAMPLES / "viability_plate.xlsx", "--layout", "map", "--json"))
    columns = {column["name"]: column for column in report["columns"]}
    assert (report["rows"], columns["dose (µM)"]["holds"]) == (96, "0.003 to 100")


def test_inspect_reports_an_unusable_column():
    assert "line 3: '[oops]' is not a number" in run("-", input="x,y\n1,2\n2,[oops]\n3,4\n")
