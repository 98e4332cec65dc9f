"""Stating a law's constants exactly, where the data show that nearly all of them are round numbers."""

import math
from dataclasses import replace

from biosym._expressions import Expr, number
from biosym._expressions.numbers import tidy
from biosym._model.objective import Effort
from biosym._search.interface import Candidate, Task
from biosym._search.refitting import fitted

_REFIT = Effort(starts=1, probes=1, steps=12, tolerance=1e-7)
_WITHIN = 0.12
_TRIALS = 4
_MOST_PARAMETERS = 6


def allows_round_constants(rows: int, inputs: int) -> bool:
    """With few rows, or on a single curve, a constant is too often near a round number by chance."""
    return rows >= (250 if inputs > 1 else 2000)


def with_round_constants(candidate: Candidate, task: Task) -> Candidate | None:
    """The candidate with its parameters written as numbers, if that shortens its description.

    One may stay free, as the overall scale. Any more, and the round ones are taken for coincidence.
    """
    exact, best = dict[str, Expr](), candidate
    # The search has tried round exponents already, and at their proper cost.
    powers = {node.args[1].name for node in candidate.expr.walk() if node.op == "**"}
    while 2 <= len(best.values) <= _MOST_PARAMETERS and not task.budget.overdue:
        trials = [
            (name, *near)
            for name in best.values
            if name not in {*exact, *powers}
            for near in _near(best.values[name])
        ]
        trials.sort(key=lambda trial: abs(trial[2] / best.values[trial[0]] - 1) * trial[3] ** 2)
        for name, written, value, cost in trials[:_TRIALS]:
            held, priced = [*exact, name], replace(best, structure=best.structure + cost)
            rounded = _holding(priced, task, held, value)
            # A value that the data leave loose is near some round number whatever its truth.
            beside = (_holding(priced, task, held, value * shift) for shift in (1 + _WITHIN, 1 - _WITHIN))
            if rounded.score < best.score and all(each.score > rounded.score + 3 for each in beside):
                exact[name], best = written, rounded
                break
        else:
            break
    free = {name: value for name, value in best.values.items() if name not in exact}
    if len(exact) < 2 or len(free) > 1:
        return None
    return replace(best, expr=tidy(candidate.expr.substitute(exact)), values=free)


def _holding(candidate: Candidate, task: Task, held: list[str], value: float) -> Candidate:
    """The candidate refitted with some parameters held, the last of them at `value`."""
    start = candidate.values | {held[-1]: value}
    return replace(
        fitted(candidate.expr, start, candidate.structure, task, held, _REFIT), state=candidate.state
    )


def _near(value: float) -> list[tuple[Expr, float, float]]:
    """The round numbers close to a value: as written, as a float, and with their cost in nats."""
    size, sign = abs(value), math.copysign(1, value)
    if not 0.005 < size < 200:
        return []
    digit, decade = float(f"{size:.0e}"), 10.0 ** math.floor(math.log10(size))
    halfway = round((math.floor(size / decade) + 0.5) * decade, 6)
    found = [(number(sign * digit), sign * digit, 1.0 if digit == 1 else 2.5)]
    found.append((number(sign * halfway), sign * halfway, 4.0))
    if (thirds := round(3 * size)) % 3 and thirds <= 10:
        found.append((number(sign * thirds) / 3, sign * thirds / 3, 3.5))
    return [each for each in found if abs(each[1] / value - 1) < _WITHIN]
