"""Fitting given differential equations, with no need for starting values."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from biosym._errors import InputError, unknown_name
from biosym._expressions import Expr, identifiers, parse, symbol
from biosym._inference.verdicts import Verdict
from biosym._input.formulas import check_names, read_limits, read_mapping, read_numbers
from biosym._input.settings import fit_options, search_settings
from biosym._kernels.projection import MAX_PARAMETERS
from biosym._records import Options, Settings
from biosym.ode._courses import Courses
from biosym.ode._estimating import PATIENCE, estimate
from biosym.ode._intake import gather, has_names, read_courses, state_columns
from biosym.ode._judging import objection
from biosym.ode._naming import name_of
from biosym.ode._records import Study
from biosym.ode._restarting import Problem, best_of_many
from biosym.ode._scatter import scatter
from biosym.ode._shooting import Shooting, load_integrator
from biosym.ode._smoothing import smooth
from biosym.ode._system import Findings, System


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
    if (
        not isinstance(equations, Mapping)
        or not equations
        or not all(isinstance(e, str) for e in equations.values())
    ):
        raise InputError(
            'Give the equations as a mapping from each state to its formula, such as {"x": "-k*x"}.'
        )
    table, clock, runs, drivers = gather(X, t, time, run, inputs)
    exprs = [parse(text, [*equations, *map(str, table.columns)]) for text in equations.values()]
    taken = [clock, *runs, *drivers]
    columns = _observed(equations, table, X, states, taken)
    written = list(dict.fromkeys(name for expr in exprs for name in expr.symbols()))
    others = [
        label for label in table.columns if label not in columns.values() and has_names(X) or label in taken
    ]
    known = {name: label for label in others for name in (str(label), *identifiers([str(label)]))}
    own = {*equations, *identifiers(equations)}
    used = {
        name: label for name, label in ({"t": clock} | known).items() if name in written and name not in own
    }
    courses = read_courses(table, clock, runs, columns, used)
    renamed = {old: symbol(new) for old, new in zip(courses.columns, courses.variables, strict=True)}
    exprs = [expr.substitute(renamed) for expr in exprs]
    names = list(dict.fromkeys(n for expr in exprs for n in expr.symbols() if n not in courses.variables))
    if len(names) > MAX_PARAMETERS:
        raise InputError(f"The equations have {len(names)} parameters; the limit is {MAX_PARAMETERS}.")
    held, notes = _held(read_mapping("initial", initial), exprs, courses)
    starts = read_numbers("start", start)
    ends = {name: read_limits(name, pair) for name, pair in read_mapping("bounds", bounds).items()}
    ends |= {name: (value, value) for name, value in read_numbers("fixed", fixed).items()}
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
    free = smooth(courses)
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
    shooting, limits, solution = best_of_many(
        problem, shooting, free, options, np.random.default_rng(settings.seed), settings.effort
    )
    values = dict(zip(problem.names, solution.values.tolist(), strict=True))
    fit = (
        estimate(shooting, problem.exprs, values, limits, solution.paths)
        if solution.loss < math.inf
        else None
    )
    if fit is None:
        raise InputError(
            "From every start that was tried, the equations blow up, are undefined or are too stiff to simulate. "
            "Check their signs, and give plausible values with start and initial."
        )
    fit = replace(fit, name=name_of(fit, courses, solution.paths))
    if not shooting.whole:
        notes.append(f"No fit followed whole runs, so they were fitted in {len(shooting.firsts)} stretches.")
    known = tuple((*place, value) for place, value in held.items())
    study = Study(courses, shooting.noise, positive, tuple(shooting.pieces), known, None, tuple(notes))
    verdict = objection(
        fit, shooting, free.residuals, float(free.freedom.sum() * courses.seen.any(axis=0).sum())
    )
    verdict = verdict or Verdict("adequate", "The equations fit with no sign of misfit.")
    return System(fit, study, Findings([fit], [fit], [1.0], verdict))


def _observed(
    equations: Mapping[str, str], table: Any, X: Any, states: Any, taken: Sequence[Hashable]
) -> dict[str, Hashable | None]:
    """Each state's column, or None."""
    if states is None and not has_names(X):
        width = sum(label not in taken for label in table.columns)
        if width != len(equations):
            raise InputError(
                f"X has {width} columns for {len(equations)} equations. Say which states they hold with states."
            )
        states = list(equations)
    columns = state_columns(table, X, states, taken)
    # A word may differ in case from its column, but a letter may not: S and s are often two things.
    spellings = {name.casefold(): name for name in equations if len(name) > 1}
    matched: dict[str, Hashable] = {}
    for name, label in columns.items():
        plain = name if name in equations else identifiers([name])[0]
        other = spellings.get(plain.casefold(), plain)
        matched[plain if plain in equations or other in columns else other] = label
    columns = matched
    for name in columns if states is not None else ():
        if name not in equations:
            raise InputError(
                f"{unknown_name('equation for', name, equations)} {_mapping_hint(equations, name)}"
            )
    if not any(name in equations for name in columns):
        raise InputError(f"No column is named like a state. {_mapping_hint(equations, next(iter(columns)))}")
    return {name: columns.get(name) for name in equations}


def _mapping_hint(equations: Mapping[str, str], column: str) -> str:
    state = list(equations)[-1]
    return f"Match them with states={{{state!r}: {column!r}}} (--state {state}={column} on the command line)."


def _held(
    initial: Mapping[str, Any], exprs: Sequence[Expr], courses: Courses
) -> tuple[dict[tuple[int, int], float], list[str]]:
    """The initial values that are not fitted: those given, and 0 for a state that no reading depends on."""
    held, notes, runs = {}, [], courses.runs
    felt = {state for state, seen in zip(courses.states, courses.seen.T, strict=True) if seen.any()}
    if hidden := [state for state in courses.states if state not in felt]:
        notes.append(f"Not observed: {', '.join(hidden)}.")
    for _ in courses.states:
        felt |= {
            name
            for state, expr in zip(courses.states, exprs, strict=True)
            if state in felt
            for name in expr.symbols()
        }
    names = list(courses.columns[: len(courses.states)])
    for name in initial:
        if name not in names:
            raise unknown_name("state", name, names)
    for state, name in enumerate(names):
        if name not in initial and courses.states[state] in felt:
            continue
        if name not in initial:
            notes.append(f"No reading depends on {name}, so it starts from 0.")
        given = initial.get(name, 0.0)
        if not isinstance(given, Mapping):
            values = [given] * len(runs) if np.ndim(given) == 0 else list(given)
            if len(values) != len(runs):
                raise InputError(
                    f"initial gives {name!r} {len(values)} values, but there are {len(runs)} runs."
                )
            given = dict(zip(runs, values, strict=True))
        for label, value in given.items():
            if str(label) not in runs:
                raise unknown_name("run", label, runs)
            held[runs.index(str(label)), state] = read_numbers("initial", {name: value})[name]
    return held, notes
