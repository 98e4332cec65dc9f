import math

import numpy as np
import pandas as pd
import pytest
import sympy
import yaml

from biosym import InputError, operators
from biosym.sampling import (
    Equation,
    export_to_srbench,
    get_frequencies,
    instantiate_constants,
    normalized_tree_distance,
    prediction_distance,
    sample,
    sample_data,
)
from biosym.sampling._reducing import Reducer

FUNCTIONS = "sin cos tan exp log sqrt abs acos arg asin sinh cosh tanh cot squared cubed"


def test_parts():
    equation = Equation.parse("x_10*sin(x_2 + c_1)")
    assert equation.prefix == ["*", "x_10", "sin", "+", "x_2", "c_1"]
    assert equation.structure == [0, 1, 1, 2, 3, 3]
    assert (equation.variables, equation.constants) == (["x_2", "x_10"], ["c_1"])


@pytest.mark.parametrize(
    "text",
    [f"{name}(x_1)" for name in FUNCTIONS.split()]
    + [f"x_1 {name} c_1" for name in ("+", "-", "*", "/", "**")]
    + ["max(x_1, c_1)", "min(x_1, c_1)", "arg(x_1 - c_1)"],
)
def test_numpy_and_sympy_agree(text):
    equation, values = Equation.parse(text), {"x_1": 0.4, "c_1": 1.7}
    assert equation.evaluate(values) == pytest.approx(float(equation.sympy().subs(values)))


def test_an_undefined_part_still_converts():
    assert Equation.parse("max(x_1/(x_1 - x_1), log(x_1 - x_1))").sympy().func is sympy.Max


def test_evaluate_takes_arrays_tables_and_mappings():
    equation, X = Equation.parse("c_1*x_2"), np.array([[1.0, 2.0], [3.0, 4.0]])
    table = pd.DataFrame(X, columns=["x_1", "x_2"])
    for given in X, table, {"x_2": [2, 4]}:
        assert equation.evaluate(given, {"c_1": 2}).tolist() == [4, 8]
    assert Equation.parse("3").evaluate(X).tolist() == [3, 3]
    with pytest.raises(InputError, match="no value for c_1"):
        equation.evaluate(X)
    with pytest.raises(InputError, match="one length"):
        equation.evaluate({"x_2": [1, 2], "c_1": [1, 2, 3]})


def test_a_custom_name_evaluates_once_it_is_in_the_table(monkeypatch):
    [equation] = sample(prior={"functions": {"twice": 1}, "structures": {"[0, 1, 2]": 1}})
    assert str(equation) == "twice(twice(x_1))"
    with pytest.raises(InputError, match="'twice'"):
        equation.evaluate([1.0])
    twice = operators.Operator("twice", 1, lambda a: 2 * a, lambda a, f: (2.0,))
    monkeypatch.setitem(operators.TABLE, "twice", twice)
    assert equation.evaluate([1.0]).tolist() == [4]
    assert equation.sympy() == 4 * sympy.Symbol("x_1")


@pytest.mark.parametrize(
    "text",
    ["x - x", "x/x", "x + x", "max(x, x)", "log(exp(x))", "abs(exp(x))", "cos(sin(abs(x)))", "sqrt(x*x)"]
    + ["sin(x)/cos(x)", "(x + y) - (x + z)", "x + c_1*x", "c_1*(x/c_2)", "c_1*exp(x + c_2)", "(x**c_1)**c_2"]
    + ["exp(x)*y*exp(z)", "log(x) + log(y)", "log(y/exp(x))", "max(c_1, max(c_2, x))", "x*x**c_1"]
    + ["sqrt(log(sin(x)))", "asin(exp(exp(x)))", "sin(x)*sin(x) + cos(x)*cos(x)"],
)
def test_what_simplifies_or_is_never_finite_is_refused(text):
    assert not Reducer().accepts(Equation.parse(text).expr)


