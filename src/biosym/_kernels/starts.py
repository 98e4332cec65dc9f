"""Random starting values, scaled to the data by what each parameter multiplies."""

import math
from typing import Any

import numpy as np

from biosym._kernels.compiling import inner
from biosym._kernels.evaluation import scramble
from biosym._kernels.loops import copy, read
from biosym._kernels.machine import forward
from biosym._kernels.tokens import BALANCE, EXPONENT, FREQUENCY, GIVEN, LANES, OFFSET, PARAMETER, PHASE, RATE


@inner
def uniform(state: Any) -> float:
    state.random += np.uint64(0x9E3779B97F4A7C15)
    return np.int64(scramble(state.random) >> np.uint64(11)) * 2.0**-53


@inner
def _draw(state: Any, role: int, operand: Any) -> float:
    """A start that puts the parameter's effect within the data, found from a few random rows."""
    u, side = uniform(state), uniform(state)
    if role == EXPONENT:
        return (0.3 + 3.7 * u * u) * (1.0 if side < 0.5 else -1.0)
    if role == PHASE:
        return 2 * math.pi * u
    low, high, sample = np.inf, -np.inf, 1.0
    for _ in range(4):
        value = read((operand.address, int(uniform(state) * state.block) & operand.mask))
        if 0 < abs(value) < np.inf:
            low, high, sample = min(low, value), max(high, value), value
    spread = high - low if high > low else abs(sample)
    if role == OFFSET:
        return -sample if side < 0.5 else math.exp(2 * u - 1) * sample
    if role == RATE:
        # Inputs spaced by ratios need rates that only their small values suggest.
        reach = spread if uniform(state) < 0.6 else min(spread, abs(sample))
        return 0.3 * math.exp(3 * u) / reach * (1.0 if side < 0.35 else -1.0)
    if role == FREQUENCY:
        return 0.5 * math.exp(3 * u) / spread
    if role == BALANCE and side < 0.75:
        return math.exp(2 * u - 1) / abs(sample)
    if role == BALANCE and high >= low:
        return -(0.8 * u + 0.02) / (high if high > -low else low)
    return -1 / sample


@inner
def draw_start(state: Any, nodes: Any, program: Any, everything: bool) -> None:
    """Sets `state.trial` to the program's values, drawing those that are NaN, or `everything`."""
    done, slots = np.int64(0), 0
    for i in range(state.count):
        node, token = nodes[i], program[i]
        if node.op != PARAMETER:
            continue
        if node.slot == slots:
            slots += 1
            value = token.value
            if token.role != GIVEN and (everything or value != value):
                if token.role >= RATE:
                    forward(nodes, done, i, state.inputs, 8 * state.rows, state.block, state.warm != 0)
                    done = np.int64(i)
                value = _draw(state, np.int64(token.role), nodes[max(i - 1, 0)])
            state.trial[node.slot] = value
            # What multiplies an exponential or a free power moves by factors, not by amounts.
            state.geometric[node.slot] = token.role == BALANCE and nodes[i - 1].varies
        copy((LANES, node.address, node.ratio * state.trial[node.slot]))
