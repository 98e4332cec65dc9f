"""Choices are made on a sample of a large table, and only the chosen fits see all of it."""

import numpy as np

from biosym._inference.fit import Fit
from biosym._inference.noise import settle
from biosym._inference.solver import solve
from biosym._inference.starts import fit_apart
from biosym._model.form import Form
from biosym._model.likelihood import Likelihood
from biosym._model.noise import possible_kind
from biosym._model.observations import Data

_ROWS = 2000
_CURVES = 6


def sample_of(data: Data) -> Data:
    """The data themselves if they are small. The sample keeps each input's extremes."""
    if data.curve_count > _CURVES:
        largest = np.argsort(-np.diff(data.edges), kind="stable")
        largest = np.sort(largest[: max(_CURVES, len(largest) * 3 // 4)])
        data = data.of_curves(largest[np.linspace(0, len(largest) - 1, _CURVES).round().astype(int)])
    if len(data.y) <= _ROWS:
        return data
    random, each = np.random.default_rng(0), _ROWS // data.curve_count
    picks = [data.X.argmin(axis=0), data.X.argmax(axis=0)]
    for rows in data.slices:
        size = rows.stop - rows.start
        picks.append(rows.start + random.choice(size, min(size, each), replace=False))
    return data.take(np.unique(np.concatenate(picks)))


def extend(fit: Fit[Form], likelihood: Likelihood) -> Fit[Form]:
    """A fit to a sample, refitted to all the rows and curves."""
    table = fit.table
    if len(table) != likelihood.data.curve_count:
        table = fit_apart(fit.predictor, likelihood.steering, table)
    return solve(fit.problem.under(likelihood), table)


def carry_over(chosen: Fit[Form], plain: Likelihood, robust: bool) -> Fit[Form]:
    """A fit to a sample, on all the rows under the same kind of noise, unless the rest rule that out."""
    fit = extend(chosen, plain)
    return settle(plain, fit, possible_kind(chosen.likelihood.noise.kind, plain.data.y), robust) or fit
