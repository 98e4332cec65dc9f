"""Other people's methods, set up to do their best. docs/benchmarking.md gives the reasons.

Each takes (X, y, seed, seconds) and returns a formula in x0, x1, ... on the scale of the data.
"""

import re
import time
from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from typing import Any

import numpy as np

from biosym._expressions import parse, symbol, to_text
from biosym.benchmark._clock import restart_clock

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
        allowed_symbols="add,sub,mul,div,pow,square,sqrt,exp,log,sin,cos,tanh,constant,variable",
        objectives=["r2", "length"],
        optimizer_iterations=10,
        population_size=int(np.clip(250 * seconds, 100, 1000)),
        max_length=30,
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
        **({"update": False} if before_1_0 else {}),
    )
    return str(model.fit(X, y).get_best()["equation"])
