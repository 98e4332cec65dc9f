"""Laws that are drawn anew for each seed, so that no method can be tuned to them."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from biosym._expressions import Expr, symbol, to_text
from biosym.benchmark._problem import generator, predict
from biosym.sampling import stream

SIZES = (4, 6, 8, 10, 12)
PER_SIZE = 8
SIZE_IN_NAME = re.compile(r"^([0-9]+)_nodes_[0-9]+$")

# Only what both the plain set and Operon's can write.
_PRIOR = {
    "functions": {"exp": 3, "log": 2, "sin": 1, "squared": 2},
    "operators": {"+": 3, "-": 1, "*": 3, "/": 3},
}
_VARIABLES = 3
_LOW, _HIGH = 0.2, 3.0
_PARAMETER = (0.3, 3.0)
_PROBES = 20_000
_WIDEST = 12  # standard deviations from the mean
_STEEPEST = 30  # RMS slope, in standard deviations over the input's range


def sampled_laws(seed: int) -> Iterator[dict[str, Any]]:
    """Entries as in a file of laws, one of each size in turn."""
    for laws in zip(*(_of_size(size, seed) for size in SIZES), strict=True):
        yield from laws


def _of_size(size: int, seed: int) -> Iterator[dict[str, Any]]:
    rng = generator(f"{size} nodes", seed)
    equations = stream(
        _PRIOR, _VARIABLES, depth=size, unique=True, reduced=True, seed=int(rng.integers(2**63))
    )
    found: set[Expr] = set()
    while len(found) < PER_SIZE:
        equation = next(equations)
        inputs = {name: symbol(f"x{i}") for i, name in enumerate(equation.variables)}
        law = equation.expr.substitute(inputs)
        values = {name: float(rng.uniform(*_PARAMETER)) for name in ("scale", *equation.constants)}
        X = rng.uniform(_LOW, _HIGH, (_PROBES, len(inputs)))
        if law in found or not _is_measurable(to_text(law), values, X):
            continue
        found.add(law)
        # Measurements come in arbitrary units, so no method may count on a rate or a scale of exactly 1.
        units = {f"unit{i}": float(rng.uniform(*_PARAMETER)) for i in range(len(inputs))}
        scaled = {x.name: symbol(unit) * x for x, unit in zip(inputs.values(), units, strict=True)}
        yield {
            "name": f"{size}_nodes_{len(found)}",
            "formula": to_text(symbol("scale") * law.substitute(scaled)),
            "parameters": {name: (value, value) for name, value in (values | units).items()},
            "inputs": [{"low": _LOW / unit, "high": _HIGH / unit} for unit in units.values()],
        }


def _is_measurable(formula: str, values: dict[str, float], X: np.ndarray) -> bool:
    """Finite up to the range's corners, with no pole or spike, and no wave too fast for a few hundred rows."""
    step = 1e-5
    with np.errstate(all="ignore"):
        y = predict(formula, X, values)
        spread = np.std(y)
        if not (0 < spread < np.inf and np.abs(y - y.mean()).max() < _WIDEST * spread):
            return False
        if not np.isfinite(predict(formula, np.clip(2 * X - (_LOW + _HIGH) / 2, _LOW, _HIGH), values)).all():
            return False
        slopes = [(predict(formula, X + step * unit, values) - y) / step for unit in np.eye(X.shape[1])]
        return bool(np.sqrt(np.mean(np.square(slopes))) * (_HIGH - _LOW) < _STEEPEST * spread)
