"""Finding the best fit of given equations: many starts, on short segments first where the states are known."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biosym._expressions import Expr
from biosym._inference.noise import choose_noise
from biosym._inference.solver import solve
from biosym._model.dynamics.draws import draw, match_slopes
from biosym._model.dynamics.ladder import follows, ladder
from biosym._model.dynamics.shooting import SCREEN, Shooting, Solution, Target, compile_equations, free_limits
from biosym._model.dynamics.smoothing import Smooth
from biosym._model.dynamics.stretches import Stretches
from biosym._model.likelihood import Likelihood
from biosym._model.noise import possible_kind
from biosym._model.predictor import Given
from biosym._model.problem import Problem
from biosym._model.scatter import noise_about
from biosym._model.settings import Options

_STARTS = 12
_STARTS_IN_THE_DARK = 150  # with unobserved states
_LEADERS = 6
_FOR_A_NEGATIVE_VALUE = 2.0  # nats; with unobserved states, a mirror image often fits as well


class Stated(NamedTuple):
    """A user's equations. `bounds` has a row of lows and one of highs, which are equal for a fixed parameter."""

    exprs: Sequence[Expr]
    names: Sequence[str]
    start: dict[str, float]
    bounds: np.ndarray


def plain_about(stretches: Stretches, paths: np.ndarray) -> Likelihood:
    """Constant noise, of the size that each state shows about the paths."""
    return Likelihood(
        stretches.data, noise_about(stretches.data, paths.ravel()[stretches.data.rows], "constant")
    )


def likelihood_about(stretches: Stretches, paths: np.ndarray, options: Options) -> Likelihood:
    """The noise that some paths leave, with no refit. Correlation shows only about whole runs."""
    courses, plain = stretches.courses, plain_about(stretches, paths)
    # A first reading that stands apart could be a quick transient, which the equations have yet to follow.
    data = plain.data
    anchors = np.zeros(courses.readings.size)
    anchors[data.rows[np.diff(data.series, prepend=-1) > 0]] = 1.0
    given = Given(paths.ravel(), anchors * ~courses.false_starts.ravel(), len(courses.states))
    fit = solve(Problem(plain, given), np.zeros((data.curve_count, given.outputs)))
    kind = possible_kind(options.noise, fit.means) if options.noise == "proportional" else options.noise
    likelihood = (choose_noise(plain, [fit], replace(options, noise=kind)) or fit).likelihood
    return likelihood if stretches.whole else likelihood.changed(correlations=(0.0,))


def first_target(stretches: Stretches, free: Smooth, options: Options) -> Target:
    """From the smoothed readings, whose residuals tell nothing of correlation."""
    courses = stretches.courses
    paths = np.where(courses.seen, courses.readings - free.residuals, free.paths)
    paths = np.where(free.positive & (paths <= 0), free.paths, paths)
    target = Target.steering(courses, likelihood_about(stretches, paths, options))
    return target._replace(carry=np.zeros(len(courses.states)))


