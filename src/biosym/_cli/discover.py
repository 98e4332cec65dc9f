"""`biosym discover`."""

from typing import Any

import biosym
from biosym._cli import sharing


@sharing.reads_table
def discover(
    table: Any,
    y: sharing.Response,
    x: sharing.Inputs = None,
    weights: sharing.Weights = None,
    operators: sharing.Operators = "plain",
    seed: sharing.Seed = 0,
    effort: sharing.Effort = 1.0,
    time_limit: sharing.TimeLimit = None,
    workers: sharing.Workers = None,
    as_json: sharing.Json = False,
) -> None:
    """Find the law behind one column of a table."""
    front = biosym.discover(
        table,
        y,
        x=x or None,
        operators=sharing.split_names(operators),
        seed=seed,
        effort=effort,
        time_limit=time_limit,
        workers=workers,
        weights=weights,
    )
    if as_json:
        models = [_described(model) for model in front]
        sharing.show_json({"best": _described(front.best), "front": models, "notes": front.notes})
    else:
        sharing.show(front)


def _described(model: "biosym.Model") -> dict[str, Any]:
    return {
        "formula": model.formula,
        "expression": model.expression,
        "inputs": model.inputs,
        "parameters": {name: {"value": each.value} for name, each in model.parameters.items()},
        "rmse": model.rmse,
        "complexity": model.complexity,
    }
