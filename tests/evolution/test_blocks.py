from collections import Counter

import numpy as np
import pytest

from biosym import InputError, operators
from biosym.evolution import Tree, generate_population, share, simplify, substitute

pytestmark = pytest.mark.slow


def leaf_depths(tree):
    return {depth for depth, node in zip(tree.structure, tree.expr.walk(), strict=True) if not node.args}


def test_both_notations_give_one_tree():
    tree = Tree.parse("(+ (* x 3.14) (* 7.6 y))")
    assert tree == Tree.parse("x*3.14 + 7.6*y")
    assert (str(tree), tree.infix) == ("(+ (* x 3.14) (* 7.6 y))", "x*3.14 + 7.6*y")
    assert (tree.size, tree.depth) == (7, 2)
    assert tree.evaluate({"x": 1, "y": 2}) == pytest.approx(18.34)


@pytest.mark.parametrize(
    ("text", "infix"),
    [
        ("(x + 1)*2", "(x + 1)*2"),
        ("(- x + 1)", "-x + 1"),
        ("(sin (x))", "sin(x)"),
        ("(- x)", "-x"),
        ("( +  x\n -1e-3 y)", "x + (-0.001) + y"),
        ("(if (and p (not q)) 1 x)", "if_else(and_(p, not_(q)), 1, x)"),
    ],
)
def test_text_is_read_as_it_was_meant(text, infix):
    assert Tree.parse(text).infix == infix


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(+ x 1", "never closed"),
        ("(+ x 1))", "complete before"),
        ("(sin x y)", "takes 1"),
        ("(sine x)", "Did you mean 'sin'"),
        ("(sin " * 400 + "x" + ")" * 400, "nests"),
    ],
)
def test_a_malformed_tree_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        Tree.parse(text)


def test_every_operator_survives_printing_and_reading():
    point = {"x": np.linspace(-2, 2, 9), "y": np.linspace(3, 0, 9)}
    for tree in generate_population(300, operators.TABLE, ["x", "y"], seed=0):
        assert Tree.parse(str(tree)) == tree
        np.testing.assert_array_equal(Tree.parse(tree.infix).evaluate(point), tree.evaluate(point))


def test_the_ramp_has_full_and_grown_trees_at_every_depth():
    trees = generate_population(400, variables=["x", "y"], min_depth=2, max_depth=5, seed=1)
    assert len(set(trees)) == 400
    assert trees == generate_population(400, variables=["x", "y"], min_depth=2, max_depth=5, seed=1)
    kinds = Counter((tree.depth, len(leaf_depths(tree)) == 1) for tree in trees)
    assert {depth for depth, _ in kinds} == {2, 3, 4, 5}
    assert all(kinds[depth, True] >= 45 and kinds[depth, False] >= 10 for depth in range(2, 6))


@pytest.mark.parametrize("prior", [None, {"functions": {"sin": 1}, "operators": {"+": 1}}])
def test_only_the_chosen_functions_and_terminals_appear(prior):
    functions = "plain" if prior else ["+", "sin"]
    trees = generate_population(100, functions, ["u"], (1, 3), integers=True, prior=prior, seed=0)
    assert len(set(trees)) == 100
    assert {name for tree in trees for name in tree.prefix} == {"+", "sin", "u", "1", "2", "3"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variables": [], "constants": None}, "no terminals"),
        ({"min_depth": 4, "max_depth": 2}, "above max_depth"),
        ({"functions": []}, "empty"),
        ({"constants": (2, 1)}, "lowest and a highest"),
        ({"constants": (0.2, 0.8), "integers": True}, "no whole number"),
        ({"functions": ["+"], "constants": None, "max_depth": 2}, "Only 4 different"),
        ({"variables": 2}, "must be names"),
    ],
)
def test_an_impossible_population_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        generate_population(20, seed=0, **settings)


def test_a_share_is_any_subtree_at_any_node():
    children = {str(share("(sin a)", "(+ x y)", seed=seed)) for seed in range(80)}
    assert children == {f.format(s) for f in ("{}", "(+ {} y)", "(+ x {})") for s in ("a", "(sin a)")}
    assert all(share("(sin a)", "(+ x y)", max_depth=1, seed=seed).depth <= 1 for seed in range(30))
    assert all(share("(* a b)", "(+ x y)", max_size=3, seed=seed).size <= 3 for seed in range(30))


def test_a_substitution_changes_one_node_and_keeps_its_children():
    changed = {
        str(substitute("(+ (sin x) y)", ["+", "*", "sin", "cos", "if_else"], constants=None, seed=seed))
        for seed in range(80)
    }
    assert changed == {"(* (sin x) y)", "(+ (cos x) y)", "(+ (sin y) y)", "(+ (sin x) x)"}


@pytest.mark.parametrize(
    ("text", "folded", "simplest"),
    [
        ("(* (+ 1 2) (- x x))", "(* 3 (- x x))", "0"),
        ("2*(x*3)/(1 + 5)", "(/ (* 2 (* x 3)) 6)", "x"),
        ("log(exp(x + y - x))", "(log (exp (- (+ x y) x)))", "y"),
        ("if_else(2 > 1, x**1, y)", "(if_else 1 (** x 1) y)", "x"),
        ("x + log(0 - 1)", "(+ x (log -1))", "(+ x (log -1))"),
    ],
)
def test_simplified_forms(text, folded, simplest):
    assert (str(simplify(text, algebra=False)), str(simplify(text))) == (folded, simplest)


@pytest.mark.parametrize("algebra", [False, True])
@pytest.mark.parametrize(
    "functions", [["+", "-", "*", "/", "neg", "inv"], "plain", "logical", operators.TABLE]
)
def test_simplifying_keeps_the_value(functions, algebra):
    rng, shortened = np.random.default_rng(0), 0
    point = {"x": rng.uniform(-2, 2, 20), "y": rng.uniform(0.1, 2, 20)}
    for tree in generate_population(400, functions, ["x", "y"], integers=True, seed=2):
        simple = simplify(tree, algebra=algebra)
        # Only where no part is infinite or overflows is the value defined.
        defined = np.all([np.abs(Tree(node).evaluate(point)) < 1e6 for node in tree.expr.walk()], axis=0)
        np.testing.assert_allclose(simple.evaluate(point)[defined], tree.evaluate(point)[defined], 1e-7, 1e-9)
        assert simple.size <= tree.size
        shortened += simple.size < tree.size
    assert shortened > 100
