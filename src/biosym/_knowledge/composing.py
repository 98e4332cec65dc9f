"""What the searches within a search share: merging their finds."""

import math
from collections.abc import Iterable

from biosym._expressions import Expr
from biosym._search.interface import Candidate


def best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    distinct: dict[Expr, Candidate] = {}
    for each in sorted((each for each in candidates if each.score < math.inf), key=lambda each: each.score):
        distinct.setdefault(each.expr, each)
    return list(distinct.values())
