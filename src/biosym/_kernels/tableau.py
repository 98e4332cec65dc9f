"""Dormand and Prince's 5(4) pair, with its continuous extension (Hairer, Norsett and Wanner, 1993)."""

import numpy as np

STAGES = np.array(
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
MOMENTS = STAGES.sum(axis=1)
ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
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
_FIRST, _LAST, _WHOLE = np.eye(7)[0], np.eye(7)[6], np.append(STAGES[6], 0)
BETWEEN = np.column_stack(
    [
        _FIRST,
        3 * _WHOLE - 2 * _FIRST - _LAST + _QUARTIC,
        _FIRST + _LAST - 2 * _WHOLE - 2 * _QUARTIC,
        _QUARTIC,
    ]
)
