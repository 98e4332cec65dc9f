import json
import os
import subprocess
import sys
from collections import Counter
from itertools import islice, product

import pytest
from scipy.stats import chisquare

from biosym import InputError
from biosym.sampling import Equation, get_frequencies, prior_from_space, sample, stream

PRIOR = {
    "structures": {"[0, 1, 1]": 0.3, "[0,1,2]": 0.3, "[0, 1, 2, 3]": 0.4},
    "features": {"constants": 0.2, "variables": 0.8},
    "functions": {"sin": 0.5, "cos": 0.5},
    "operators": {"+": 1.0, "-": 0.0},
    "function_conditionals": {
        "sin": {
            "features": {"constants": 0.0, "variables": 1.0},
            "functions": {"sin": 0.0, "cos": 1.0},
            "operators": {"+": 0.0, "-": 1.0},
        }
    },
    "operator_conditionals": {"+": {"features": {"constants": 0.5, "variables": 0.5}}},
}


def assert_follows(observed, weights):
    counts = Counter(observed)
    assert set(counts) == set(weights)
    scale = counts.total() / sum(weights.values())
    assert chisquare([counts[key] for key in weights], [scale * w for w in weights.values()]).pvalue > 1e-3


def test_whole_equations_have_the_probabilities_that_the_prior_implies():
    expected = dict.fromkeys(["c_1 + x_1", "x_1 + c_1", "x_1 + x_1"], 0.1)
    expected |= {"sin(cos(x_1))": 0.15, "cos(sin(x_1))": 0.075, "cos(cos(x_1))": 0.075}
    expected |= dict.fromkeys(["sin(cos(sin(x_1)))", "sin(cos(cos(x_1)))", "cos(sin(cos(x_1)))"], 0.1)
    expected |= dict.fromkeys(["cos(cos(sin(x_1)))", "cos(cos(cos(x_1)))"], 0.05)
    assert_follows(map(str, sample(20_000, PRIOR, seed=0)), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "structures"),
    [({}, 36), ({"max_depth": 7}, 87), ({"reduced": True}, 36)]
    + [({"depth": nodes}, count) for nodes, count in enumerate([1, 1, 2, 4, 9, 21, 51, 127], start=1)][2:],
)
def test_structures_are_uniform(options, structures):
    drawn = [str(each.structure) for each in sample(30 * structures, seed=1, **options)]
    assert len(set(drawn)) == structures
    assert_follows(drawn, dict.fromkeys(drawn, 1))


def test_default_content_is_uniform():
    nodes = [name for each in sample(5000, max_num_variables=3, seed=2) for name in each.prefix]
    functions = ["sin", "cos", "tan", "exp", "log", "sqrt", "abs"]
    groups = functions, ["+", "-", "*", "/", "**", "max", "min"], ["x_1", "x_2", "x_3"]
    for group in groups:
        assert_follows([name for name in nodes if name in group], dict.fromkeys(group, 1))
    assert all(name.startswith("c_") for name in set(nodes).difference(*groups))


@pytest.mark.parametrize(
    ("structure", "expected"),
    [("[0, 1, 1, 2]", {"cx": 1, "xx": 4}), ("[0, 1, 1]", {"cx": 1 * 4, "xc": 4 * 1, "xx": 4 * 4})],
)
def test_leaves_follow_their_weights_given_the_rules(structure, expected):
    prior = {"structures": {structure: 1}, "features": {"constants": 1, "variables": 4}}
    leaves = ("".join(name[0] for name in each.prefix if "_" in name) for each in sample(6000, prior, seed=3))
    assert_follows(leaves, expected)


def test_a_conditional_holds_where_the_global_weight_is_zero():
    prior = PRIOR | {"structures": {"[0, 1, 2, 2]": 1}}
    assert {tuple(each.prefix[:2]) for each in sample(200, prior, seed=0)} == {("sin", "-"), ("cos", "+")}


