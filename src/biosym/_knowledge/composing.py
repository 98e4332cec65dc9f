"""What the searches within a search share: writing their finds into a larger formula, and scoring that."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import count
from string import ascii_lowercase

import numpy as np

from biosym._expressions import Expr, symbol
from biosym._fitting.formulas import Formula
from biosym._fitting.objective import Effort
from biosym._search.interface import Candidate, Task

_REFIT = Effort(starts=1, probes=1, steps=60, tolerance=1e-10)


def letters(taken: Collection[str]) -> Iterator[str]:
    names = (letter + str(n or "") for n in count() for letter in ascii_lowercase if letter not in "eijlo")
    return (name for name in names if name not in taken)


def lettered(expr: Expr, values: Mapping[str, float], kept: Collection[str]) -> tuple[Expr, dict[str, float]]:
    """The formula with all but the `kept` symbols named a, b, c ... in reading order."""
    names = dict(zip((name for name in expr.symbols() if name not in kept), letters(kept), strict=False))
    renamed = expr.substitute({old: symbol(new) for old, new in names.items()})
    return renamed, {names.get(name, name): values[name] for name in expr.symbols() if name in values}


def fitted(expr: Expr, values: Mapping[str, float], structure: float, task: Task) -> Candidate:
    formula, objective = Formula(expr, task.inputs), task.objective
    fits = formula.fit(objective, np.array([values[name] for name in formula.names]), _REFIT)
    loss, size = float(fits.losses[0]), len(formula.names) * len(objective.parts)
    score = float(objective.description_length(loss, size, structure))
    return Candidate(
        expr, dict(zip(formula.names, fits.values[0].tolist(), strict=True)), loss, structure, score
    )


def best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    distinct: dict[Expr, Candidate] = {}
    for each in sorted((each for each in candidates if each.score < math.inf), key=lambda each: each.score):
        distinct.setdefault(each.expr, each)
    return list(distinct.values())
