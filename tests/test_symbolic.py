import threading
from pathlib import Path

import numpy as np
import pytest

from biosym import InputError, benchmark
from biosym._expressions import parse, to_text
from biosym.symbolic import equivalent, solved

LAWS = Path(__file__).resolve().parents[1] / "benchmarks"
X = np.linspace(0, 10, 200)
XY = np.random.default_rng(0).uniform(0.5, 5, (200, 2))

MENTEN = "V*x0/(K + x0)", {"V": 1.28, "K": 1.5}
HILL = "V*x0**n/(K**n + x0**n)", {"V": 3.0, "K": 2.02, "n": 2.03}
HOLLING = "a*x0**2/(1 + a*h*x0**2)", {"a": 0.41, "h": 0.73}
LOGISTIC = "L/(1 + exp(-k*(x0 - m)))", {"L": 1.3, "k": 1.24, "m": 4.9}
DECAY = "A*exp(-k*x0)", {"A": 7.0, "k": 0.31}
BATEMAN = "A*(exp(-e*x0) - exp(-a*x0))", {"A": 9.1, "e": 0.21, "a": 1.3}
POWER = "a*x0**b", {"a": 2.2, "b": 0.504}
GAUSS = "A*exp(-(x0 - m)**2/(2*s**2))", {"A": 4.2, "m": 5.1, "s": 1.7}


def judge(expression, law, **options):
    return solved(expression, law[0], X, parameters=law[1], **options)


@pytest.mark.parametrize(
    ("expression", "law"),
    [
        ("1.28 - 1.92/(x0 + 1.5)", MENTEN),
        ("0.2*(4.3*x0)/(0.671*x0 + 1.01) + 0.001", MENTEN),
        ("3/(1 + (2.021/x0)**2.031)", HILL),
        ("3.004*x0**2.031/(4.17 + x0**2.031)", HILL),
        ("1.37*squared(x0)/(3.34 + x0*x0)", HOLLING),
        ("0.651 + 0.649*tanh(0.621*x0 - 3.04)", LOGISTIC),
        ("1.3/(1 + 437*exp(-1.241*x0))", LOGISTIC),
        ("1.3*sigmoid(1.24*x0 - 6.08)", LOGISTIC),
        ("7.01*0.7334**x0", DECAY),
        ("9.11*exp(-0.21*x0) - 9.11*exp(-1.3*x0)", BATEMAN),
        ("9.1*exp(-0.21*x0)*(1 - exp(-1.09*x0))", BATEMAN),
        ("0.04666*exp(1.7647*x0 - 0.17301*x0**2)", GAUSS),
    ],
)
def test_true_rewrites_are_exact(expression, law):
    assert judge(expression, law) == "exact"


@pytest.mark.parametrize(
    ("expression", "law"),
    [
        ("3.01*x0**2/(4.1 + x0**2)", HILL),
        ("3/(1 + (2/x0)**2)", HILL),
        ("2.21*sqrt(x0)", POWER),
        ("4.2*exp(-0.173*(x0 - 5)**2)", GAUSS),
    ],
)
def test_a_round_constant_may_stand_for_a_fitted_one(expression, law):
    assert judge(expression, law, noise=0.1) is not None


@pytest.mark.parametrize(
    ("expression", "law"),
    [
        ("1.28*x0**1.001/(1.5 + x0**1.001)", MENTEN),
        ("1.28*x0/(1.5 + x0) + 0.00001*x0", MENTEN),
        ("1.28*x0/(1.5 + x0) + 1e-17*x0", MENTEN),
        ("1.28*x0/(1.5 + x0) + 0.001*exp(-0.0013*x0)", MENTEN),
        ("1.37*x0**2.002/(3.34 + x0**2.002)", HOLLING),
        ("7*(1 + 0.00031*x0)**-1001.3", DECAY),
        ("9.11*exp(-0.21*x0) - 9.12*exp(-1.3*x0)", BATEMAN),
        ("1.3/(1 + 437*exp(-1.241*x0))**1.001", LOGISTIC),
    ],
)
def test_a_spare_parameter_is_not_the_law(expression, law):
    assert judge(expression, law) is None
    assert judge(expression, law, spare=2) == "exact"


def test_spare_parameters_are_counted():
    assert judge("1.28*x0/(1.5 + x0) + 0.00001*x0", MENTEN, spare=1) == "exact"
    assert judge("1.28*x0/(1.5 + x0) + 0.0001*sin(1.7*x0)", MENTEN, spare=1) is None


@pytest.mark.parametrize(
    ("expression", "law"),
    [
        ("1.09*(1 - exp(-0.53*x0))", MENTEN),
        ("0.76*atan(0.71*x0)", MENTEN),
        ("1.35*exp(-40.3*exp(-0.85*x0))", LOGISTIC),
        ("1.33*x0**5.9/(4.85**5.9 + x0**5.9)", LOGISTIC),
        ("7*(1 + 0.031*x0)**-10", DECAY),
        ("4.3/cosh(0.5*(x0 - 5.1))**2", GAUSS),
    ],
)
def test_close_impostors_fail_however_noisy_the_data(expression, law):
    assert judge(expression, law, noise=10.0) is None


def test_the_distance_as_it_stands_separates_exact_form_and_neither():
    assert judge("1.28*x0/(1.5 + x0) + 0.002", MENTEN, noise=0.01) == "exact"
    assert judge("1.28*x0/(1.5 + x0) + 0.015", MENTEN, noise=0.01) == "form"
    assert judge("1.28*x0/(1.5 + x0) + 0.025", MENTEN, noise=0.01) is None
    assert judge("1.28*x0/(1.5 + x0) + 0.025", MENTEN, noise=0.01, points=24) == "form"


