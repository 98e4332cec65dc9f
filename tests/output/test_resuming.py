from dataclasses import replace

import numpy as np
import pytest

import biosym
from biosym._api import resuming

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def table(made):
    x = np.linspace(0.2, 6, 80)
    return {"x": x, "y": 3 * x / (1 + x) + np.exp(-0.5 * x) * np.sin(4 * x) + made.noise(80, 0.02)}


def interrupt_at(share):
    pressed = []

    def progress(done):
        if done >= share and not pressed:
            pressed.append(done)
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("seed", [0, 1])
def test_an_interrupted_search_is_saved_and_continued(table, tmp_path, seed):
    front = biosym.discover(table, "y", workers=1, seed=seed, effort=0.3, progress=interrupt_at(0.05))
    assert "interrupted" in front.notes[-1]
    first = front.best.description_length
    for effort, progress in ((0.01, None), (0.3, interrupt_at(0)), (1.0, None)):
        front.save(tmp_path / "front.json")
        later = biosym.discover(
            table, "y", workers=1, effort=effort, progress=progress, resume=tmp_path / "front.json"
        )
        assert later.best.description_length <= front.best.description_length + 1e-3
        front = later
    assert front.best.description_length < first - 10 and front._findings.settings.resumed == 3


def test_resuming_keeps_what_a_short_search_cannot_find(table):
    long = biosym.discover(table, "y", workers=1, effort=0.6)
    fresh, resumed = (
        biosym.discover(table, "y", workers=1, effort=0.005, resume=each) for each in (None, long)
    )
    assert resumed.best.rmse <= 1.001 * long.best.rmse < 0.5 * fresh.best.rmse
    narrower = biosym.discover(
        table, "y", workers=1, effort=0.02, resume=long, operators=["+", "-", "*", "/"]
    )
    assert not any("sin" in each.formula for each in narrower)


def test_only_a_front_on_the_same_inputs_can_be_resumed(made, table):
    with pytest.raises(biosym.InputError, match="has the inputs S, but these data have x"):
        biosym.discover(table, "y", resume=made.front())
    with pytest.raises(biosym.InputError, match="not a Model"):
        biosym.discover(table, "y", resume=made.front().best)


def test_states_that_the_kernels_cannot_trust_are_dropped(made):
    findings = made.front()._findings
    kept, _ = resuming.carried_on(findings, findings.best.data, findings.settings)
    assert [each.state for each in kept] == [each.state for each in findings.candidates]
    for state in (
        7,
        "x",
        [[[["x", [], 1.0, False, 99]]]],
        [[[["open", [[]]]]]],
        [[[["x", [], 1e9, False, 0]]]],
    ):
        bad = replace(findings, candidates=[replace(kept[0], state=state)])
        assert resuming.carried_on(bad, findings.best.data, findings.settings)[0][0].state is None


@pytest.mark.parametrize("knowledge", [{}, {"positive": True}])
def test_checkpoints_do_not_change_the_result(table, tmp_path, monkeypatch, knowledge):
    for name, seconds in (("FIRST_SECONDS", 0), ("LATER_SECONDS", 0), ("_WORK_TO_PAUSE", 1)):
        monkeypatch.setattr(resuming, name, seconds)
    taken, options = [], {"workers": 1, "effort": 0.2, **knowledge}
    front = biosym.discover(table, "y", checkpoint=taken.append, **options)
    assert repr(front) == repr(biosym.discover(table, "y", **options))
    taken[-1].save(tmp_path / "checkpoint.json", data=False)
    resumed = biosym.discover(table, "y", resume=tmp_path / "checkpoint.json", **options)
    assert "checkpoint" in taken[-1].notes[-1] and resumed.best.rmse <= 1.05 * taken[-1].best.rmse
