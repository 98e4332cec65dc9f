"""The best fit of given differential equations, and what can be wrong with a system's fit alone."""

import math

import numpy as np

from biosym._errors import InputError
from biosym._inference import thresholds
from biosym._inference.fit import Fit
from biosym._inference.groups import check_shared, share
from biosym._inference.hypotheses import STATED_COST
from biosym._inference.noise import choose_noise
from biosym._inference.solver import solve
from biosym._inference.system_starts import Stated, best_of_many, first_target, plain_about
from biosym._model.dynamics.courses import Courses
from biosym._model.dynamics.dynamic import Dynamic
from biosym._model.dynamics.shooting import Shooting
from biosym._model.dynamics.smoothing import smooth
from biosym._model.dynamics.stretches import Held, Stretches
from biosym._model.problem import Problem
from biosym._model.settings import Options, Settings

_RUNAWAY = 20  # times the largest reading


def best_system(
    stated: Stated, courses: Courses, held: Held, options: Options, settings: Settings
) -> Fit[Dynamic]:
    """Under the noise model that it calls for."""
    free = smooth(courses, options.robust)
    whole = Stretches(courses, free.positive & courses.seen.any(axis=0), None, held)
    shooting = Shooting(whole, first_target(whole, free, options))
    unknowns = whole.nuisances + int(np.sum(stated.bounds[0] < stated.bounds[1]))
    if unknowns > shooting.size:
        raise InputError(
            f"There are {shooting.size} readings for {unknowns} unknown parameters and initial values. "
            "Add readings, or give some of the values with fixed or initial."
        )
    random, fit = np.random.default_rng(settings.seed), None
    stretches, found = best_of_many(stated, shooting, free, options, random, settings.effort)
    if found.loss < math.inf:
        ends = dict(zip(stated.names, map(tuple, stated.bounds.T.tolist()), strict=True))
        system = Dynamic(
            tuple(stated.exprs),
            dict(zip(stated.names, found.values.tolist(), strict=True)),
            stretches,
            bounds={
                name: (low, high)
                for name, (low, high) in ends.items()
                if low < high and np.isfinite([low, high]).any()
            },
            held=frozenset(name for name, (low, high) in ends.items() if low == high),
        )
        plain = plain_about(stretches, found.paths)
        fit = solve(Problem(plain, system, STATED_COST), system.table(found.values, found.paths))
        fit = choose_noise(plain, [fit], options)
    if not fit or runs_away(fit):
        raise InputError(
            "From every start that was tried, the equations blow up, are undefined or are too stiff to simulate. "
            "Check their signs, and give plausible values with start and initial."
        )
    check_shared(fit, options.shared)
    return share(fit, options.shared)


def runs_away(fit: Fit[Dynamic]) -> bool:
    """Whether the equations blow up, in a stretch or over a whole run."""
    data, courses = fit.likelihood.all_rows, fit.predictor.courses
    if fit.loss == math.inf or fit.predictor.stretches.whole:
        return fit.loss == math.inf
    largest = (np.fmax.reduce(np.abs(courses.readings)) + courses.scales)[data.outputs]
    return not np.all(np.abs(fit.predictor.shown(data, fit.table)) < _RUNAWAY * largest)


def objection(fit: Fit[Dynamic]) -> str:
    """To equations that follow only stretches, and those not closely."""
    exact, outputs = fit.likelihood.exact, fit.problem.data.outputs[fit.problem.data.noisy]
    if fit.predictor.stretches.whole:
        return ""
    spread = sum(exact.subset(np.flatnonzero(outputs == each)).spread for each in np.unique(outputs))
    if fit.loss < thresholds.FOLLOWED * spread:
        return ""
    return "No equations follow whole runs, so a state, an input or chance is probably at work."
