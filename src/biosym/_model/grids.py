"""Points at which to look at a fitted curve, between those of the data."""

import numpy as np


def by_rank(x: np.ndarray, count: int) -> np.ndarray:
    """Values from the lowest to the highest, as dense as the tested ones."""
    tested = np.unique(x)
    return np.asarray(np.interp(np.linspace(0, len(tested) - 1, count), np.arange(len(tested)), tested))


def covering(x: np.ndarray, count: int, ends: tuple[float, float] | None = None) -> np.ndarray:
    """Values in order: `count` where the data are dense, and as many in even steps over the range."""
    low, high = ends or (x.min(), x.max())
    return np.union1d(by_rank(x, count), np.linspace(low, high, count))


def box_shares(count: int, inputs: int) -> np.ndarray:
    """Points in the unit box. A third of the coordinates lie at an end, where laws are most extreme."""
    return np.random.default_rng(0).uniform(-0.25, 1.25, (count, inputs)).clip(0, 1)
