"""Choices are made on a sample of a large table, and only the chosen fits see all of it."""

from dataclasses import replace

import numpy as np

from biosym._model.form import solve_apart
from biosym._model.likelihood import Likelihood
from biosym._records import Data, Fit

_ROWS = 2000
_GROUPS = 6


def sample_of(data: Data) -> Data:
    """The data themselves if they are small. The sample keeps each input's extremes, and each group's ends."""
    if len(data.slices) > _GROUPS:
        largest = np.argsort([rows.start - rows.stop for rows in data.slices], kind="stable")
        largest = np.sort(largest[: max(_GROUPS, len(largest) * 3 // 4)])
        chosen = largest[np.linspace(0, len(largest) - 1, _GROUPS).round().astype(int)]
        data = data.take(np.concatenate([np.r_[data.slices[group]] for group in chosen]))
    if len(data.y) <= _ROWS:
        return data
    random, each = np.random.default_rng(0), _ROWS // len(data.slices)
    picks = [data.X.argmin(axis=0), data.X.argmax(axis=0)]
    for rows in data.slices:
        size = rows.stop - rows.start
        picks.append(rows.start + random.choice(size, min(size, each), replace=False))
    return data.take(np.unique(np.concatenate(picks)))


def extend(fit: Fit, likelihood: Likelihood) -> Fit:
    """A fit to a sample, refitted to all the rows and groups."""
    if len(fit.table) != len(likelihood.data.slices):
        fit = replace(fit, table=solve_apart(fit.form, likelihood.steering, fit.table))
    return likelihood.refit(fit)
