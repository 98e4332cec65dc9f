import json
import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import biosym
from biosym import InputError
from biosym._cli import app

pytestmark = pytest.mark.slow


def competitive(S, inhibitor):
    return 100 * S / (20 * (1 + inhibitor / 10) + S)


@pytest.fixture
def tied(plate):
    """Inhibitor at one substrate level only, where all kinds of inhibition look alike."""
    table = plate(competitive)
    return table[(table.I == 0) | (table.S == 5)]


def test_four_wells_settle_the_kind_of_inhibition(tied):
    front = biosym.discover(tied, "v", workers=1)
    assert front.verdict == "ambiguous"
    wells = front.suggest()
    assert len(wells) == 4 and (wells.S >= 40).all() and (wells.I > 0).all()
    assert "ompetitive inhibition from" in wells.separates[0]
    wells["v"] = competitive(wells.S, wells.I) + np.random.default_rng(1).normal(0, 2, 4)
    again = biosym.discover(pd.concat([tied, wells[["S", "I", "v"]]]), "v", workers=1)
    assert again.best.law == "competitive_inhibition"
    assert not {"noncompetitive_inhibition", "uncompetitive_inhibition"} & {each.law for each in again.rivals}


def test_a_decisive_law_gets_the_d_optimal_design(base):
    front = biosym.discover(base, "v", effort=0.2)
    assert front.verdict == "decisive"
    # For Michaelis-Menten that is half the points near Km, and half as high as can be.
    points = front.suggest(40, {"S": (None, 5000)})
    assert (points.S == 5000).sum() == pytest.approx(20, abs=4)
    assert points.S[points.S < 5000].between(20, 45).all() and not points.separates.any()
    for options in ({"n": 0}, {"n": 2.5}, {"ranges": {"Z": (0, 1)}}, {"ranges": {"S": (3, 1)}}):
        with pytest.raises(InputError):
            front.suggest(**options)


def run(table, folder, *options):
    table.to_csv(folder / "table.csv", index=False)
    result = CliRunner().invoke(
        app, ["discover", str(folder / "table.csv"), "--y", "v", "--effort", "0.2", *options]
    )
    assert result.exit_code == 0, result.exception
    return result.output


def test_the_command_suggests_points_only_when_ambiguous(tied, base, tmp_path):
    lines = run(tied, tmp_path).split("Measure next:\n")[1].splitlines()
    assert len(set(lines)) == len(lines) and all("separates" in line for line in lines)
    assert sum(int((re.findall(r"(\d) times", line) or [1])[0]) for line in lines) == 4
    assert "Measure next" not in run(base, tmp_path)
    found = json.loads(run(base, tmp_path, "--suggest", "2", "--suggest-range", "S=5:50", "--json"))
    assert [5 <= each["S"] <= 50 for each in found["suggestions"]] == [True, True]


def test_the_command_takes_what_is_known(base, tmp_path):
    options = "--constraint S=convex --constraint S=increasing --positive --domain S=0: --units v=1/h --json"
    found = json.loads(run(base, tmp_path, *options.split()))
    assert found["verdict"] == "poor_fit" and "is convex in S:" in found["verdict_text"]
    found = json.loads(
        run(base, tmp_path, "--template", "Vmax*S*f(S)", "--units", "S=mM", "--units", "v=mM/h", "--json")
    )
    assert found["best"]["parameters"]["Vmax"]["unit"] in ("1/h", "mM/h")


def test_the_report_shows_the_next_points_and_what_was_known(tied, tmp_path):
    run(tied, tmp_path, "--constraint", "S=increasing", "--report", str(tmp_path / "page.html"))
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Measure next" in page and "required to be: increasing in S." in page
