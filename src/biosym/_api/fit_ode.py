"""Fitting given differential equations, with no need for starting values."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from biosym._api.arguments.courses import for_courses
from biosym._api.arguments.equations import held_values, read_equations
from biosym._api.arguments.formulas import check_names, read_limits, read_mapping, read_numbers
from biosym._api.arguments.settings import fit_options, search_settings
from biosym._errors import InputError
from biosym._inference.findings import conclude
from biosym._inference.ranking import Ranking, Rival
from biosym._inference.system_fit import best_system, objection
from biosym._inference.system_starts import Stated
from biosym._kernels.projection import MAX_PARAMETERS
from biosym._model.dynamics.shooting import load_integrator
from biosym._results.system import System
from biosym._search.systems.naming import naming_of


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
    group: str | None = None,
    shared: str | Iterable[str] | None = None,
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
    group, shared: a column that sorts the runs into treatments, and the parameters that those have in common.
    effort: multiplies the number of starts.
    """
    settings, options = (
        search_settings("plain", seed, effort, None, False),
        fit_options(noise, robust, group, shared),
    )
    starts = read_numbers("start", start)
    ends = {name: read_limits(name, pair) for name, pair in read_mapping("bounds", bounds).items()}
    ends |= {name: (value, value) for name, value in read_numbers("fixed", fixed).items()}
    exprs, courses = read_equations(equations, X, t, time, run, states, inputs, group, {*starts, *ends})
    names = list(dict.fromkeys(n for expr in exprs for n in expr.symbols() if n not in courses.variables))
    if len(names) > MAX_PARAMETERS:
        raise InputError(f"The equations have {len(names)} parameters; the limit is {MAX_PARAMETERS}.")
    held, notes = held_values(read_mapping("initial", initial), exprs, courses)
    check_names([*starts, *ends], names)
    limits = np.array([ends.get(name, (-math.inf, math.inf)) for name in names]).reshape(-1, 2).T
    courses, options = replace(courses, notes=(*courses.notes, *notes)), for_courses(options, courses)
    load_integrator()
    with np.errstate(all="ignore"):
        fit = best_system(Stated(exprs, names, starts, limits), courses, held, options, settings)
        fit = replace(fit, problem=replace(fit.problem, naming=naming_of(fit.predictor, fit.table)))
    stretches, remarks = fit.predictor.stretches, []
    if not stretches.whole:
        remarks.append(
            f"No fit followed whole runs, so they were fitted in {len(stretches.firsts)} stretches."
        )
    findings = conclude(Ranking([Rival.of(fit)], objection=objection(fit)), None, options, remarks)
    return System(findings.best, findings)
