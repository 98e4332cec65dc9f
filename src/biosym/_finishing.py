"""From a search's candidates to the fits on the front."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from biosym._expressions.derivatives import jacobian
from biosym._expressions.numbers import rounded_values
from biosym._fitting.objective import Objective
from biosym._fitting.poles import has_pole
from biosym._records import Data, Fit
from biosym._search.interface import Candidate

# Past the best, a model stays on the front only while the data leave room for it.
_NATS_PAST_THE_BEST = 5.0
_MODELS_PAST_THE_BEST = 2


def choose_front(candidates: list[Candidate], data: Data) -> tuple[list[Candidate], Candidate]:
    """The front, simplest first, and the best on it. The candidates come best first."""

    @cache
    def sound(candidate: Candidate) -> bool:
        return not has_pole(candidate.expr, candidate.values, data.inputs, data.X)

    best = next(filter(sound, candidates))
    size = best.expr.size()
    simpler = [c for c in candidates if c.expr.size() < size and c.loss > best.loss * (1 + 1e-6)]
    larger = [
        c for c in candidates if c.expr.size() > size and 0 <= c.score - best.score < _NATS_PAST_THE_BEST
    ]
    before = _staircase(simpler, np.inf, sound)
    return [*before, best, *_staircase(larger, best.loss, sound)[:_MODELS_PAST_THE_BEST]], best


def _staircase(
    candidates: Iterable[Candidate], loss: float, sound: Callable[[Candidate], bool]
) -> list[Candidate]:
    steps: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda c: (c.expr.size(), c.loss)):
        longer = not steps or candidate.expr.size() > steps[-1].expr.size()
        if longer and candidate.loss < loss * (1 - 1e-6) and sound(candidate):
            steps.append(candidate)
            loss = candidate.loss
    return steps


def to_fit(candidate: Candidate, objective: Objective, data: Data) -> Fit:
    values = candidate.values
    if candidate.loss <= objective.floor:
        values = rounded_values(candidate.expr, values, data.bindings(), 1e-10 * np.abs(data.y).max())
    fitted, slopes = jacobian(candidate.expr, data.bindings() | values, list(values))
    slopes = objective.whiten(slopes)
    norms = np.linalg.norm(slopes, axis=0)
    norms[norms == 0] = 1.0
    slopes /= norms
    variance = candidate.loss / max(objective.size - len(values), 1)
    covariance = variance * np.linalg.pinv(slopes.T @ slopes, hermitian=True) / np.outer(norms, norms)
    rmse = float(np.sqrt(np.mean((data.y - fitted) ** 2)))
    return Fit(candidate.expr, values, covariance, candidate.loss, rmse, candidate.score)
