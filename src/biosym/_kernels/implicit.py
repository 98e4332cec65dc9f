"""A step for stiff equations: the linearly implicit Euler method, extrapolated (Deuflhard, 1985).

Its order does not rest on an exact Jacobian, so one matrix serves all of a segment's nudged lanes. The block
holds one segment. `matrices` has room for the Jacobian, and for the factors of one minus a step times that.
"""

from typing import Any

import numpy as np

from biosym._kernels.compiling import inner
from biosym._kernels.loops import add_multiple, copy, multiply, read, write
from biosym._kernels.segments import derive, tallies_of

MOST_ORDER = 7


@inner
def _differentiate(block: Any, data: Any, nodes: Any, jacobian: Any) -> None:
    """Each lane nudges another state. The lanes differ too little for it to matter which."""
    states, lanes = block.states, block.lanes
    out = block.stages + 8 * states * lanes
    for first in range(0, states, lanes):
        copy((states * lanes, block.inputs, block.current))
        for state in range(first, min(first + lanes, states)):
            cell = state * lanes + state - first
            least = min(data.floors[state], read((tallies_of(block, 0), block.outputs + state)))
            value = read((block.current, cell))
            write((block.inputs, cell, value + 1e-7 * (abs(value) + 1e-3 * least)))
        derive(block, data.knots, nodes, np.float64(0.0), out)
        for state in range(first, min(first + lanes, states)):
            lane = state - first
            nudge = read((block.inputs, state * lanes + lane)) - read((block.current, state * lanes + lane))
            for row in range(states):
                rise = read((out, row * lanes + lane)) - read((block.stages, row * lanes + lane))
                jacobian[row, state] = rise / nudge


@inner
def _factor(jacobian: Any, factors: Any, step: float) -> None:
    """LU of 1/step - J, with the diagonal inverted. A poor pivot only shortens the step, which mends it."""
    states = len(jacobian)
    for row in range(states):
        for column in range(states):
            factors[row, column] = -jacobian[row, column]
        factors[row, row] += 1 / step
    for pivot in range(states):
        inverse = factors[pivot, pivot] = 1 / factors[pivot, pivot]
        for row in range(pivot + 1, states):
            if factors[row, pivot]:
                ratio = factors[row, pivot] = factors[row, pivot] * inverse
                for column in range(pivot + 1, states):
                    factors[row, column] -= ratio * factors[pivot, column]


@inner
def _solve(block: Any, factors: Any, vector: int) -> None:
    states, lanes = block.states, block.lanes
    for row in range(states):
        target = vector + 8 * lanes * row
        for column in range(row):
            if factors[row, column]:
                add_multiple((lanes, target, target, vector + 8 * lanes * column, -factors[row, column]))
    for row in range(states - 1, -1, -1):
        target = vector + 8 * lanes * row
        for column in range(row + 1, states):
            if factors[row, column]:
                add_multiple((lanes, target, target, vector + 8 * lanes * column, -factors[row, column]))
        multiply((lanes, target, target, factors[row, row]))
    block.work += states * states * (lanes + 24) // 3


@inner
def implicit_step(block: Any, data: Any, nodes: Any, matrices: Any) -> None:
    """Leaves the new states in `inputs`, their derivatives in the last stage, and their error in `spare`."""
    size, order = block.states * block.lanes, block.order
    slope = block.stages + 8 * size
    _differentiate(block, data, nodes, matrices[0])
    for level in range(order):
        parts, change = level + 2, block.spare + 8 * size * level
        _factor(matrices[0], matrices[1], max(block.taken[0] / parts, 1e-300))
        copy((size, change, block.stages))
        _solve(block, matrices[1], change)
        for part in range(1, parts):
            add_multiple((size, block.inputs, block.current, change, 1.0))
            derive(block, data.knots, nodes, part / parts, slope)
            _solve(block, matrices[1], slope)
            add_multiple((size, change, change, slope, 1.0))
        # Aitken and Neville's scheme, in place: the first entry has the highest order.
        for lower in range(level - 1, -1, -1):
            entry = block.spare + 8 * size * lower
            add_multiple((size, entry, entry, entry + 8 * size, -1.0))
            add_multiple((size, entry, entry + 8 * size, entry, -(lower + 2) / (level - lower)))
    add_multiple((size, block.inputs, block.current, block.spare, 1.0))
    add_multiple((size, block.spare, block.spare, block.spare + 8 * size, -1.0))
    derive(block, data.knots, nodes, np.float64(1.0), block.stages + 8 * 6 * size)
