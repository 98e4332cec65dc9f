"""Weights under which small responses count too, for searching before the noise is known."""

from dataclasses import replace

import numpy as np

from biosym._model.objective import Objective

_SMALL = 0.25  # the quantile
_MANY_DECADES = 1e4


def tempered(objective: Objective, quantile: float) -> Objective:
    """With relative weights for the responses above this quantile of their size."""
    weights = np.ones(len(objective.y)) if objective.weights is None else objective.weights
    sizes = np.abs(objective.whiten(objective.y))
    level = np.quantile(sizes, quantile) or sizes.max() or 1.0
    return replace(objective, weights=weights / (1 + np.minimum(sizes / level, 1e100) ** 2))


def for_a_pilot(objective: Objective) -> Objective:
    """Over many decades a few rows are the whole sum of squares, and any spike through them would win."""
    sizes = np.abs(objective.whiten(objective.y))
    if objective.transform is None and 0 < _MANY_DECADES * np.quantile(sizes, _SMALL) < sizes.max():
        return tempered(objective, _SMALL)
    return objective
