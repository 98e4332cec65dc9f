"""Fits of one formula from rows of its parameters' values, and its profiles, each in a single call.

A `job` is the formula's tokens; each token's parameter, or -1; a row each of the parameters' lower bounds, upper
bounds and marks for those that the tokens take as logarithms; the address of `solver.fit`; and the objective's
four arrays.
"""

import math
from typing import Any

import numpy as np

from biosym._kernels.compiling import call_at, kernel, plain
from biosym._kernels.tokens import FIXED_TERM, LARGEST_LOG, TERM
from biosym._kernels.walking import walk

_RUNAWAY = 16.0


@plain
def _descend(job: Any, values: np.ndarray, effort: np.ndarray, steps: float, still: np.int64) -> float:
    """In place, on the tokens' own scale. The linear parameter `still` keeps its value."""
    code, owners, about, solver, X, target, weights, transform = job
    count = len(code)
    tokens, bounds = np.empty(count, code.dtype), np.empty(2 * count)
    for i in range(count):
        tokens[i], owner = code[i], owners[i]
        if owner >= 0:
            tokens[i].value = values[owner]
            bounds[2 * i], bounds[2 * i + 1] = about[0, owner], about[1, owner]
            if owner == still:
                tokens[i].op = FIXED_TERM
    floats, integers = np.empty(6), np.empty(4, np.int64)
    settings, goals, losses = floats[:4], floats[4:5], floats[5:]
    starts, stops, seeds, sizes = integers[:1], integers[1:2], integers[2:3], integers[3:]
    settings[0], settings[1], settings[2], settings[3] = effort[0], effort[1], steps, effort[3]
    starts[0], stops[0], seeds[0], goals[0] = 0, count, 0, np.inf
    call_at(
        solver,
        (tokens, starts, stops, X, target, weights, transform, bounds, settings, seeds, goals, losses, sizes),
    )
    for i in range(count):
        if owners[i] >= 0:
            values[owners[i]] = tokens[i].value
    return float(losses[0])


@plain
def _copy(into: np.ndarray, values: np.ndarray) -> np.ndarray:
    for p in range(len(values)):
        into[p] = values[p]
    return into


@plain
def _within_bounds(job: Any, values: np.ndarray, effort: np.ndarray, steps: float) -> float:
    """A linear parameter is solved for freely, and held at its bound only where it would pass it."""
    code, owners, about = job[0], job[1], job[2]
    none = bounded = np.int64(-1)
    for i in range(len(code)):
        if code[i].op == TERM and (about[0, owners[i]] > -np.inf or about[1, owners[i]] < np.inf):
            bounded = owners[i]
    if bounded < 0:
        return _descend(job, values, effort, steps, none)
    low, high, free = about[0, bounded], about[1, bounded], np.empty(len(values))
    if not low < values[bounded] < high:
        loss = _descend(job, values, effort, steps, bounded)
        _descend(job, _copy(free, values), effort, 0.0, none)
        if not low < free[bounded] < high:
            return loss
    loss = _descend(job, _copy(free, values), effort, steps, none)
    if low <= free[bounded] <= high:
        _copy(values, free)
        return loss
    values[bounded] = low if free[bounded] < low else high
    return _descend(job, values, effort, steps, bounded)


@plain
def _fit_row(task: Any, values: np.ndarray) -> float:
    job, effort = task
    about, start, ran_away = job[2], np.empty(len(values)), False
    for p in range(len(values)):
        if about[2, p]:
            values[p] = math.log(max(abs(values[p]), 1e-100))
        start[p] = values[p] = min(max(values[p], about[0, p]), about[1, p])
    loss = _within_bounds(job, values, effort, effort[2])
    for p in range(len(values)):
        move = values[p] - start[p]
        if about[2, p] and abs(move) > _RUNAWAY:
            start[p], ran_away = start[p] + math.copysign(_RUNAWAY, move), True
        else:
            start[p] = values[p]
    if ran_away:
        # Where the data set no bound, one step can leap fifty decades for no gain that matters.
        nearer = _within_bounds(job, start, effort, 0.0)
        if nearer <= loss * (1 + 1e-5):
            loss = nearer
            _copy(values, start)
    for p in range(len(values)):
        if about[2, p]:
            values[p] = math.exp(min(max(values[p], -LARGEST_LOG), LARGEST_LOG))
    return loss


@kernel
def fit_rows(job: Any, effort: np.ndarray, values: np.ndarray, losses: np.ndarray) -> None:
    """Fits each row of `values` in place, and adds its sum of squares to `losses`."""
    for row in range(len(values)):
        losses[row] += _fit_row((job, effort), values[row])


@kernel
def profile(job: Any, effort: np.ndarray, path: np.ndarray, settings: np.ndarray, ends: np.ndarray) -> bool:
    """`walk`, with the refits in compiled code too."""
    return walk(_fit_row, (job, effort), path, settings, ends)