@pytest.mark.parametrize("options", [{"depth": 100}, {"depth": 1000}, {"depth": 40, "reduced": True}])
def test_large_equations_keep_the_rules(options):
    for equation in sample(5, PRIOR if options["depth"] == 100 else None, 4, seed=4, **options):
        assert len(equation.prefix) == len(equation.structure) == options["depth"]
        constants = [name for name in equation.prefix if name.startswith("c_")]
        assert constants == equation.constants == [f"c_{i + 1}" for i in range(len(constants))]
        for node in equation.expr.walk():
            assert not node.args or not all(child.name.startswith("c_") for child in node.args)


def test_equations_parse_back():
    for equation in sample(300, max_depth=12, max_num_variables=2, seed=5):
        assert Equation.parse(str(equation)) == equation


def test_equation_trees_learned_priors_work():
    nothing = {"features": {"constants": 0, "variables": 0}, "functions": {}, "operators": {}}
    prior = {
        "max_depth": {3: 1.0},
        "depth": {1: 1.0},
        "structures": {"[0, 1, 1]": 1.0},
        "functions": {},
        "operators": {"^": 0.5, "min": 0.5},
        "operator_conditionals": {"^": nothing, "min": {"features": {"constants": 1.0, "variables": 0.0}}},
    }
    expected = {"x_1**x_1": 2, "c_1**x_1": 2, "x_1**c_1": 2, "min(c_1, x_1)": 3, "min(x_1, c_1)": 3}
    assert_follows(map(str, sample(2000, prior, seed=0)), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": {"functions": {"sin": -1}}}, r"prior\['functions'\]\['sin'\] is -1"),
        ({"prior": {"operators": {"+": float("nan")}}}, r"\['\+'\] is nan"),
        (
            {"prior": {"function_conditionals": {"sin": {"operators": {"+": "1"}}}}},
            r"\['sin'\]\['operators'\]",
        ),
        ({"prior": {"function_conditionals": {"sin": {"operator": {}}}}}, "Did you mean 'operators'"),
        ({"prior": {"structure": {}}}, "Did you mean 'structures'"),
        ({"prior": {"features": {"constant": 1}}}, "Did you mean 'constants'"),
        ({"prior": {"functions": {"+": 1}}}, "takes 2 argument"),
        ({"prior": {"functions": {"f": 1}, "operators": {"f": 1}}}, "takes 1 argument"),
        ({"prior": {"functions": {"x_1": 1}}}, "cannot name"),
        ({"prior": {"functions": {"sin": 0}}}, r"prior\['functions'\] has no weight"),
        ({"prior": {"operators": {}, "structures": {"[0,1,1]": 1}}}, r"'operators'.*\[0, 1, 1\]"),
        ({"prior": {"features": {"constants": 1}}}, r"\['variables'\] is 0"),
        ({"prior": {"structures": {"[0, 1, 1]": 0}}}, r"\['structures'\] has no weight"),
        ({"prior": {"structures": {"[0, 2]": 1}}}, r"'\[0, 2\]' skips a level"),
        ({"prior": {"structures": {"[0, 1, 1, 1]": 0}}}, "three children"),
        ({"prior": {"structures": {"[0, 1, 0]": 1}}}, "one root"),
        ({"prior": {"structures": {"[0, 1 1]": 1}}}, "no list of depths"),
        ({"prior": {"structures": {str(list(range(200))): 1}}}, "too large"),
        ({"prior": "biolgy"}, "Give 'biology'"),
        ({"prior": [1]}, "must be a dictionary"),
        ({"prior": {"functions": ["mine"]}, "reduced": True}, "'mine' can be sampled"),
        ({"depth": 3, "max_depth": 4}, "not both"),
        ({"depth": 10**9}, "1 to 1,000"),
        ({"max_depth": 2}, "from 3"),
        ({"max_num_variables": 0}, "max_num_variables"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_settings_fail_before_the_first_draw(options, message):
    with pytest.raises(InputError, match=message):
        stream(**options)


def test_sizes_and_listed_structures_agree_on_what_is_impossible():
    def possible(*args, **options):
        try:
            return bool(sample(30, *args, seed=0, **options))
        except InputError:
            return False

    verdicts = Counter()
    for nodes in range(1, 7):
        structures = {str(each.structure) for each in sample(400, depth=nodes, seed=0)}
        for functions, variables, below_plus, below_sin in product([0, 1], repeat=4):
            prior = {
                "functions": {"sin": functions},
                "operators": {"+": 1},
                "features": {"constants": 1, "variables": variables},
                "operator_conditionals": {
                    "+": {"functions": {"sin": 1}, "features": {"variables": below_plus}}
                },
                "function_conditionals": {"sin": {"features": {"variables": below_sin}}},
            }
            verdict = possible(prior, depth=nodes)
            assert verdict == possible(prior | {"structures": structures})
            verdicts[verdict] += 1
    assert min(verdicts[True], verdicts[False]) > 20


def test_unique_exhausts_a_space_and_then_says_so():
    assert len(set(sample(7 * 7 + 7 * 3, depth=3, unique=True, seed=0))) == 70
    with pytest.raises(InputError, match="ran out of unique equations after 70"):
        sample(71, depth=3, unique=True, seed=0)


@pytest.mark.slow
def test_reduced_says_when_there_is_nothing():
    prior = {"structures": {"[0, 1, 1]": 1}, "operators": {"-": 1}, "features": {"variables": 1}}
    with pytest.raises(InputError, match="ran out of reduced equations after 0"):
        sample(1, prior, reduced=True)


@pytest.mark.slow
def test_a_seed_gives_the_same_equations_in_every_process():
    code = (
        "from biosym.sampling import *\n"
        "prior = {'functions': prior_from_space({'sin', 'exp', 'log', 'abs'})}\n"
        "print(sample(60, prior, 2, seed=7, unique=True, reduced=True), sample(9, 'biology', seed=7))"
    )
    outputs = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1
    assert sample(20, seed=7) == list(islice(stream(seed=7), 20)) != sample(20, seed=8)
    assert sample(20) != sample(20)


def test_frequencies_are_shares_with_conditionals():
    learned = get_frequencies(["sin(x_1 + c_1)", "sin(cos(x_2))", "x_1 + 2*pi", "sin(x_1 + x_2)"])
    assert learned["structures"] == {"[0, 1, 2, 2]": 0.5, "[0, 1, 2]": 0.25, "[0, 1, 1]": 0.25}
    assert learned["functions"] == {"sin": 0.75, "cos": 0.25}
    assert learned["features"] == {"constants": 2 / 7, "variables": 5 / 7}
    assert learned["operator_conditionals"]["+"]["features"] == {"constants": 1 / 3, "variables": 2 / 3}
    assert learned["function_conditionals"]["sin"]["functions"] == {"cos": 1.0}


def test_a_learned_prior_can_be_saved_and_sampled(tmp_path):
    path = tmp_path / "prior.json"
    path.write_text(json.dumps(get_frequencies(sample(2000, PRIOR, seed=0))), encoding="utf-16")
    assert set(sample(1000, path, seed=1)) == set(sample(1000, PRIOR, seed=2))


@pytest.mark.slow
def test_the_biology_prior_resembles_the_catalogue():
    learned = get_frequencies(sample(2000, "biology", seed=0))
    assert max(learned["functions"], key=learned["functions"].get) == "exp"
    assert "max" not in learned["operators"]
    assert str(Equation.parse("a*x/(b + x)").structure) in learned["structures"]


def test_prior_from_space():
    assert prior_from_space(["+", "-", "*", "/"]) == {"+": 0.25, "-": 0.25, "*": 0.25, "/": 0.25}
