"""Fitting differential equations by multiple shooting.

Each segment's initial values touch only its own readings, so they are eliminated segment by segment.
What remains is a problem in the parameters alone, whose step the one solver proposes. The loop around
that step is not the solver's: here one integration gives the loss and its derivatives together, and the
initial values move with every trial.
"""

from typing import Any

import numpy as np

from biosym._kernels.compiling import inner, kernel
from biosym._kernels.evaluation import aligned
from biosym._kernels.integration import BLOCK, POSITIVE, Segments, integrate
from biosym._kernels.loops import add_multiple, copy, write
from biosym._kernels.machine import NODE, load
from biosym._kernels.projection import STATE
from biosym._kernels.solver import propose
from biosym._kernels.tokens import LANES

_BLOCK_LANES = 128


@inner
def _eliminate(state: Any, block: Any, grams: Any, reduced: Any, damping: float) -> float:
    """Leaves the parameters' gradient and curvature in `state`. Returns the fall from initial values alone."""
    count, fall = block.parameters, 0.0
    for p in range(count):
        state.gradient[p] = 0.0
        for q in range(count):
            state.curvature[p, q] = 0.0
    for segment in range(len(grams)):
        gram, address = reduced[segment], np.int64(reduced[segment].ctypes.data)
        copy((block.width * block.padded, address, np.int64(grams[segment].ctypes.data)))
        for last in range(block.width - 1, count, -1):
            whole = grams[segment, last, last]
            pivot = gram[last, last] + damping * whole
            # The diagonal is kept inverted; 0 holds still a value that no reading depends on.
            inverse = gram[last, last] = 1 / pivot if pivot > 1e-14 * whole else 0.0
            for row in range(last):
                target = address + 8 * block.padded * row
                source = address + 8 * block.padded * last
                add_multiple((block.padded, target, target, source, -gram[row, last] * inverse))
        fall += grams[segment, 0, 0] - gram[0, 0]
        for p in range(count):
            state.gradient[p] += gram[1 + p, 0]
            for q in range(count):
                state.curvature[p, q] += gram[1 + p, 1 + q]
    return fall


@inner
def _follow(state: Any, data: Any, reduced: Any, initial: Any, moved: Any) -> None:
    """Sets `moved` to the initial values that go with the step which the parameters took."""
    count = state.parameters
    for segment in range(len(reduced)):
        gram = reduced[segment]
        for j in range(initial.shape[1]):
            row = 1 + count + j
            step = gram[row, 0]
            for p in range(count):
                step -= gram[row, 1 + p] * (state.trial[p] - state.values[p])
            for k in range(j):
                step -= gram[row, 1 + count + k] * (moved[segment, k] - initial[segment, k])
            value = initial[segment, j] + step * gram[row, row]
            positive = data.kinds[segment, j] == POSITIVE
            moved[segment, j] = max(value, 0.1 * initial[segment, j]) if positive else value


@kernel
def shoot(
    program: np.ndarray,
    data: Segments,
    values: np.ndarray,
    limits: np.ndarray,
    initial: np.ndarray,
    paths: np.ndarray,
    curvature: np.ndarray,
    steps: int,
    tolerance: float,
    goal: float,
) -> tuple[float, int]:
    """Improves `values` and `initial` in place. Returns the sum of squares (infinite on failure) and the work.

    The rows of `limits` are each parameter's low, its high, its typical size, and 1 if it moves by factors.
    `paths` gets the simulated states, and `curvature` that of the parameters with the initial values free.
    A descent that clearly cannot get below `goal` is cut short.
    """
    (segments, states), count = initial.shape, len(values)
    holder, blocks, nodes = np.empty(1, STATE), np.empty(1, BLOCK), np.empty(len(program), NODE)
    state, block = holder[0], blocks[0]
    width = 1 + count + states
    together = min(segments, max(1, _BLOCK_LANES // width))
    lanes, padded = -(-together * width // LANES) * LANES, -(-width // LANES) * LANES
    block.states, block.drivers, block.parameters = states, data.knots.shape[1] - 1, count
    block.width, block.padded, block.lanes, block.work = width, padded, lanes, 0
    columns, tape = states + block.drivers + count, (len(program) + 2) * (lanes + LANES)
    scratch = (columns + 8 * states + 1) * lanes + (3 + together * (states + 2)) * padded
    memory = np.empty(scratch + tape + 8)
    block.inputs = aligned(memory.ctypes.data)
    copy((scratch, block.inputs, 1.0))
    block.current = block.inputs + 8 * columns * lanes
    block.stages = block.current + 8 * states * lanes
    block.lengths = block.stages + 8 * 7 * states * lanes
    block.row = block.lengths + 8 * lanes
    block.unit, block.notes = block.row + 8 * padded, block.row + 8 * 3 * padded
    copy((padded, block.unit, 0.0))
    write((block.unit, 0, 1.0))
    load(program, nodes, block.inputs + 8 * scratch, 8 * lanes, np.bool_(False))

    products = np.empty((3, segments, width, padded))
    grams, tried, reduced = products[0], products[1], products[2]
    moved, tried_paths, trial = np.empty(initial.shape), np.empty(paths.shape), np.empty(count)
    _assign(moved, initial)
    state.parameters = count
    for p in range(count):
        state.trial[p], state.low[p], state.high[p] = values[p], limits[0, p], limits[1, p]
        state.geometric[p], state.scale[p] = limits[3, p], 0.0
    loss, predicted, damping, growth = np.inf, 0.0, 1e-5, 8.0
    for step in range(steps + 1):
        for p in range(count):
            trial[p] = state.trial[p]
        copy((tried.size, np.int64(tried.ctypes.data), 0.0))
        total = 0.0
        for first in range(0, segments, together):
            block.first, block.last = first, min(first + together, segments)
            if not integrate(block, data, program, nodes, trial, limits[2], moved, tried_paths, tried):
                total = np.inf
            for segment in range(first, block.last):
                total += tried[segment, 0, 0]
            if not total < loss:
                break
        if total < loss:
            fall, loss, grams, tried = loss - total, total, tried, grams
            _assign(initial, moved)
            _assign(paths, tried_paths)
            for p in range(count):
                values[p] = state.values[p] = trial[p]
            if step > 1 and (fall < tolerance * loss or loss - 4 * max(fall, predicted) > goal):
                break
            damping *= 0.1 if fall > 0.7 * predicted else 0.5 if fall > 0.25 * predicted else 2.0
            growth = 8.0
        elif step:
            damping, growth = max(damping, 1e-9) * growth, 2 * growth
        else:
            return np.inf, block.work
        predicted = _eliminate(state, block, grams, reduced, damping)
        for p in range(count):
            state.scale[p] = max(0.25 * state.scale[p], state.curvature[p, p])
        predicted += propose(state, damping)
        if not predicted > tolerance * loss:
            break
        _follow(state, data, reduced, initial, moved)
    _eliminate(state, block, grams, reduced, np.float64(0.0))
    for p in range(count):
        for q in range(count):
            curvature[p, q] = state.curvature[p, q]
    memory[0] = products[0, 0, 0, 0] + holder[0].loss  # used by address only, and must outlive that use
    return loss, blocks[0].work


@inner
def _assign(target: Any, source: Any) -> None:
    """A copy by loops, which compiles far quicker than a slice assignment."""
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]
