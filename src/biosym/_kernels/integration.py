"""Integrating differential equations beside their readings, with every derivative that a fit needs.

The method is Dormand and Prince's 5(4) pair with its continuous extension (Hairer, Norsett and Wanner,
1993). A segment of a run takes `width` neighbouring lanes: one as it stands, one for each nudged
parameter, and one for each nudged initial value. Time runs from 0 to 1 in every segment, so lanes step
together, and the differences between them are free of step-size noise.

The program is a list of terms, each closed by a `FIXED_TERM` whose `arg` is its equation. Its inputs
are the states, then the drivers, then the parameters.
"""

from typing import Any, NamedTuple

import numpy as np

from biosym._kernels.compiling import inner
from biosym._kernels.loops import add_defined, add_multiple, copy, multiply, read, write
from biosym._kernels.machine import forward
from biosym._kernels.tokens import FIXED_TERM

FREE, POSITIVE, HELD = range(3)  # how an initial value may move

_STAGES = np.array(
    [
        [0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ]
)
_MOMENTS = _STAGES.sum(axis=1)
_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
_QUARTIC = np.array(
    [
        -12715105075 / 11282082432,
        0,
        87487479700 / 32700410799,
        -10690763975 / 1880347072,
        701980252875 / 199316789632,
        -1453857185 / 822651844,
        69997945 / 29380423,
    ]
)
# The continuous extension: each stage's weight is a polynomial in the share of the step, from its first power.
_FIRST, _LAST, _WHOLE = np.eye(7)[0], np.eye(7)[6], np.append(_STAGES[6], 0)
_BETWEEN = np.column_stack(
    [
        _FIRST,
        3 * _WHOLE - 2 * _FIRST - _LAST + _QUARTIC,
        _FIRST + _LAST - 2 * _WHOLE - 2 * _QUARTIC,
        _QUARTIC,
    ]
)
_NUDGE = 2e-7


class Segments(NamedTuple):
    """Readings, cut into stretches that are each integrated from initial values of their own."""

    extents: np.ndarray  # per segment: its first row and the row after it, and the same for its knots
    spans: np.ndarray  # per segment: its first time and its length
    kinds: np.ndarray  # per segment and state: FREE, POSITIVE or HELD
    times: np.ndarray
    readings: np.ndarray  # per row and state, as are the next two
    weights: np.ndarray  # 1/sd, or 0 for no reading
    censoring: np.ndarray  # a limit counts only where it is broken, which steers but is not the likelihood
    logged: bool  # whether logarithms are compared
    values: np.ndarray  # per segment and parameter; with no rows, all segments have the fitted values
    slopes: np.ndarray  # per row, state and nudged lane, to be filled unless it has no rows
    knots: np.ndarray  # rows of a time and the drivers' values, which are joined by straight lines
    floors: np.ndarray  # per state, as are the next two: the level below which errors count as absolute
    ceilings: np.ndarray  # the level at which it has blown up
    carry: np.ndarray  # the correlation between one row's error and the next
    tolerance: float
    longest_step: float
    most_steps: int


# Sizes, and the addresses of runs of lanes. `stages` holds seven derivatives of every state.
BLOCK = np.dtype(
    [
        (name, "i8")
        for name in (
            *("states", "drivers", "parameters", "width", "padded", "lanes", "first", "last", "work"),
            *("inputs", "current", "stages", "lengths", "row", "unit", "notes"),
        )
    ]
    + [("mix", "f8", (7,))]
)


@inner
def _notes(block: Any, segment: int) -> int:
    """A segment's vectors: the inverse of each lane's nudge, each state's last row, and the `_cursor`."""
    return block.notes + 8 * block.padded * (block.states + 2) * (segment - block.first)


@inner
def _cursor(block: Any, segment: int) -> int:
    """The count of rows done, and then for each state whether it has had a reading."""
    return _notes(block, segment) + 8 * block.padded * (block.states + 1)


@inner
def _drive(block: Any, data: Any, moment: float) -> None:
    for segment in range(block.first, block.last):
        time = data.spans[segment, 0] + moment * data.spans[segment, 1]
        low, high = data.extents[segment, 2], data.extents[segment, 3] - 1
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if data.knots[middle, 0] <= time else (low, middle)
        gap = data.knots[high, 0] - data.knots[low, 0]
        share = (time - data.knots[low, 0]) / gap if gap > 0 else 0.0
        first = (segment - block.first) * block.width
        for j in range(block.drivers):
            value = data.knots[low, 1 + j] + share * (data.knots[high, 1 + j] - data.knots[low, 1 + j])
            for lane in range(first, first + block.width):
                write((block.inputs, (block.states + j) * block.lanes + lane, value))


@inner
def _derive(block: Any, data: Any, program: Any, nodes: Any, moment: float, stage: int) -> None:
    """Stores the derivatives at the states in `inputs`."""
    lanes, first = block.lanes, np.int64(0)
    out = block.stages + 8 * stage * block.states * lanes
    if block.drivers:
        _drive(block, data, moment)
    copy((block.states * lanes, out, 0.0))
    for i in range(len(program)):
        if program[i].op == FIXED_TERM:
            forward(nodes, first, i + 1, block.inputs, 8 * lanes, lanes, np.bool_(False))
            node, total = nodes[i], out + 8 * lanes * program[i].arg
            if node.mask:
                add_multiple((lanes, total, total, node.address, node.ratio))
            else:
                add_multiple((lanes, total, total, read((node.address, 0)), node.ratio))
            first = np.int64(i + 1)
    for total in range(out, out + 8 * block.states * lanes, 8 * lanes):
        multiply((lanes, total, total, block.lengths))
    block.work += (len(program) + 6 * block.states) * (lanes + 24)


@inner
def _lay_out(block: Any, data: Any, values: Any, typical: Any, initial: Any) -> None:
    """Fills the lanes with initial values and parameters, each nudged in a lane of its own."""
    states, count, lanes = block.states, block.parameters, block.lanes
    for lane in range(lanes):
        segment, own = min(block.first + lane // block.width, block.last - 1), lane % block.width
        notes = _notes(block, segment)
        write((block.lengths, lane, data.spans[segment, 1]))
        if own == 0 and block.first + lane // block.width < block.last:
            copy(((states + 2) * block.padded, notes, 0.0))
        for j in range(count + states):
            if j < count:
                value, least = data.values[segment, j] if len(data.values) else values[j], 1e-3 * typical[j]
                column = block.inputs + 8 * lanes * (states + block.drivers + j)
            else:
                value, least = initial[segment, j - count], 0.1 * data.floors[j - count]
                column = block.current + 8 * lanes * (j - count)
            if own == j + 1 and (j < count or data.kinds[segment, j - count] != HELD):
                nudged = value + _NUDGE * (abs(value) + least)
                write((notes, own, 1 / (nudged - value)))
                value = nudged
            write((column, lane, value))


@inner
def _error(block: Any, data: Any, step: float) -> float:
    """The step's largest error as a share of what is allowed, or infinity if it left the finite numbers."""
    worst, size = 0.0, block.states * block.lanes
    for state in range(block.states):
        for segment in range(block.last - block.first):
            lane, error = state * block.lanes + segment * block.width, 0.0
            for stage in range(7):
                error += _ERROR[stage] * read((block.stages, stage * size + lane))
            level = max(abs(read((block.current, lane))), abs(read((block.inputs, lane))))
            share = abs(step * error) / (data.tolerance * (level + data.floors[state]))
            if not (share < np.inf and level < data.ceilings[state]):
                return np.inf
            worst = max(worst, share)
    return worst


@inner
def _sample(block: Any, data: Any, segment: int, state: int) -> float:
    """A state's value within the step. Its slopes are left in `block.row`, from the second place on."""
    padded, size = block.padded, 8 * block.states * block.lanes
    offset = 8 * (state * block.lanes + (segment - block.first) * block.width)
    copy((padded, block.row, block.current + offset))
    for stage in range(7):
        add_multiple((padded, block.row, block.row, block.stages + stage * size + offset, block.mix[stage]))
    value = read((block.row, 0))
    add_multiple((padded, block.row, block.row, value, -1.0))
    multiply((padded, block.row, block.row, _notes(block, segment)))
    return value


@inner
def _compare(block: Any, data: Any, segment: int, row: int, state: int, value: float, gram: int) -> None:
    """Adds a reading's residual, and the slopes that `_sample` left, to the segment's products."""
    padded, weight = block.padded, data.weights[row, state]
    residual = data.readings[row, state] - (np.log(value) if data.logged else value)
    if weight == 0 or data.censoring[row, state] * residual < 0:
        return
    add_defined((padded, block.row, 0.0, block.row, weight / value if data.logged else weight))
    add_multiple((padded, block.row, block.row, block.unit, weight * residual))
    carry = data.carry[state]
    if carry:
        last, spare = _notes(block, segment) + 8 * padded * (1 + state), block.unit + 8 * padded
        add_multiple((padded, spare, block.row, last, -carry))
        copy((padded, last, block.row))
        if read((_cursor(block, segment), 1 + state)):
            multiply((padded, block.row, spare, (1 - carry * carry) ** -0.5))
        write((_cursor(block, segment), 1 + state, 1.0))
    for p in range(block.width):
        total = gram + 8 * padded * p
        add_multiple((padded, total, total, block.row, read((block.row, p))))


@inner
def _observe(block: Any, data: Any, moment: float, step: float, paths: Any, grams: Any) -> None:
    """Compares the rows that the step has passed."""
    for segment in range(block.first, block.last):
        cursor, gram = _cursor(block, segment), np.int64(grams[segment].ctypes.data)
        first, done = data.extents[segment, 0], int(read((cursor, 0)))
        for row in range(first + done, data.extents[segment, 1]):
            share = ((data.times[row] - data.spans[segment, 0]) / data.spans[segment, 1] - moment) / step
            if share > 1 and moment + step < 1:
                break
            for stage in range(7):
                weight = 0.0
                for power in range(3, -1, -1):
                    weight = (weight + _BETWEEN[stage, power]) * share
                block.mix[stage] = step * weight
            for state in range(block.states):
                value = paths[row, state] = _sample(block, data, segment, state)
                if len(data.slopes):
                    for lane in range(1, block.width):
                        data.slopes[row, state, lane - 1] = read((block.row, lane))
                _compare(block, data, segment, row, state, value, gram)
            block.work += 12 * block.states * (12 + block.width)
            done += 1
        write((cursor, 0, float(done)))


@inner
def integrate(
    block: Any,
    data: Any,
    program: Any,
    nodes: Any,
    values: Any,
    typical: Any,
    initial: Any,
    paths: Any,
    grams: Any,
) -> bool:
    """Integrates the block's segments into `paths` and `grams`. False if they blow up or take too many steps."""
    size = block.states * block.lanes
    _lay_out(block, data, values, typical, initial)
    copy((size, block.inputs, block.current))
    moment, step, growth = 0.0, min(0.1, data.longest_step), 5.0
    _derive(block, data, program, nodes, moment, np.int64(0))
    for _ in range(data.most_steps):
        step = 1 - moment + 1e-15 if moment + 1.02 * step > 1 else step
        for stage in range(1, 7):
            copy((size, block.inputs, block.current))
            for earlier in range(stage):
                slope, weight = block.stages + 8 * earlier * size, step * _STAGES[stage, earlier]
                add_multiple((size, block.inputs, block.inputs, slope, weight))
            _derive(block, data, program, nodes, moment + step * _MOMENTS[stage], stage)
        error = _error(block, data, step)
        if error <= 1:
            _observe(block, data, moment, step, paths, grams)
            moment += step
            if moment >= 1:
                return True
            copy((size, block.current, block.inputs))
            copy((size, block.stages, block.stages + 8 * 6 * size))
        step = min(step * max(0.2, min(growth, 0.85 * error**-0.2)), data.longest_step)
        growth = 5.0 if error <= 1 else 1.0
        if step < 1e-4 * data.tolerance:
            break
    return False