def best_of_many(
    stated: Stated,
    whole: Shooting,
    free: Smooth,
    options: Options,
    random: np.random.Generator,
    effort: float,
) -> tuple[Stretches, Solution]:
    """The longest stretches that the equations can follow, and the best solution on them."""
    courses = whole.courses
    hidden = ~np.logical_or.reduceat(courses.seen, courses.edges[:-1])
    starts, paths = _starts(stated, whole, free, hidden, random, effort)
    program = compile_equations(stated.exprs, courses.variables, stated.names, np.empty((4, 0)))

    def limits(values: np.ndarray, geometric: bool = False) -> np.ndarray:
        table = free_limits(values)
        table[:2], table[3] = stated.bounds, geometric & (values != 0)
        return table

    def fit(
        shooting: Shooting, values: np.ndarray, paths: np.ndarray, steps: int, geometric: bool = False
    ) -> Solution:
        equations = program._replace(limits=limits(values, geometric))
        return shooting.fit(equations, values, paths, SCREEN._replace(steps=steps))

    def leaders(solutions: Sequence[Solution]) -> list[Solution]:
        def cost(each: Solution) -> float:
            negative = np.any(each.values < 0) or np.any(each.paths[courses.edges[:-1]][hidden] < 0)
            return whole.score(each.loss, 0) + _FOR_A_NEGATIVE_VALUE * negative

        fitted = [each for each in solutions if each.loss < math.inf]
        return sorted(fitted, key=cost)[:_LEADERS] or [solutions[0]]

    rungs = [whole.stretches.pieces] if hidden.any() else ladder(courses, free.freedom)
    for patience in (1, whole.stretches.patience):
        shooting = whole.cut(rungs[0], patience)
        # Most starts move by factors, and so keep their signs, as rate constants should.
        tried = list(zip(starts, paths, strict=True))[: len(starts) if patience == 1 else 2 * _STARTS]
        best = leaders([fit(shooting, *start, 25, place % 4 < 3) for place, start in enumerate(tried)])
        if best[0].loss < math.inf:
            break
    else:
        return whole.stretches, best[0]
    shooting = whole.cut(rungs[0])
    best = leaders([fit(shooting, each.values, each.paths, 100) for each in best])
    for pieces in rungs[1:]:
        longer = whole.cut(pieces)
        found = leaders([fit(longer, each.values, each.paths, 60) for each in best])
        # Equations that miss even short segments are still fitted to whole runs; only chaos is spared that.
        chaotic = shooting.variance(best[0]) * shooting.size < 0.02 * shooting.spread
        if found[0].loss == math.inf or (chaotic and not follows(shooting, best[0], longer, found[0], True)):
            break
        shooting, best = longer, found
    # Other weights may favour another valley.
    likelihood = likelihood_about(shooting.stretches, best[0].paths, replace(options, robust=False))
    shooting = shooting.aimed(Target.steering(courses, likelihood))
    again = leaders([fit(shooting, each.values, each.paths, 60) for each in best[:3]])
    return shooting.stretches, again[0] if again[0].loss < math.inf else best[0]


def _starts(
    stated: Stated,
    whole: Shooting,
    free: Smooth,
    hidden: np.ndarray,
    random: np.random.Generator,
    effort: float,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Rows of parameter values, and for each the paths that its initial values are read from."""
    courses, names = whole.courses, stated.names
    count = math.ceil(effort * (_STARTS_IN_THE_DARK if hidden.any() else _STARTS))
    unseen = courses.seen.sum(axis=0) == 0
    sizes = courses.scales * np.where(unseen, 10 ** random.uniform(-1, 1.5, (count, len(unseen))), 1.0)
    for (_, state), value in whole.stretches.held.items():
        sizes[:, state] = abs(value) if unseen[state] and value else sizes[:, state]
    drivers = np.sqrt(np.mean(courses.driven**2, axis=0))
    levels = np.hstack([sizes, np.tile(np.where(drivers > 0, drivers, 1.0), (count, 1))])
    starts = draw(
        stated.exprs, names, dict(zip(courses.variables, levels.T, strict=True)), courses.span, random
    )
    rows = hidden[courses.run_of]
    guesses = sizes * np.where(random.random(sizes.shape) < 0.3, 0.02, 1.0)
    paths = [np.where(rows, guess, free.paths) if hidden.any() else free.paths for guess in guesses]
    fixed = {name: low for name, (low, high) in zip(names, stated.bounds.T, strict=True) if low == high}
    moving = [name for name in names if name not in fixed]
    if moving and not unseen.any():
        exprs = [expr.substitute(fixed) for expr in stated.exprs]
        known = ~rows.any(axis=1) | rows.any(axis=1).all()
        variables = dict(zip(courses.variables, courses.points(free.paths)[known].T, strict=True))
        matched = match_slopes(exprs, moving, variables, free.slopes[known], courses.span, random, 48)[0]
        places = [list(names).index(name) for name in moving]
        starts[: (count + 1) // 2, places] = np.resize(matched[::3], ((count + 1) // 2, len(moving)))
    for name, value in stated.start.items():
        starts[::2, list(names).index(name)] = value
    return np.clip(starts, *stated.bounds), paths
