"""Other people's methods, set up to do their best. docs/benchmarking.md gives the reasons.

Each takes (X, y, seed, seconds) and returns a formula in x0, x1, ... on the scale of the data.
"""

import re
import time
from collections.abc import Callable, Iterator
from functools import wraps
from importlib.metadata import version
from itertools import count
from numbers import Integral
from typing import Any

import numpy as np

from biosym._expressions import Expr, call, number, parse, symbol, to_text
from biosym.benchmark._clock import restart_clock
from biosym.benchmark._problem import predict

Method = Callable[[np.ndarray, np.ndarray, int, float], str]


def _on_scaled_data(method: Method) -> Method:
    """Genetic programming starts its constants near 1. Centring would change the form of a law."""

    @wraps(method)
    def scaled(X: np.ndarray, y: np.ndarray, seed: int, seconds: float) -> str:
        x_scales = np.sqrt(np.mean(X**2, axis=0))
        x_scales[x_scales == 0] = 1.0
        y_scale = float(np.std(y)) or 1.0
        found = parse(method(X / x_scales, y / y_scale, seed, seconds))
        inputs = {f"x{i}": float(1 / scale) * symbol(f"x{i}") for i, scale in enumerate(x_scales)}
        return to_text(y_scale * found.substitute(inputs))

    return scaled


@_on_scaled_data
def operon(X: np.ndarray, y: np.ndarray, seed: int, seconds: float) -> str:
    from pyoperon.sklearn import SymbolicRegressor

    model = SymbolicRegressor(
        # Given pow and tanh, Operon builds imitations from them and recovers fewer laws.
        allowed_symbols="add,sub,mul,div,square,exp,log,sin,constant,variable",
        objectives=["r2", "length"],
        optimizer_iterations=5,
        population_size=int(np.clip(250 * seconds, 100, 1000)),
        max_length=20,
        generations=10**6,
        max_evaluations=10**12,
        max_time=int(np.ceil(seconds)),
        random_state=seed,
    )
    if seconds != int(seconds):
        # Operon's clock counts whole seconds, so a pilot run turns the time into a number of evaluations.
        pilot, start = 10_000, time.process_time()
        model.set_params(max_evaluations=pilot).fit(X, y)
        model.set_params(max_evaluations=int(pilot * seconds / (time.process_time() - start)))
        restart_clock()
    model.fit(X, y)
    text = model.get_model_string(_shortest_description(model.pareto_front_, X, y), 30)
    return re.sub(r"X(\d+)", lambda match: f"x{int(match[1]) - 1}", text)


def _shortest_description(front: list[dict[str, Any]], X: np.ndarray, y: np.ndarray) -> Any:
    """Operon's own MDL choice, with the noise taken from the front by generalised cross-validation."""
    import pyoperon as op

    variances = [
        each["mean_squared_error"] / max(1 - each["tree"].CoefficientsCount / len(y), 1e-3) ** 2
        for each in front
    ]
    data = op.Dataset(np.asfortranarray(np.column_stack([X, y])))
    *inputs, target = sorted(data.Variables, key=lambda variable: variable.Index)
    problem = op.Problem(data)
    problem.TrainingRange = problem.TestRange = op.Range(0, len(y))
    problem.Target = target
    problem.InputHashes = [variable.Hash for variable in inputs]
    dispatch = op.DispatchTable()
    evaluator = op.MinimumDescriptionLengthEvaluator(problem, dispatch, "gauss")
    evaluator.Sigma = [max(float(np.sqrt(np.nanmin(variances))), 1e-6)]

    def length(tree: Any) -> float:
        individual = op.Individual()
        individual.Genotype = tree
        return float(np.nan_to_num(evaluator(op.RandomGenerator(0), individual)[0], nan=np.inf))

    return min((each["tree"] for each in front), key=length)


@_on_scaled_data
def parfam(X: np.ndarray, y: np.ndarray, seed: int, seconds: float) -> str:
    """Its ratios of polynomials alone. Its search through the other families takes minutes."""
    from parfam import ParFamWrapper

    degrees = {"degree_output_numerator": 2, "degree_output_denominator": 2}
    model = ParFamWrapper(iterate=False, functions=[], function_names=[], separate_test_set=False, **degrees)
    model.fit(X, y, time_limit=seconds, seed=seed)
    return str(model.get_formula([f"x{i}" for i in range(X.shape[1])], decimals=12))


