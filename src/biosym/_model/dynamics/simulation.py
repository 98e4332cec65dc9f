"""Simulating a fitted system through SciPy, which also copes with stiffness."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from biosym._errors import InputError, unknown_name
from biosym._expressions import Expr, evaluate
from biosym._model.dynamics.courses import Courses, drive, knots

_TOLERANCE = 1e-9
_MOST_STEPS = 100_000
_BLOWN_UP = 1e150


def simulate(
    exprs: Sequence[Expr], courses: Courses, x0: Any, t: Any, inputs: Mapping[str, Any] | None
) -> np.ndarray:
    """The states at each time, from `x0` at the earliest. `exprs` have their numbers written in."""
    times = finite_numbers(t, "t").ravel()
    start = _start(x0, courses)
    if not len(times):
        return np.empty((0, len(start)))
    distinct, first, places = np.unique(times, return_index=True, return_inverse=True)
    used = {name for expr in exprs for name in expr.symbols()}
    drivers = {
        name: _driver(name, column, inputs or {}, times, first, courses.settings[i], courses.time)
        for i, (name, column) in enumerate(zip(courses.inputs, courses.columns[len(start) :], strict=True))
        if name in used
    }
    for name in inputs or {}:
        if name not in (*courses.inputs, *courses.columns[len(start) :]):
            raise unknown_name("input", name, courses.inputs)

    def slopes(time: float, states: np.ndarray) -> np.ndarray:
        driven = {name: driver(time) for name, driver in drivers.items()}
        # A state that has decayed may step just below zero, where a power or a logarithm of it is undefined.
        for each in (
            states,
            np.where(np.abs(states) < 1e-9 * courses.scales, np.abs(states) + 1e-300, states),
        ):
            bindings = dict(zip(courses.states, each, strict=True)) | driven
            result = np.array([evaluate(expr, bindings) for expr in exprs])
            if np.isfinite(result).all():
                break
        return result

    varying = any(callable(each) or np.ndim(each) for each in (inputs or {}).values())
    longest = float(np.median(np.diff(distinct))) if varying and len(distinct) > 1 else math.inf
    # Counted from 0, a first step can be as small as a tiny state needs without being lost to rounding.
    began = distinct[0]
    paths = _solve(
        lambda time, states: slopes(began + time, states), start, distinct - began, longest, courses.scales
    )
    return paths[places]


def _solve(
    slopes: Callable[[float, np.ndarray], np.ndarray],
    start: np.ndarray,
    times: np.ndarray,
    longest: float,
    scales: np.ndarray,
) -> np.ndarray:
    """NaN from where the solution blows up or leaves the equations' domain."""
    from scipy.integrate import LSODA

    paths, done = np.full((len(times), len(start)), np.nan), 1
    paths[0] = start
    least = 1e-13 * np.where(start != 0, np.minimum(np.abs(start), scales), scales)
    solver = LSODA(slopes, times[0], start, times[-1], max_step=longest, rtol=_TOLERANCE, atol=least)
    for _ in range(_MOST_STEPS + 2 * len(times)):
        if (
            done == len(times)
            or solver.step()
            or not np.all(np.abs(solver.y) < _BLOWN_UP)
            or not solver.step_size
        ):
            break
        reached = int(np.searchsorted(times, solver.t, "right"))
        if reached > done:
            paths[done:reached], done = solver.dense_output()(times[done:reached]).T, reached
    return paths


def finite_numbers(values: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds a missing or infinite value. Give a number in its place.")
    return array


def _start(x0: Any, courses: Courses) -> np.ndarray:
    if hasattr(x0, "keys") and any(isinstance(key, str) for key in x0.keys()):
        keys = [c if c in x0.keys() else s for s, c in zip(courses.states, courses.columns, strict=False)]
        x0 = [x0[key] for key in keys if key in x0.keys()]
    start = finite_numbers(x0, "x0").ravel()
    if len(start) != len(courses.states):
        raise InputError(f"x0 needs one initial value for each of: {', '.join(courses.states)}.")
    return start


def _driver(
    name: str,
    column: str,
    inputs: Mapping[str, Any],
    times: np.ndarray,
    first: np.ndarray,
    held: bool,
    clock: str,
) -> Callable[[float], float]:
    if column == clock or column == name == "t" and name not in inputs:
        return lambda time: time
    given = inputs.get(column, inputs.get(name))
    if given is None:
        raise InputError(
            f"The equations use the input {column!r}. "
            f"Pass inputs={{{column!r}: ...}}: a number, a value for each time, or a function of time."
        )
    if callable(given):
        return given
    values = finite_numbers(given, f"The input {column!r}")
    if not values.ndim:
        return lambda time: float(values)
    if values.shape != times.shape:
        raise InputError(
            f"The input {column!r} has shape {values.shape}. Give one value for each of {len(times)} times."
        )
    table = knots(times[first], values[first, None], [held])
    return lambda time: drive(table, np.array([time]))[0, 0]