@pytest.mark.parametrize(
    "text",
    ["x*x", "x - y", "c_1*x/(c_2 + x)", "c_1*exp(c_2*x) + c_3", "max(c_1, min(c_2, x))", "log(log(log(x)))"]
    + [
        "c_1*x + c_2*x*x",
        "acos(x)",
        "log(abs(x))",
        "c_1*sin(c_2*x + c_3)",
        "c_1*arg(x - c_2)",
        "abs(x)**c_1",
    ],
)
def test_what_is_reduced_is_kept(text):
    assert Reducer().accepts(Equation.parse(text).expr)


@pytest.mark.slow
def test_reduced_equations_keep_their_symbols_in_sympy_and_are_finite_somewhere():
    rng = np.random.default_rng(0)
    values = {name: rng.normal(0, 3, 5000) for name in ("x_1", "x_2", "c_1", "c_2", "c_3")}
    for equation in sample(300, max_num_variables=2, max_depth=7, reduced=True, seed=0):
        assert {str(each) for each in equation.sympy().free_symbols} == set(equation.expr.symbols())
        assert np.isfinite(equation.evaluate(values)).any()


def test_instantiate_constants():
    text = "c_1*x_1 + c_2"
    for values in [2, 3], {"c_2": 3, "c_1": 2}, iter([2, 3]).__next__:
        assert str(instantiate_constants(text, values)) == "2*x_1 + 3"
    assert instantiate_constants(text, seed=1) == instantiate_constants(text, seed=1)
    assert instantiate_constants(text, seed=1) != instantiate_constants(text, seed=2)
    for values, message in ([1], "2 constant"), ({"c_1": 1}, "c_2"), ([1, math.inf], "finite"):
        with pytest.raises(InputError, match=message):
            instantiate_constants(text, values)


def test_distances():
    assert prediction_distance("x_1 + x_2", "x_1", {"x_1": [1, 2], "x_2": [1, 2]}) == 2.5
    assert prediction_distance("sqrt(x_1)", "2*sqrt(x_1)", [-1, 4]) == 2
    assert prediction_distance("sqrt(x_1)", "x_1", [-1, 1]) == math.inf
    assert normalized_tree_distance("sin(x_1)", "sin(x_1)") == 0
    assert normalized_tree_distance("x_1 + c_1", "x_1 + sin(x_2)") == 2 * 2 / (3 + 4 + 2)


def test_export_is_finite_and_reads_as_srbench_reads_it(tmp_path):
    folder = tmp_path / "law"
    written = export_to_srbench("c_1*log(x_1) + squared(x_3)", folder, 300, ranges={"x_3": (1, 2)}, seed=0)
    table = pd.read_csv(folder / "law.tsv.gz", sep="\t")
    assert list(table) == ["x_1", "x_3", "target"] and len(table) == 300
    assert table["x_1"].between(0, 5).all() and table["x_3"].between(1, 2).all()
    metadata = yaml.safe_load((folder / "metadata.yaml").read_text())
    assert [feature["name"] for feature in metadata["features"]] == ["x_1", "x_3"]
    stated = next(line for line in metadata["description"].split("\n") if "=" in line).split("=")[-1]
    for equation in written, Equation.parse(stated):
        np.testing.assert_allclose(equation.evaluate(table), table["target"], atol=1e-10)
    with pytest.raises(InputError, match="exists already"):
        export_to_srbench("x_1", folder)


def test_noise_and_bad_data_settings():
    table = sample_data("x_1", 4000, noise=0.1, seed=0)
    assert np.std(table["target"] - table["x_1"]) == pytest.approx(0.1 * np.std(table["x_1"]), rel=0.05)
    for options, message in [
        ({"ranges": (-2, -1)}, "finite at 0 of"),
        ({"ranges": (2, 1)}, "low then high"),
        ({"ranges": {"x1": (1, 2)}}, "Did you mean 'x_1'"),
        ({"noise": -1}, "noise"),
        ({"rows": 0}, "rows"),
    ]:
        with pytest.raises(InputError, match=message):
            sample_data("log(x_1)", **options)


def test_no_prior_is_learned_from_an_operator_of_three_arguments():
    with pytest.raises(InputError, match="cannot hold if_else"):
        get_frequencies(["sin(if_else(x, y, 2))"])
