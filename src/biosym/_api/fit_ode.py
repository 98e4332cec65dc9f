"""Fitting given differential equations, with no need for starting values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from biosym._api.arguments.equations import held_values, read_equations
from biosym._api.arguments.formulas import check_names, read_limits, read_mapping, read_numbers
from biosym._api.arguments.settings import fit_options, search_settings
from biosym._errors import InputError
from biosym._inference.system_starts import Problem, best_of_many
from biosym._inference.verdicts import Verdict
from biosym._kernels.projection import MAX_PARAMETERS
from biosym._model.dynamics.courses import Courses
from biosym._model.dynamics.estimating import PATIENCE, estimate
from biosym._model.dynamics.identifying import undetermined
from biosym._model.dynamics.judging import objection
from biosym._model.dynamics.records import Study
from biosym._model.dynamics.scatter import scatter
from biosym._model.dynamics.shooting import Shooting, load_integrator
from biosym._model.dynamics.smoothing import smooth
from biosym._records import Options, Settings
from biosym._results.system import Findings, System
from biosym._search.systems.naming import name_of


def fit_ode(
    equations: Mapping[str, str],
    X: Any,
    t: Any = None,
    *,
    time: str | None = None,
    run: str | Sequence[str] | None = None,
    states: str | Sequence[str] | Mapping[str, str] | None = None,
    inputs: str | Sequence[str] | Mapping[str, Any] | None = None,
    initial: Mapping[str, float | Sequence[float] | Mapping[str, float]] | None = None,
    start: Mapping[str, float] | None = None,
    fixed: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    noise: str = "auto",
    robust: bool = True,
    seed: int = 0,
    effort: float = 1.0,
) -> System:
    """Fit given equations, such as `{"S": "-b*S*I", "I": "b*S*I - g*I"}`, to time courses.

    equations: each state's rate of change. A name that is no state, column or `t` is a parameter.
    X, t, time, run, inputs, noise, robust, seed: as for `discover_ode`.
    states: which states were measured. By default, those named like a table's columns, or an array's
        columns in the equations' order. Else a mapping such as `{"I": "in_bed"}`, or the states that an
        array's columns hold. The other states are unobserved.
    initial: initial values that are known, by state: one for all runs, a list, or a mapping by run.
    start, fixed, bounds: by parameter: a value to try first, one to hold, or a (low, high).
    effort: multiplies the number of starts.
    """
    settings, options = search_settings("plain", seed, effort, None, False), fit_options(noise, robust)
    starts = read_numbers("start", start)
    ends = {name: read_limits(name, pair) for name, pair in read_mapping("bounds", bounds).items()}
    ends |= {name: (value, value) for name, value in read_numbers("fixed", fixed).items()}
    exprs, courses = read_equations(equations, X, t, time, run, states, inputs, {*starts, *ends})
    names = list(dict.fromkeys(n for expr in exprs for n in expr.symbols() if n not in courses.variables))
    if len(names) > MAX_PARAMETERS:
        raise InputError(f"The equations have {len(names)} parameters; the limit is {MAX_PARAMETERS}.")
    held, notes = held_values(read_mapping("initial", initial), exprs, courses)
    check_names([*starts, *ends], names)
    limits = np.array([ends.get(name, (-math.inf, math.inf)) for name in names]).reshape(-1, 2).T
    problem = Problem(exprs, names, starts, limits)
    load_integrator()
    with np.errstate(all="ignore"):
        return _fitted(problem, courses, held, options, settings, notes)


def _fitted(
    problem: Problem,
    courses: Courses,
    held: dict[tuple[int, int], float],
    options: Options,
    settings: Settings,
    notes: list[str],
) -> System:
    free = smooth(courses, options.robust)
    positive = free.positive & courses.seen.any(axis=0)
    shooting = Shooting(
        courses, scatter(courses, free.paths, free.residuals, options, False), positive, None, held, PATIENCE
    )
    unknowns = shooting.nuisances + int(np.sum(problem.bounds[0] < problem.bounds[1]))
    if unknowns > shooting.size:
        raise InputError(
            f"There are {shooting.size} readings for {unknowns} unknown parameters and initial values. "
            "Add readings, or give some of the values with fixed or initial."
        )
    random = np.random.default_rng(settings.seed)
    shooting, limits, solution = best_of_many(problem, shooting, free, options, random, settings.effort)
    values = dict(zip(problem.names, solution.values.tolist(), strict=True))
    if solution.loss == math.inf or not (
        fit := estimate(shooting, problem.exprs, values, limits, solution.paths)
    ):
        raise InputError(
            "From every start that was tried, the equations blow up, are undefined or are too stiff to simulate. "
            "Check their signs, and give plausible values with start and initial."
        )
    open_ended = undetermined(shooting, fit, solution.paths, random)
    ends = dict(zip(problem.names, map(tuple, problem.bounds.T.tolist()), strict=True))
    fit = replace(
        fit, name=name_of(fit, courses, solution.paths), intervals={name: ends[name] for name in open_ended}
    )
    if open_ended:
        notes.append(
            f"Such readings cannot determine {', '.join(open_ended)}: other parameters or initial values can make "
            "up for any change. Give what is known with fixed or initial."
        )
    if not shooting.whole:
        notes.append(f"No fit followed whole runs, so they were fitted in {len(shooting.firsts)} stretches.")
    known = tuple((*place, value) for place, value in held.items())
    study = Study(courses, shooting.noise, positive, tuple(shooting.pieces), known, None, tuple(notes))
    verdict = objection(fit, shooting, free.residuals, free.freedom)
    verdict = verdict or Verdict("adequate", "The equations fit with no sign of misfit.")
    return System(fit, study, Findings([fit], [fit], [1.0], verdict))
