"""Finished fits in order of merit, and the front among them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from biosym._model.likelihood import Likelihood
from biosym._records import Fit

# Past the best, a model stays on the front only while the data leave room for it.
_NATS_PAST_THE_BEST = 5.0
_MODELS_PAST_THE_BEST = 2


@dataclass(frozen=True)
class Ranking:
    """Distinct fits, best first. `compared` pairs each user's formula with the one of them that is its form.

    `objection` says which constraint the data contradict, if any.
    """

    likelihood: Likelihood
    fits: list[Fit]
    compared: list[tuple[Fit, Fit]]
    objection: str = ""

    def front(self) -> list[Fit]:
        """Simplest first, each with a lower loss than the last, and with the best among them."""
        best = self.fits[0]
        size = best.form.expr.size()
        simpler = [f for f in self.fits if f.form.expr.size() < size and f.loss > best.loss * (1 + 1e-6)]
        larger = [
            f for f in self.fits if f.form.expr.size() > size and f.score - best.score < _NATS_PAST_THE_BEST
        ]
        return [*staircase(simpler), best, *staircase(larger, best.loss)[:_MODELS_PAST_THE_BEST]]


def staircase(fits: Iterable[Fit], loss: float = math.inf, sound: Callable[[Fit], bool] = bool) -> list[Fit]:
    steps: list[Fit] = []
    for size, fit in sorted(
        ((fit.form.expr.size(), fit) for fit in fits), key=lambda each: (each[0], each[1].loss)
    ):
        longer = not steps or size > steps[-1].form.expr.size()
        if longer and fit.loss < loss * (1 - 1e-6) and sound(fit):
            steps.append(fit)
            loss = fit.loss
    return steps
