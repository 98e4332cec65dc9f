import numpy as np
import pandas as pd
import pytest

import biosym
from biosym import InputError

pytestmark = pytest.mark.slow


def discover(table, **options):
    return biosym.discover(table, "v", workers=1, effort=0.4, **options)


@pytest.mark.parametrize("known_laws", [True, False])
def test_every_model_honours_the_constraints_over_the_domain(base, known_laws):
    noisy = base.assign(v=base.v + np.random.default_rng(1).normal(0, 9, 30))
    kinds = ["increasing", "concave", "saturating", "zero_at_zero"]
    front = discover(
        noisy, constraints={"S": kinds}, positive=True, domain={"S": (0, 1e4)}, known_laws=known_laws
    )
    S = np.linspace(0, 1e4, 100_000)
    assert front.verdict != "poor_fit" and front.best.inputs
    for model in {*front, *front.rivals}:
        v = model.predict(S)
        assert v[0] == pytest.approx(0, abs=1e-7)
        assert np.diff(v).min() > -1e-9 and np.diff(v, 2).max() < 1e-9
        assert model.predict(1e9)[0] < 1e3


@pytest.mark.parametrize("known_laws", [True, False])
def test_a_contradicted_constraint_is_named_and_the_others_are_not(base, known_laws):
    front = discover(
        base, constraints={"S": ["decreasing", "saturating"]}, positive=True, known_laws=known_laws
    )
    assert front.verdict == "poor_fit"
    assert "v is decreasing in S:" in str(front.verdict)
    assert not front.best.outliers
    assert all(np.diff(model.predict(np.linspace(1, 1000, 99))).max() <= 1e-9 for model in front)


def test_a_blank_that_is_not_zero_contradicts_zero_at_zero(base):
    raised = pd.concat([base, pd.DataFrame({"S": 0.0, "v": [1.0, -2, 1]})]).assign(v=lambda t: t.v + 40)
    assert "zero at S = 0" in str(discover(raised, constraints={"S": "zero_at_zero"}).verdict)


def test_a_compared_formula_that_breaks_a_constraint_is_no_rival(base):
    front = discover(base, constraints={"S": "convex"}, compare="Vmax*S/(Km + S)")
    assert front.compared[0].law == "michaelis_menten" or "Vmax" in front.compared[0].formula
    assert all(each.law != "michaelis_menten" for each in front.rivals)
    assert any("not convex in S" in note for note in front.notes)


def test_the_domain_keeps_out_poles_beyond_the_data():
    S = np.linspace(0, 5, 30)
    table = pd.DataFrame({"S": S, "v": 1 / (7 - S) + np.random.default_rng(0).normal(0, 0.001, 30)})
    far = np.linspace(0, 10, 100_001)
    assert not np.nanmax(np.abs(discover(table).best.predict(far))) < 1e3
    assert all(np.isfinite(model.predict(far)).all() for model in discover(table, domain={"S": (0, 10)}))


def test_constraints_on_two_inputs_and_in_groups(plate):
    table = plate(lambda S, inhibitor: 100 * S / (20 * (1 + inhibitor / 10) + S))
    front = discover(table, constraints={"S": "increasing, concave", "I": "decreasing"}, positive=True)
    assert front.best.law == "competitive_inhibition"
    grouped = discover(table, x="S", group="I", constraints={"S": ["increasing", "zero_at_zero"]})
    assert grouped.best.law == "michaelis_menten" and grouped.verdict != "poor_fit"


def test_saving_keeps_the_verdict_and_the_constraints(base, tmp_path):
    front = discover(
        base, constraints={"S": "decreasing"}, domain={"S": (0, None)}, units={"S": "mM", "v": "1/h"}
    )
    front.save(tmp_path / "front.json")
    loaded = biosym.load(tmp_path / "front.json")
    assert str(loaded) == str(front) and loaded._findings.settings == front._findings.settings


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": {"S": "increasng"}}, "Did you mean 'increasing'"),
        ({"constraints": {"s1": "increasing"}}, "no input 's1'"),
        ({"constraints": "increasing"}, "must map column names"),
        ({"constraints": {"S": "positive"}}, "positive=True"),
        ({"constraints": {"S": ["convex", "concave"]}}, "both concave and convex"),
        ({"domain": {"S": (10, 0)}}, "low, high"),
        ({"domain": {"S": (0, np.inf)}}, "finite"),
        ({"domain": {"S": 5}}, "low, high"),
    ],
)
def test_bad_constraints(base, options, message):
    with pytest.raises(InputError, match=message):
        discover(base, **options)


def test_another_strategy_honours_constraints_too(base):
    front = discover(base, constraints={"S": "convex"}, strategy="genetic", known_laws=False)
    assert "convex in S" in str(front.verdict)
    assert all(np.diff(model.predict(np.linspace(1, 1000, 999)), 2).min() > -1e-9 for model in front)


def test_a_law_may_vanish_with_either_of_two_substrates():
    A, B = (each.ravel() for each in np.meshgrid(*[np.geomspace(0.3, 30, 6)] * 2))
    v = 50 * A * B / (2 * A + 3 * B + A * B) + np.random.default_rng(0).normal(0, 0.3, 36)
    front = discover(
        {"A": A, "B": B, "v": v}, constraints=dict.fromkeys("AB", ["zero_at_zero", "increasing"])
    )
    assert front.best.law == "ping_pong"


def test_zero_at_zero_is_not_reached_through_a_pole(base):
    falling = base.assign(v=5 * base.S**-0.7 * np.random.default_rng(2).lognormal(0, 0.1, 30))
    front = discover(falling, constraints={"S": "zero_at_zero"}, noise="proportional")
    assert all(model.predict(np.linspace(0, 1, 10_000)).min() >= 0 for model in front.rivals)
