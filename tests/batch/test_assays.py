from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import biosym
from biosym import InputError, discover_each
from biosym._cli import app

pytestmark = pytest.mark.slow

EXAMPLES, ASSAYS = Path(__file__).parents[2] / "examples", Path(__file__).parents[3] / "shared/data/assays"
SCREEN = {"by": "compound", "y": "viability", "x": "dose", "law": "hill", "workers": 1}
real = pytest.mark.skipif(not ASSAYS.exists(), reason="needs the shared assays")


@pytest.fixture(scope="module")
def screened():
    return discover_each(EXAMPLES / "screen.csv", **SCREEN, derive="top - bottom", dose_at={"percent": 10})


def courses(t, noise, **curves):
    random = np.random.default_rng(0)
    parts = ({"well": well, "time": t, "value": random.normal(y, noise)} for well, y in curves.items())
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


def test_a_screen_finds_its_hits(screened):
    assert screened.q[:6].max() < 1e-4 < screened.q[6:].min() and screened.p[6:].median() > 0.3
    ranked = screened.sort_values("p", ascending=False)
    assert list(ranked.q) == pytest.approx(list((ranked.p * 24 / np.arange(24, 0, -1)).cummin()))
    assert list(screened.effect[[0, 4, 5]]) == pytest.approx([-92, -18.4, -34], abs=4)
    assert screened.auc[6:].mean() == pytest.approx(100, abs=1) and screened.auc[:5].is_monotonic_increasing
    assert screened.absolute_IC50[2] == pytest.approx(0.5 * 100 / 84, rel=0.15)


def test_a_potency_beyond_the_doses_is_a_bound(screened):
    weak, partial = screened.iloc[4], screened.iloc[5]
    assert weak.status == "unbounded" and np.isnan(weak.IC50) and weak.IC50_high == np.inf
    assert 1 < weak.IC50_low <= 10 and "Beyond the doses: IC50" in weak.notes
    assert partial.status == "ok" and np.isnan(partial.absolute_IC50) and partial.absolute_IC50_low == 10
    assert list(screened.curves())[4].predict([10.0]) == pytest.approx(82, abs=3)


def test_what_is_asked_is_what_a_single_fit_gives(screened):
    table = biosym.read_table(EXAMPLES / "screen.csv")
    model = biosym.fit("hill", table[table.compound == "C02"], "viability", x="dose", noise="constant")
    wanted = {"top - bottom": model.derive("top - bottom"), "dose_at_10_percent": model.dose_at(percent=10)}
    for name, each in wanted.items():
        cells = screened.loc[1, [name, f"{name}_low", f"{name}_high"]]
        assert list(cells) == pytest.approx([each.value, *each.interval], rel=1e-3)
    assert screened.absolute_IC50[1] == pytest.approx(model.solve(model.parameters["top"].value / 2))
    with pytest.raises(InputError, match="no parameter 'Km'"):
        discover_each(table, **SCREEN, derive="top/Km")


def test_a_plateau_stays_possible_unless_it_is_set_free():
    doses = np.geomspace(0.01, 40, 12)
    table = {"dose": doses, "y": 1 - 0.1 * doses**0.6 + np.random.default_rng(0).normal(0, 0.03, 12)}
    model = biosym.fit("hill", table, "y")
    assert 5 < model.derived["IC50"].interval[0] < model.derived["IC50"].interval[1] < 20
    assert model.derive("bottom").value == 0 and 0 < model.derive("bottom").interval[1] < 0.2
    assert biosym.fit("hill", table, "y", bounds={"bottom": (None, None)}).parameters["bottom"].value < -1


def test_the_file_and_the_page_get_q_at_the_end(screened, tmp_path):
    options = ["--by", "compound", "--x", "dose", "--y", "viability", "--law", "hill", "--workers", "1"]
    outputs = ["--out", str(tmp_path / "out.csv"), "--report", str(tmp_path / "page.html")]
    hits = (screened.q < 0.05).sum()
    for _ in range(2):
        result = CliRunner().invoke(app, ["batch", str(EXAMPLES / "screen.csv"), *options, *outputs])
        assert f"{hits}  have q < 0.05" in result.stdout
        assert list(pd.read_csv(tmp_path / "out.csv").q) == pytest.approx(list(screened.q))
        assert f"q &lt; 0.05 ({hits})" in (tmp_path / "page.html").read_text("utf-8")


