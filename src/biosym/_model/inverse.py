"""The input at which a fitted curve takes a value."""

from collections.abc import Callable
from typing import Any

import numpy as np

from biosym._errors import InputError
from biosym._model.grids import covering

_GRID = 512
_BISECTIONS = 70


def invert(curve: Callable[[np.ndarray], np.ndarray], y: Any, tested: np.ndarray) -> Any:
    """Where the curve takes each value. An input that was never negative is not taken below 0."""
    try:
        wanted = np.asarray(y, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"solve takes a number or an array of numbers, not {y!r}.") from None
    x = np.unique(tested)
    reaches = (np.ptp(x) or 1.0) * np.append(0, np.geomspace(1e-3, 1e9, _GRID))
    below = x[0] - reaches if x[0] < 0 else x[0] * np.append(np.geomspace(1, 1e-15, _GRID), 0)
    found, flat = np.full(wanted.size, np.nan), wanted.ravel()
    for grids in ([covering(x, _GRID)], [below, x[-1] + reaches]):
        open_ = np.flatnonzero(np.isnan(found))
        roots = np.array([_first_root(curve, flat[open_], grid) for grid in grids])
        distances = np.nan_to_num(np.abs(roots - roots.clip(x[0], x[-1])), nan=np.inf)
        found[open_] = roots[distances.argmin(axis=0), range(len(open_))]
    return found.reshape(wanted.shape) if wanted.ndim else float(found[0])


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
    near, far = grid[np.maximum(step - 1, 0)], grid[step]
    for _ in range(_BISECTIONS):
        middle = (near + far) / 2
        short = (curve(middle) < wanted) == rising
        near, far = np.where(short, middle, near), np.where(short, far, middle)
    # A pole changes sign too, and a plateau is reached only through rounding.
    gap = np.abs(values[step] - values[np.maximum(step - 1, 0)])
    close = np.abs(curve(far) - wanted) <= 1e-6 * gap + 1e-12 * np.abs(wanted)
    return np.where(reached & close & ((gap > 1e-13 * np.abs(wanted)) | (step == 0)), far, np.nan)
