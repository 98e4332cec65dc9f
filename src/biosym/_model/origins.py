"""Where an exponential measures its input from."""

import math

import numpy as np

from biosym._expressions import Expr


def origin(x: np.ndarray) -> float:
    """0, unless the input lies so far from it that an exponential would overflow, as years do."""
    low, high = float(x.min()), float(x.max())
    far = high > low and min(abs(low), abs(high)) > 10 * (high - low)
    return round(low, -math.floor(math.log10(high - low))) if far else 0.0


def measured_from(x: Expr, start: float) -> Expr:
    if not start:
        return x
    return x - start if start > 0 else x + -start
