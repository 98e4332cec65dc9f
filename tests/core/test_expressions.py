import numpy as np
import pytest
import sympy

from biosym import InputError, operators
from biosym._expressions import call, evaluate, identifiers, number, parse, symbol, to_sympy, to_text
from biosym._expressions.numbers import rounded_values


def random_tree(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return symbol(rng.choice(["a", "b"])) if rng.random() < 0.6 else number(round(rng.normal(), 2))
    operator = operators.TABLE[rng.choice([*operators.TABLE, *["+", "-", "*", "/", "**", "neg"] * 5])]
    return call(operator.name, *(random_tree(rng, depth - 1) for _ in range(operator.arity)))


@pytest.mark.slow
def test_text_parses_back_to_the_same_values():
    rng = np.random.default_rng(0)
    point = {"a": rng.uniform(0.1, 2, 5), "b": rng.uniform(-2, 2, 5)}
    for _ in range(500):
        tree = random_tree(rng, 4)
        np.testing.assert_array_equal(evaluate(parse(to_text(tree)), point), evaluate(tree, point))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2", -4),
        ("2^-1", 0.5),
        ("2**3**2", 512),
        ("8/4/2", 1),
        ("1 - 2 - 3", -4),
        ("(3 > 2)*5", 5),
        ("2 × 3 − ln(1)", 6),
    ],
)
def test_precedence_is_pythons(text, value):
    assert evaluate(parse(text), {}) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a*(x + ", "character 8"),
        ("2 x", "needs an operator"),
        ("a)", "never opened"),
        ("epx(x)", "Did you mean 'exp'"),
        ("__import__('os')", "no function"),
        ("x.real", "needs an operator"),
        ("0 < x < 1", "product of comparisons"),
        ("(" * 2000 + "x", "nests"),
        ("x+" * 2000 + "x", "nests"),
        ("x" * 20_000, "limit"),
    ],
    ids=lambda text: text[:12],
)
def test_a_malformed_formula_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.parametrize("operator", operators.TABLE.values(), ids=operators.TABLE)
def test_sympy_agrees_with_numpy(operator):
    tree, point = call(operator.name, *map(symbol, "aba"[: operator.arity])), {"a": 0.4, "b": 0.7}
    assert float(to_sympy(tree).subs(point)) == pytest.approx(evaluate(tree, point))


def test_names_never_become_sympys_constants():
    assert to_sympy(parse("E*N + I*gamma + S")).free_symbols == set(sympy.symbols("E N I gamma S"))


def test_awkward_columns_get_distinct_identifiers():
    names = ["[S] (µM)", "% inhibitor", "lambda", "exp", "a b", "a_b", "2nd", "?"]
    assert identifiers(names) == ["S_uM", "pct_inhibitor", "lambda_", "exp_", "a_b_", "a_b", "x_2nd", "x"]


def test_numbers_keep_the_digits_that_cancellation_needs():
    x = {"x": np.linspace(0, 1, 9)}
    values = {"a": 123456.789, "k": 1e-5, "b": -123456.123}
    tight = rounded_values(parse("a*exp(k*x) + b"), values, x, 0.01)
    assert tight == {"a": 123456.79, "k": 1e-5, "b": -123456.12}


def test_an_unknown_operator_names_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'tanh'"):
        operators.resolve(["+", "tanhh"])
