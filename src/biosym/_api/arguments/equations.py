"""Matching given equations and initial values to the columns and runs of the data."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from biosym._api.arguments.courses import read_courses
from biosym._api.arguments.formulas import columns_named, read_numbers, right_hand_side, with_euler
from biosym._api.arguments.runs import gather, has_names, state_columns
from biosym._errors import InputError, unknown_name
from biosym._expressions import Expr, identifiers, parse
from biosym._expressions.names import renamed
from biosym._model.dynamics.courses import Courses, run_label
from biosym._tables import find_column


def read_equations(
    equations: Any,
    X: Any,
    t: Any,
    time: Any,
    run: Any,
    states: Any,
    inputs: Any,
    group: Any,
    named: Collection[str],
) -> tuple[list[Expr], Courses]:
    """The right-hand sides in the courses' variables. A column that they name is an input.

    `named` are the parameters for which the user gives a start, a value or bounds.
    """
    if (
        not isinstance(equations, Mapping)
        or not equations
        or not all(isinstance(e, str) for e in equations.values())
    ):
        raise InputError(
            'Give the equations as a mapping from each state to its formula, such as {"x": "-k*x"}.'
        )
    table, clock, runs, drivers = gather(X, t, time, run, inputs)
    exprs = _parsed(equations.values(), [*equations, *map(str, table.columns)], named)
    group = None if group is None else find_column(table, group)
    taken = [clock, *runs, *drivers, group]
    columns = _observed(equations, table, X, states, taken)
    written = list(dict.fromkeys(name for expr in exprs for name in expr.symbols()))
    others = [
        label for label in table.columns if label not in columns.values() and has_names(X) or label in taken
    ]
    own = {*equations, *identifiers(equations)}
    known = columns_named([name for name in written if name not in own], others)
    used = {
        name: label for name, label in ({"t": clock} | known).items() if name in written and name not in own
    }
    courses = read_courses(table, clock, runs, columns, used, group)
    symbols = dict(zip(courses.columns, courses.variables, strict=True))
    return [renamed(expr, symbols) for expr in exprs], courses


def _parsed(texts: Iterable[str], variables: Sequence[str], named: Collection[str]) -> list[Expr]:
    """As one tree, since `e` is a parameter in all the equations or in none."""
    whole = Expr("", tuple(parse(right_hand_side(text), variables) for text in texts))
    for name in whole.symbols():
        if name.startswith("[") and name not in variables:
            if name[1:-1] not in variables:
                raise unknown_name("state or column", name, variables)
            whole = renamed(whole, {name: name[1:-1]})
    if "e" not in (*variables, *named):
        whole = with_euler(whole, {*variables, *identifiers(variables), "t"})
    return list(whole.args)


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
    named = {column: state for state, column in columns_named(list(equations), list(columns)).items()}
    columns = {str(named.get(name) or identifiers([name])[0]): label for name, label in columns.items()}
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


def held_values(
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
    if initial and (begins := courses.times[courses.edges[:-1]]).any():
        notes.append(
            f"The given initial values hold at each run's first time, such as {begins[begins != 0][0]:g}. "
            "If they are for time 0, add a row at that time with no readings."
        )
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
            if run_label(label) not in runs:
                raise unknown_name("run", label, runs)
            held[runs.index(run_label(label)), state] = read_numbers("initial", {name: value})[name]
    return held, notes
