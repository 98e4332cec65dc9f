"""The last, precise fit of given equations, and the intervals of their parameters."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from biosym._expressions import Expr
from biosym._inference.profile import profile_interval
from biosym._model.dynamics.records import Study, SystemFit
from biosym._model.dynamics.shooting import (
    FINISH,
    PROFILE,
    Descent,
    Shooting,
    compile_equations,
    unit_covariance,
)

_RUNAWAY = 20  # times the largest reading
PATIENCE = 20  # a finished system may take this many times the steps that a candidate gets


def objective(study: Study) -> Shooting:
    held = {(run, state): value for run, state, value in study.held}
    return Shooting(study.courses, study.noise, study.positive, study.pieces, held, PATIENCE)


def estimate(
    shooting: Shooting,
    exprs: Sequence[Expr],
    values: Mapping[str, float],
    limits: np.ndarray,
    paths: np.ndarray,
    structure: float = 0.0,
    descent: Descent = FINISH,
) -> SystemFit | None:
    """None if the equations blow up, in a segment or over a whole run."""
    courses = shooting.courses
    equations = compile_equations(exprs, courses.variables, list(values), limits)
    largest = np.fmax.reduce(np.abs(courses.readings)) + courses.scales  # NaN for an unobserved state
    solution = whole = shooting.fit(equations, np.array(list(values.values())), paths, descent)
    if solution.loss < math.inf and not shooting.whole:
        whole = shooting.changed(pieces=[1] * len(courses.runs)).fit(
            equations, solution.values, solution.paths, descent._replace(steps=0)
        )
    if whole.loss == math.inf or np.any(np.abs(whole.paths) > _RUNAWAY * largest):
        return None
    counts = np.where(courses.seen.any(axis=0), courses.seen.sum(axis=0), np.nan)
    moving = limits[0] < limits[1]
    # A limit that the trajectory keeps to leaves no residual, and says nothing of the noise.
    idle = (courses.censoring != 0) & courses.counted & (courses.misses(solution.paths) == 0)
    dof = shooting.size - int(idle.sum()) - shooting.nuisances - int(moving.sum())
    covariance = np.zeros(solution.curvature.shape)
    spread = solution.loss / dof if dof > 0 else np.nan
    covariance[np.ix_(moving, moving)] = spread * unit_covariance(solution.curvature[np.ix_(moving, moving)])
    return SystemFit(
        exprs=tuple(exprs),
        values=dict(zip(values, solution.values.tolist(), strict=True)),
        covariance=covariance,
        limits=equations.limits,
        initial=whole.initial,
        restarts=solution.initial,
        loss=solution.loss,
        dof=dof,
        rmse=np.sqrt(np.sum(courses.misses(whole.paths) ** 2, axis=0) / counts),
        score=shooting.score(solution.loss, int(moving.sum()), structure),
    )


def interval(study: Study, fit: SystemFit, name: str) -> tuple[float, float]:
    """The 95% profile-likelihood interval, with the other parameters and the initial values refitted."""
    if name in fit.intervals:
        return fit.intervals[name]
    shooting, place = objective(study), list(fit.values).index(name)
    best = np.array(list(fit.values.values()))
    value, stderr = fit.values[name], math.sqrt(fit.covariance[place, place])
    if fit.dof > 0 and fit.loss < shooting.floor:
        # The misfit is then too near the integrator's own error to profile, and the model is linear on that scale.
        return value - 1.96 * stderr, value + 1.96 * stderr
    equations = compile_equations(fit.exprs, study.courses.variables, list(fit.values), fit.limits.copy())
    paths = np.zeros(study.courses.readings.shape)
    paths[shooting.firsts] = fit.restarts
    visited = {value: (best, paths)}

    def refit(held: float) -> float:
        equations.limits[:2, place] = held
        nearest = min(visited, key=lambda each: abs(each - held))
        values, paths = visited[nearest]
        starts = [values]
        # The others follow the held one, along the valley that the earlier fits or the covariance show.
        with np.errstate(all="ignore"):
            pull = (
                fit.covariance[place] / stderr**2 if nearest == value else (values - best) / (nearest - value)
            )
            power = (
                pull * value / best
                if nearest == value
                else np.log(values / best) / np.log(np.divide(nearest, value))
            )
            starts += [values + pull * (held - nearest), values * (held / np.float64(nearest)) ** power]
        starts = [each for each in starts if np.isfinite(each).all()]
        start = min(
            starts, key=lambda each: shooting.fit(equations, each, paths, PROFILE._replace(steps=0)).loss
        )
        solution = shooting.fit(equations, start, paths, PROFILE)
        if solution.loss < math.inf:
            visited[held] = solution.values, solution.paths
        return solution.loss

    low, high, _, geometric = fit.limits[:, place]
    # A search's own bounds only keep it from straying; they say nothing of the parameter.
    limits = (low, high) if study.settings is None else (-math.inf, math.inf)
    profile = partial(profile_interval, refit, value, stderr, fit.loss, fit.dof, limits)
    if value > 0 and (geometric or stderr > value):
        # A step of one standard error could leap the values near 0 that the data rule out, as for a large Km.
        ends = profile(positive=True)
        if geometric or ends[0] > 0:
            return ends
    return profile()
