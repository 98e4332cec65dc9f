"""Estimating the noise again, from what fitted equations leave."""

import math
from dataclasses import replace

import numpy as np

from biosym._model.dynamics.records import Scatter
from biosym._model.dynamics.scatter import scatter
from biosym._model.dynamics.shooting import SCREEN, Equations, Shooting, Solution
from biosym._records import Options

_FLATTERY = 15.0  # nats, when as many numbers are fitted as are left over
_ENOUGH_TO_TELL = 80  # readings; with more, a fit barely depends on its weights
_CONVERGED = SCREEN._replace(steps=200, nats=1e-3)  # a fit that stops halfway would speak against its noise


def renoised(shooting: Shooting, equations: Equations, solution: Solution, options: Options) -> Scatter:
    """The noise that these equations leave. With few readings, each kind is judged at its own fit."""
    courses, independent = shooting.courses, np.zeros(len(shooting.noise.carry))

    def settled(kind: str, rounds: int) -> Scatter:
        # The correlation is read off a fit that assumes none; otherwise the two would feed on each other.
        noise, fit = shooting.noise, solution
        for turn in range(rounds + 1):
            if turn or noise.carry.any():
                descent = _CONVERGED if rounds else SCREEN
                refit = shooting.changed(noise._replace(carry=independent)).fit(
                    equations, fit.values, fit.paths, descent
                )
                fit = refit if refit.loss < math.inf else fit
            noise = scatter(
                courses, fit.paths, courses.readings - fit.paths, replace(options, noise=kind), shooting.whole
            )
        return noise

    first = settled(options.noise, 0)
    if options.noise != "auto" or shooting.size > _ENOUGH_TO_TELL:
        return first
    choices = [settled(kind, 2) for kind in dict.fromkeys(["constant", "proportional", first.kind])]
    # Uneven weights let a fit pass through its heaviest readings, which then seem to bear those weights out.
    fitted = shooting.nuisances + len(solution.values)
    flattery = _FLATTERY * fitted / max(shooting.size - fitted, 1)
    choices = [noise._replace(cost=noise.cost + flattery * (noise.kind != "constant")) for noise in choices]
    return min(choices, key=lambda noise: noise.cost)
