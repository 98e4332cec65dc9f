"""The input at which a fitted curve takes a value."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from biosym._errors import InputError
from biosym._model.grids import covering

_GRID = 512
_BITS = 42  # to which a step of the grid is divided
FURTHEST = 1e9  # times the tested range
_REACHES = np.append(0, np.geomspace(1e-3, FURTHEST, _GRID))
_SHARES = np.append(np.geomspace(1, 1e-15, _GRID), 0)


def invert(curve: Callable[[np.ndarray], np.ndarray], y: Any, tested: np.ndarray) -> Any:
    """Where the curve takes each value. An input that was never negative is not taken below 0."""
    try:
        wanted = np.asarray(y, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"solve takes a number or an array of numbers, not {y!r}.") from None
    x, flat = np.unique(tested).astype(float), wanted.ravel()
    found = _first_root(curve, flat, _covering(x.tobytes()))
    if len(open_ := np.flatnonzero(np.isnan(found))):
        below = x[0] - (np.ptp(x) or 1.0) * _REACHES if x[0] < 0 else x[0] * _SHARES
        above = x[-1] + (np.ptp(x) or 1.0) * _REACHES
        roots = np.array([_first_root(curve, flat[open_], grid) for grid in (below, above)])
        distances = np.nan_to_num(np.abs(roots - roots.clip(x[0], x[-1])), nan=np.inf)
        found[open_] = roots[distances.argmin(axis=0), range(len(open_))]
    return found.reshape(wanted.shape) if wanted.ndim else float(found[0])


@lru_cache(maxsize=8)
def _covering(tested: bytes) -> np.ndarray:
    """Kept, since a screen's curves share their doses."""
    return covering(np.frombuffer(tested), _GRID)


def _first_root(
    curve: Callable[[np.ndarray], np.ndarray], wanted: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    """The first crossing along the grid, which is where the curve's running range first takes in the value."""
    values = curve(grid)
    grid, values = grid[np.isfinite(values)], values[np.isfinite(values)]
    if not len(grid):
        return np.full(len(wanted), np.nan)
    rising = wanted >= values[0]
    step = np.where(
        rising,
        np.searchsorted(np.maximum.accumulate(values), wanted),
        np.searchsorted(np.maximum.accumulate(-values), -wanted),
    )
    reached = step < len(grid)
    step = step.clip(0, len(grid) - 1)
    if not reached.any():
        return np.full(len(wanted), np.nan)
    near, far = grid[np.maximum(step - 1, 0)], grid[step]
    # For a few values, a finer grid costs no more than a midpoint.
    parts = min(max(_GRID // len(wanted), 2), 128)
    shares, rows = np.arange(parts + 1) / parts, np.arange(len(wanted))
    for _ in range(math.ceil(_BITS / math.log2(parts))):
        points = near[:, None] + (far - near)[:, None] * shares
        past = (curve(points[:, 1:]) < wanted[:, None]) != rising[:, None]
        past[:, -1] = True
        first = past.argmax(axis=1)
        near, far = points[rows, first], points[rows, first + 1]
    # A pole changes sign too, and a plateau is reached only through rounding.
    gap = np.abs(values[step] - values[np.maximum(step - 1, 0)])
    close = np.abs(curve(far) - wanted) <= 1e-6 * gap + 1e-12 * np.abs(wanted)
    return np.where(reached & close & ((gap > 1e-13 * np.abs(wanted)) | (step == 0)), far, np.nan)
