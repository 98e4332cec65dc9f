"""Which initial values are known, and are thus not fitted."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from biosym._arguments.values import read_numbers
from biosym._errors import InputError, unknown_name
from biosym._expressions import evaluate
from biosym._model.dynamics.courses import run_label
from biosym._model.dynamics.dynamic import Dynamic


def held_values(
    initial: Mapping[str, Any], system: Dynamic
) -> tuple[dict[tuple[int, int], float], list[str]]:
    """Those given; and 0 for a state that has a formula, that only doses fill, or that no reading depends on."""
    courses, held, notes = system.courses, {}, []
    runs, names = courses.runs, courses.columns[: len(courses.states)]
    if hidden := [state for state, seen in zip(names, courses.seen.T, strict=False) if not seen.any()]:
        notes.append(f"Not observed{' directly' if courses.observables else ''}: {', '.join(hidden)}.")
    empty, felt = _filled_by_doses(system), _felt(system)
    if unsaid := [name for state, name in enumerate(names) if state in empty and name not in initial]:
        notes.append(f"Before the first dose there is no {' or '.join(unsaid)}.")
    for state, name in enumerate(names):
        if name not in initial and state not in empty:
            if courses.states[state] in felt:
                continue
            notes.append(f"No reading depends on the level of {name}, so it starts from 0.")
        given: Any = initial.get(name, 0.0)
        if not isinstance(given, Mapping):
            given = 0.0 if isinstance(given, str) else given
            values = [given] * len(runs) if np.ndim(given) == 0 else list(given)
            if len(values) != len(runs):
                raise InputError(
                    f"initial gives {name!r} {len(values)} values, but there are {len(runs)} runs."
                )
            given = dict(zip(runs, values, strict=True))
        places = {label: place for place, label in enumerate(runs)}
        for label, value in given.items():
            if run_label(label) not in places:
                raise unknown_name("run", label, runs)
            held[places[run_label(label)], state] = read_numbers("initial", {name: value})[name]
    return held, notes


def _felt(system: Dynamic) -> set[str]:
    """The states whose level matters to some reading. That of a running total does not."""
    courses, totals = system.courses, {expr.name: name for name, _, expr in system.marks}
    felt = {state for state, seen in zip(courses.states, courses.seen.T, strict=False) if seen.any()}
    for expr in system.observables:
        differences = [
            node.args[0].name
            for node in expr.walk()
            if node.op == "-" and node.args[1].name in totals.values()
        ]
        names = [node.name for node in expr.walk()]
        felt |= {name for name in names if names.count(name) > differences.count(name)}
    for _ in range(len(courses.states) + 1):
        for state, expr in (*enumerate(system.exprs), *system.starts):
            if courses.states[state] in felt or courses.states[state] in totals:
                felt.update(expr.symbols())
    return felt


def _filled_by_doses(system: Dynamic) -> set[int]:
    """The dosed states, and those that they feed and that would otherwise stay empty."""
    states, dosed = system.courses.states, set(system.courses.routes)
    somewhere = dict(zip(system.used, np.random.default_rng(0).uniform(1, 2, len(system.used)), strict=True))

    def rests(state: int, empty: Collection[int]) -> bool:
        return bool(evaluate(system.exprs[state], somewhere | {states[each]: 0.0 for each in empty}) == 0)

    fed = set(dosed)
    for _ in states if dosed else ():
        for state, expr in enumerate(system.exprs):
            if any(states[each] in expr.symbols() for each in fed) and not rests(state, [state]):
                fed.add(state)
    while others := {state for state in fed - dosed if not rests(state, fed)}:
        fed -= others
    return fed
