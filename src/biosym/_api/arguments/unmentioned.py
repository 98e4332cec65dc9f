"""A column of labels that the user did not mention, but on which the readings plainly depend."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from biosym._api.arguments.design import Column, coded
from biosym._inference.significance import f_test
from biosym._inference.thresholds import UNMENTIONED_BELOW

_MOST_ROWS, _MOST_COLUMNS = 200_000, 40
_DEGREE = 5
_APART = 0.8  # of an input's variance: labels that explain more only name its ranges


def explaining(
    table: pd.DataFrame,
    unused: Sequence[Hashable],
    rows: np.ndarray,
    inputs: Sequence[np.ndarray],
    y: np.ndarray,
) -> Column | None:
    """The one that best explains what a smooth curve leaves, if any does beyond doubt."""
    rows, found = rows[:_MOST_ROWS], []
    columns = [table[label] for label in unused[:_MOST_COLUMNS] if table[label].ndim == 1]
    columns = [each for each in columns if each.dtype.kind not in "mM"]
    repeating = [each for each in columns if 1 < each.iloc[rows].nunique() <= 0.7 * len(rows)]
    if not repeating or len(inputs) > 4 or not np.ptp(y[rows]):
        return None
    ranks = np.column_stack([pd.Series(x[rows]).rank(method="dense", pct=True) - 0.5 for x in inputs])
    degree = min(_DEGREE, len(rows) // (3 * len(inputs)))
    terms = np.hstack([np.polynomial.legendre.legvander(2 * rank, degree) for rank in ranks.T])
    solution, _, used, _ = np.linalg.lstsq(terms, y[rows])
    smooth = terms @ solution
    residuals = y[rows] - smooth
    for values in repeating:
        column = Column(str(values.name), values.name, *coded(values.to_numpy()))
        if np.isnan(column.codes[rows]).any():
            continue
        labels = np.unique(column.codes[rows], return_inverse=True)[1]
        if any(_within(rank, labels).var() < (1 - _APART) * rank.var() for rank in ranks.T):
            continue
        # Subjects differ in level, or in how far they respond.
        left, rise, count = _within(residuals, labels), _within(smooth, labels), int(labels.max())
        along = np.bincount(labels, left * rise) ** 2 / (np.bincount(labels, rise**2) + 1e-300)
        for squares, extra in ((left @ left, count), (left @ left - along.sum(), 2 * count)):
            dof, whole = len(rows) - int(used) - extra, residuals @ residuals
            if squares > 0 and f_test(whole, squares, extra, dof) < UNMENTIONED_BELOW / len(repeating):
                found.append((squares / dof, column))
    return min(found, key=lambda each: each[0])[1] if found else None


def _within(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.asarray(values - (np.bincount(labels, values) / np.bincount(labels))[labels])