@_on_scaled_data
def pysr(X: np.ndarray, y: np.ndarray, seed: int, seconds: float) -> str:
    from pysr import PySRRegressor

    before_1_0 = version("pysr").startswith("0.")
    serial = {"procs": 0, "multithreading": False} if before_1_0 else {"parallelism": "serial"}
    model = PySRRegressor(
        binary_operators=["+", "-", "*", "/", "^"],
        unary_operators=["square", "sqrt", "exp", "log", "sin", "cos", "tanh"],
        constraints={"^": (-1, 1)},
        maxsize=25,
        niterations=10**6,
        timeout_in_seconds=seconds,
        deterministic=True,
        random_state=seed,
        temp_equation_file=True,
        progress=False,
        verbosity=0,
        **serial,
        update=False,
    )
    return str(model.fit(X, y).get_best()["equation"])


@_on_scaled_data
def gplearn(X: np.ndarray, y: np.ndarray, seed: int, seconds: float) -> str:
    from gplearn.functions import make_function
    from gplearn.genetic import SymbolicRegressor

    exp = make_function(function=lambda x: np.exp(np.minimum(x, 50.0)), name="exp", arity=1, wrap=False)
    model = SymbolicRegressor(
        function_set=("add", "sub", "mul", "div", "sqrt", "log", "sin", exp),
        metric="pearson",  # it cannot tune constants, so the scale and offset are fitted for it
        stopping_criteria=1.0,
        parsimony_coefficient=3e-4,
        const_range=(-3.0, 3.0),
        population_size=500,
        low_memory=True,
        warm_start=True,
        random_state=seed,
    )
    deadline = time.monotonic() + seconds
    for generations in count(1):
        model.set_params(generations=generations).fit(X, y)
        if time.monotonic() > deadline:
            break
    slope, intercept = np.polyfit(model.predict(X), y, 1)
    return to_text(float(slope) * _from_prefix(iter(model._program.program)) + float(intercept))


def _from_prefix(nodes: Iterator[Any]) -> Expr:
    node = next(nodes)
    if isinstance(node, Integral):
        return symbol(f"x{node}")
    if isinstance(node, float):
        return number(node)
    args = [_from_prefix(nodes) for _ in range(node.arity)]
    if node.name in ("sqrt", "log"):
        args = [call("abs", *args)]
    if node.name == "div" and to_text(args[0]) == to_text(args[1]):
        return number(1)  # also gplearn's value for 0/0
    return call({"add": "+", "sub": "-", "mul": "*", "div": "/"}.get(node.name, node.name), *args)


def sisso(X: np.ndarray, y: np.ndarray, seed: int, seconds: float) -> str:
    """SISSO has no inner constants, so two scalings are tried. Time only sets its depth."""
    formulas = [each(X, y, seed, seconds) for each in (_sisso, _on_scaled_data(_sisso))]
    return min(formulas, key=lambda formula: _bic(formula, X, y))


def _sisso(X: np.ndarray, y: np.ndarray, seed: int, seconds: float) -> str:
    import pandas as pd
    from TorchSisso import SissoModel

    table = pd.DataFrame({"y": y} | {f"x{i}": column for i, column in enumerate(X.T)})
    operators = ["+", "-", "*", "/", "exp", "exp(-1)", "ln", "sin", "pow(2)", "pow(1/2)", "^-1", "+1"]
    # n_expansion counts the inputs as a level, and each level squares the number of features.
    levels = 4 if X.shape[1] == 1 and seconds >= 5 else 3 if X.shape[1] <= 10 else 2
    equations = SissoModel(table, operators, n_expansion=levels, n_term=3, k=20).fit()[-1]
    # It writes a square root as x**1/2.
    equations = [equation.replace("**1/2", "**0.5") for equation in equations]
    return min(equations, key=lambda formula: _bic(formula, X, y))


def _bic(formula: str, X: np.ndarray, y: np.ndarray) -> float:
    constants = sum(node.is_number and not (2 * node.value).is_integer() for node in parse(formula).walk())
    with np.errstate(all="ignore"):
        misfit = len(y) * np.log(np.mean((predict(formula, X) - y) ** 2))
    return float(np.nan_to_num(misfit, nan=np.inf) + constants * np.log(len(y)))