def test_a_users_own_names_keep_their_columns():
    t = np.arange(12.0)
    table = courses(t, 0.01, a=np.exp(-t / 3), b=np.exp(-t / 4)).assign(auc="mine")
    batch = discover_each(table, law="p*exp(-q*time)", workers=1)
    assert list(batch.q) == pytest.approx([1 / 3, 1 / 4], rel=0.05) and (batch.q_ < 1e-6).all()
    assert set(batch.auc) == {"mine"} and list(batch.auc_) == pytest.approx([2.95, 3.76], rel=0.03)


def test_slopes_need_no_law():
    t = np.arange(0, 20.1, 0.25)
    grown = 1 / (1 + 199 * np.exp(-0.7 * np.maximum(t - 3, 0)))
    table = courses(t, 0.0005, grown=grown, product=2 * (1 - np.exp(-t / 8)), blank=0 * t)
    row = discover_each(table, law="line", workers=1).set_index("well").T
    assert list(row.grown[["max_slope", "max_slope_at", "auc"]]) == pytest.approx(
        [0.175, 10.56, 9.45], rel=0.02
    )
    assert list(row.grown[["specific_rate", "specific_rate_lag"]]) == pytest.approx([0.7, 3], rel=0.07)
    assert row["product"].initial_slope == pytest.approx(0.25, rel=0.02) and row.grown.status == "poor_fit"
    assert np.isnan(row.blank.specific_rate) and "No specific rate" in row.blank.notes
    logged = table[table.well == "grown"].assign(value=np.log10(grown)).rename(columns={"value": "log10 CFU"})
    batch = discover_each(logged, y="log10 CFU", law="line", workers=1)
    assert batch.specific_rate[0] == pytest.approx(0.7, rel=0.02)


def test_growth_rates_feed_a_second_fit(tmp_path):
    out = tmp_path / "rates.csv"
    discover_each(EXAMPLES / "antibiotic.csv", y="OD", law="logistic", workers=1, out=out)
    model = biosym.fit("hill", out, "specific_rate")
    assert list(model.inputs) == ["dose"] and any("specific_rate_stderr" in note for note in model.notes)
    assert [model.parameters[name].value for name in ("top", "IC50")] == pytest.approx([0.8, 1], rel=0.08)


def test_dim_curves_are_judged_on_their_own_noise():
    doses = np.repeat(np.geomspace(0.01, 100, 8), 2)
    curve = 5 + 95 / (1 + doses)
    table = courses(doses, 3, **{f"c{n}": curve * (25 if n < 2 else 1) for n in range(12)})
    for name in ("dose", "level"):
        batch = discover_each(table.rename(columns={"time": name}), x=name, law="hill", workers=1)
        assert "no_effect" not in set(batch.status) and batch.IC50.median() == pytest.approx(1, rel=0.1)


@real
def test_real_progress_curves_and_rhythms():
    traces = pd.read_csv(ASSAYS / "progress_curves.csv").melt("Time (s)")
    batch = discover_each(traces, "variable", x="Time (s)", law="exponential_decay", workers=1)
    assert batch.k[3] == pytest.approx(0.028, rel=0.05) and batch.status[0] == "no_effect"
    genes = discover_each(ASSAYS / "liver_clock_genes.csv", "geneName", law="cosinor", workers=1)
    assert genes.period.between(21, 25).all() and genes.acrophase.notna().all()


@real
def test_a_real_screen_agrees_with_its_published_potencies():
    published = pd.read_csv(ASSAYS / "ctrp_curvecurator.csv").query("regulation == 'down'")[::8]
    table = pd.read_csv(ASSAYS / "ctrp_screen.csv").merge(published)
    batch = discover_each(table, **SCREEN | {"by": "name"})
    assert (np.abs(np.log2(batch.IC50 / batch.EC50_uM)) < 1).mean() > 0.85 and (batch.q < 0.05).all()


def test_short_curves_lend_each_other_their_noise_but_not_to_a_noisy_one():
    doses = np.geomspace(0.01, 10, 6)
    flat = {f"flat{n}": 100 + 0 * doses for n in range(40)}
    weak, noisy = 100 - 14 * doses / (0.3 + doses), np.array([150, 90, 140, 70, 100, 40])
    table = courses(doses, 2, weak=weak, noisy=noisy, **flat).rename(columns={"time": "dose"})
    together, alone = (discover_each(each, x="dose", law="hill", workers=1) for each in (table, table[:12]))
    assert together.p[0] < alone.p[0] / 10
    assert together.p[1] == pytest.approx(alone.p[1]) and together.q[2:].min() > 0.05