def test_constants_that_are_equal_by_chance_may_part():
    law = "A*exp(-k*x0)/(K + x0)", {"A": 2.0, "k": 0.371, "K": 0.372}
    assert judge("2*exp(-0.37*x0)/(0.37 + x0)", law) == "exact"


def test_a_law_with_numbers_and_named_inputs():
    assert solved("2.501*S/(0.701 + S)", "2.5*S/(0.7 + S)", {"S": X}) == "exact"
    assert solved("2.5*x0**2.01/(4 + x0**2.01)", "2.5*x0**2/(4 + x0**2)", X) is None
    assert solved("0.399*exp(-0.501*x0**2)", "exp(-x0**2/2)/sqrt(2*pi)", X) == "exact"


def test_a_differential_equation_gets_no_offset_and_no_vanishing_term():
    law = {"truth": "a*x0 - b*x0*x1", "X": XY, "parameters": {"a": 1.1, "b": 0.4}, "offset": False}
    assert solved("x0*(1.101 - 0.4003*x1)", **law) == "exact"
    assert solved("1.1*x0 - 0.4*x0*x1 + 0.001", **law) is None
    assert solved("1.1*x0 - 0.4*x0*x1 + 0.001*x1", **law, spare=1) is None
    assert solved("1.1*x0 - 0.4*x0*x1 + 0.001", **law | {"offset": True}) == "exact"
    assert solved("2.001", "c", XY, parameters={"c": 2.0}, offset=False) == "exact"


@pytest.mark.parametrize("scale", [1e-12, 1e-9, 1e9])
def test_units_do_not_matter(scale):
    law = {"truth": HILL[0], "X": X * scale, "parameters": {"V": 3 * scale, "K": 2 * scale, "n": 2.3}}
    assert solved(f"{3.001 * scale}/(1 + {(2.001 * scale) ** 2.301}*x0**-2.301)", **law) == "exact"
    assert solved(f"{3.001 * scale}/(1 + {(2.001 * scale) ** 2.301}*x0**-2.301)**1.001", **law) is None


@pytest.mark.slow
@pytest.mark.parametrize("file", ["laws.json", "held_out_laws.json"])
def test_every_law_is_recovered_from_displaced_constants(file):
    rng = np.random.default_rng(0)
    for problem in benchmark.laws(LAWS / file, seeds=[0, 1]):
        moved = {name: value * rng.uniform(0.997, 1.003) for name, value in problem.parameters.items()}
        formula = to_text(parse(problem.truth).substitute(moved))
        options = {"parameters": problem.parameters, "noise": 5 * problem.noise}
        assert solved(formula, problem.truth, problem.X_fresh, **options), problem.name


def test_undefined_formulas_and_spent_time_count_as_not_recovered():
    assert judge("log(x0 - 5)", MENTEN) is None
    assert judge("1.281*x0/(1.51 + x0)", MENTEN) == "exact"
    assert judge("1.281*x0/(1.51 + x0)", MENTEN, time_limit=0) is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("x0", "V*x0", X), "'V' in the law"),
        (("x3", "x0", X), "'x3' in the formula"),
        (("x0", "log(x0)", X), "undefined at row 0"),
        (("x0", "x0", X[:3]), "20 rows"),
        (("x0", "x0", ["a"] * 30), "numbers"),
        (("__import__('os')", "x0", X), "no function"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        solved(*arguments)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expression", "truth"),
    [
        ("x*y + 3.7", "x*y"),
        ("0.07961*q/(e*r)", "q/(4*pi*e*r)"),
        ("x**2.0003*y + 0.00002*x", "x**2*y"),
        ("0.5*sin(2*x)", "sin(x)*cos(x)"),
        ("1/(exp(0.15916*h*w/T) - 1)", "1/(exp(h/(2*pi)*w/T) - 1)"),
        ("10*y - 3.3333*x**3 + 3.3333*x", "10*(y - 1/3*(x**3 - x))"),
        ("10.004*x", "10*x"),
        ("123.46*x + y", "123.44*x + y"),
        ("gamma*I*E", "2*E*I*gamma"),
    ],
)
def test_equivalent_accepts_a_constant_difference_or_ratio(expression, truth):
    assert equivalent(expression, truth)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expression", "truth"),
    [
        ("2*x*y + 3", "x*y"),
        ("x**2.002*y", "x**2*y"),
        ("x*y + 0.002*x", "x*y"),
        ("10.004*x + y", "10*x + y"),
        ("sqrt(x)*sqrt(y)", "sqrt(x*y)"),
        ("log(x) + log(y)", "log(x*y)"),
        ("x/(1 - 0.33333*x)", "x/(1 - x/3)"),
        ("0.00001*x", "x*y"),
        ("3", "x"),
        ("1/0 + x", "x"),
        ("exp(exp(exp(exp(9*x))))", "x"),
    ],
)
def test_equivalent_rejects(expression, truth):
    assert not equivalent(expression, truth)


def test_equivalent_keeps_its_time_limit_in_any_thread():
    answers = []

    def ask():
        answers.extend(equivalent("x*(x + 1)", "x**2 + x", time_limit=limit) for limit in (0, 60))

    thread = threading.Thread(target=ask)
    thread.start()
    thread.join()
    assert answers == [False, True]
