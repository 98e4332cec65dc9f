"""Parameters that no amount of such readings could determine, as `a` and `b` in `a*b*x`."""

import math
from itertools import product

import numpy as np

from biosym._model.dynamics.draws import draw
from biosym._model.dynamics.records import SystemFit
from biosym._model.dynamics.shooting import (
    SIMULATE,
    Shooting,
    compile_equations,
    free_limits,
    unit_covariance,
)

_REDUNDANT = 1e9  # times the variance that a parameter would have alone; finite differences reach about 1e12
_DRAWS = 12


def undetermined(
    shooting: Shooting, fit: SystemFit, paths: np.ndarray, random: np.random.Generator
) -> list[str]:
    """Those whose effect the other parameters and the initial values can undo, whatever their values.

    One that is redundant only at the fit, as a Km far above every reading is, may still have a bound.
    """
    courses, names, (low, high) = shooting.courses, list(fit.values), fit.limits[:2]
    moving = low < high
    known = {
        place: fit.initial[place] for place in product(range(len(courses.runs)), range(len(courses.states)))
    }
    held = Shooting(courses, shooting.noise, shooting.positive, shooting.pieces, known, shooting.patience)
    program = compile_equations(fit.exprs, courses.variables, names, fit.limits)

    def redundant(values: np.ndarray) -> np.ndarray:
        equations = program._replace(limits=free_limits(values))
        free, alone = (each.fit(equations, values, paths, SIMULATE) for each in (shooting, held))
        if max(free.loss, alone.loss) == math.inf:
            return moving
        effects = np.diag(alone.curvature)
        inflation = effects * np.diag(unit_covariance(free.curvature * np.outer(moving, moving)))
        return moving & ((effects == 0) | (inflation > _REDUNDANT))

    suspects = redundant(np.array(list(fit.values.values())))
    sizes = np.sqrt(np.mean(courses.points(paths) ** 2, axis=0))
    levels = {name: np.full(_DRAWS, size or 1.0) for name, size in zip(courses.variables, sizes, strict=True)}
    for values in draw(fit.exprs, names, levels, courses.span, random) if suspects.any() else ():
        suspects = suspects & redundant(np.clip(values, low, high))
    # A bound on one of them, other than its sign, bounds the rest too.
    ends = fit.limits[:2, suspects]
    return [] if np.any(np.isfinite(ends) & (ends != 0)) else [names[i] for i in np.flatnonzero(suspects)]
