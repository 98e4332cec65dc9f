"""Under constraints, only shapes that pass the check on the grid become leaders."""

import math
from collections import Counter

from biosym._model.objective import Objective
from biosym._search.interface import Breach
from biosym._search.shapes.leaders import Leaders
from biosym._search.shapes.screening import Results

_LOOKED_AT = 3  # times as many as are kept
_HANDICAP = 2.0  # nats


def keep_allowed(
    leaders: Leaders, results: Results, per_level: int, breach: Breach, objective: Objective
) -> None:
    """A level's best that fails is still a parent, set back by about what the constraints would cost it."""
    best = results.best_of_each_level(_LOOKED_AT * per_level)
    if not best:
        return
    sizes = breach(results.batch.programs.select(results.children[best]))
    kept: Counter[int] = Counter()
    queued: set[int] = set()
    for i, size, level, score in zip(
        best, sizes.tolist(), results.levels[best].tolist(), results.scores[best].tolist(), strict=True
    ):
        if kept[level] == per_level or not leaders.admits(score, level):
            continue
        if not size:
            kept[level] += 1
            leaders.add(results.entry(i))
        elif not kept[level] and level not in queued:
            queued.add(level)
            misfit = min(size, 1.0) ** 2 * objective.spread / max(results.losses[i], objective.floor)
            leaders.queue(results.entry(i), _HANDICAP + 0.5 * objective.size * math.log1p(misfit))
