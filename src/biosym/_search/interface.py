"""What a search strategy is given, and what it returns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Protocol

from biosym._expressions import Expr
from biosym._model.candidate import Breach, Candidate
from biosym._model.objective import Objective
from biosym._search.budget import Budget

WORK_PER_SECOND = 4e9  # node evaluations, roughly, on one current core


def ranked(candidates: Iterable[Candidate | None]) -> list[Candidate]:
    """Those that could be fitted, best first, and each formula once."""
    distinct: dict[Expr, Candidate] = {}
    for each in sorted((c for c in candidates if c and c.score < math.inf), key=lambda c: c.score):
        distinct.setdefault(each.expr, each)
    return list(distinct.values())


@dataclass(frozen=True, eq=False)
class Task:
    """`inputs` name the objective's columns. `seeds` are earlier candidates, from any objective on them.

    `surprises` is a prior, in nats. A function's replaces its own cost, an operator's adds to it, and
    that of "sin(cos)" adds where cos lies directly inside sin. Infinity means never.

    `breach` tells how far each fitted program is from the user's constraints, as a share of the response's
    size. Only one with 0 may enter a hall of fame.
    """

    objective: Objective
    inputs: Sequence[str]
    operators: Sequence[str]
    budget: Budget
    seed: int = 0
    workers: int | Executor = 1
    seeds: Sequence[Candidate] = ()
    surprises: Mapping[str, float] | None = None
    breach: Breach | None = None
    pure_constants: bool = False  # they depend on no unit, and so are often round numbers


class Strategy(Protocol):
    def default_work(self, rows: int, inputs: int) -> float:
        """The budget at effort 1, in node evaluations."""

    def search(self, task: Task) -> list[Candidate]:
        """The leading candidates, best first. On Ctrl-C it marks the budget and returns those found so far."""
