"""A formula as a candidate: fitted to all of a task's rows, and scored."""

from collections.abc import Mapping

import numpy as np

from biosym._expressions import Expr
from biosym._fitting.formulas import Formula
from biosym._fitting.objective import Effort
from biosym._search.interface import Candidate, Task

_REFIT = Effort(starts=1, probes=1, steps=60, tolerance=1e-10)


def fitted(expr: Expr, values: Mapping[str, float], structure: float, task: Task) -> Candidate:
    formula, objective = Formula(expr, task.inputs), task.objective
    fits = formula.fit(objective, np.array([values[name] for name in formula.names]), _REFIT)
    loss, size = float(fits.losses[0]), len(formula.names) * len(objective.parts)
    score = float(objective.description_length(loss, size, structure))
    return Candidate(
        expr, dict(zip(formula.names, fits.values[0].tolist(), strict=True)), loss, structure, score
    )
