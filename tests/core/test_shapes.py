import numpy as np
import pytest

from biosym._expressions import evaluate, parse, to_text
from biosym._kernels.tokens import Programs
from biosym._model.objective import Objective
from biosym._model.poles import has_pole
from biosym._search.budget import Budget
from biosym._search.interface import Task
from biosym._search.shapes.costs import Costs
from biosym._search.shapes.encoding import Encoder, decode
from biosym._search.shapes.forms import to_expression
from biosym._search.shapes.growing import filled
from biosym._search.shapes.library import one_plus
from biosym._search.shapes.shape import DECADE, INPUT, Factor, Term
from biosym._search.shapes.strategy import Shapes
from biosym.operators import SETS


@pytest.fixture(scope="module", params=["plain", "biological"])
def searched(request):
    """Thousands of fitted shapes as a search really makes them, on two inputs with unlike scales."""
    rng = np.random.default_rng(0)
    X = rng.uniform([0.2, 300], [9, 320], (300, 2))
    y = np.sin(X[:, 0]) * np.exp(X[:, 1] / 20) / (1 + X[:, 0] ** 1.3) * rng.normal(1, 0.1, 300)
    objective, batches, operators = Objective(X, y), [], SETS[request.param]
    Shapes(batches.append).search(Task(objective, ["u", "v"], operators, Budget(1.5e9)))
    entries = [results.entry(i) for results in batches for i in results.best_of_each_level(5)]
    assert len(entries) > 500
    return objective, Encoder(Costs(operators, 2, True), X), operators, entries


def values_of(shape, objective, encoder):
    return objective.values(Programs.join([encoder.program(shape)]))[0]


def test_normal_form_and_written_form_keep_the_curve(searched):
    objective, encoder, operators, entries = searched
    changed = []
    for entry in entries:
        raw = decode(filled(entry.template, entry.filler) if entry.filler else entry.template, entry.program)
        before = values_of(raw, objective, encoder)
        assert np.sum((objective.y - before) ** 2) == pytest.approx(entry.loss, rel=1e-4)
        expr, values = to_expression(entry.shape, ["u", "v"], encoder.origins, operators)
        after = evaluate(expr, {"u": objective.X[:, 0], "v": objective.X[:, 1], **values})
        if not np.allclose(after, before, rtol=0, atol=1e-5 * np.ptp(objective.y)):
            changed.append(to_text(expr))
    # A few wild shapes hold numbers that overflow when rewritten. Their formulas are refitted, or dropped.
    assert len(changed) < 0.02 * len(entries), changed[:10]


@pytest.mark.parametrize(
    ("formula", "pole"),
    [
        ("1/(x - 3.3)", True),
        ("x + 1e-3/(x - 3.3)", True),
        ("x + 1e-6*(x - 3.3)^-2", True),
        ("1/((x - 3.5)^2 + 1e-3)", True),
        ("tan(x)", True),
        ("sqrt((x - 3.5)^2 - 0.1)", True),
        ("(29 + x + 1e-12 - sqrt((29 + x + 1e-12)^2 - 4e-12*x))/1e-12", True),
        ("1/(x + 0.1)", False),
        ("(x - 3.3)/(exp(x - 3.3) - 1)", False),
        ("exp(-1/x)", False),
    ],
)
def test_poles_between_the_points_are_found(formula, pole):
    assert has_pole(parse(formula), {}, ["x"], np.arange(10.0)[:, None]) == pole


def test_a_power_of_ten_is_allowed_only_inside_a_bracket():
    encoder = Encoder(Costs(SETS["plain"], 1), np.arange(9.0)[:, None])
    ten = Factor("exp", (Term((Factor(INPUT, column=0),), DECADE, False),))
    assert encoder.cost((Term((ten,)),)) == np.inf
    assert encoder.cost((Term((one_plus((ten,), -1.0),)),)) < 6


def test_a_pole_in_an_unsampled_corner_is_found():
    X = np.array([[1.0, 0.0], [2.0, 1.5], [3.0, 2.5]])
    assert has_pole(parse("1/(u - v)"), {}, ["u", "v"], X)
    assert not has_pole(parse("1/(u + v)"), {}, ["u", "v"], X)
