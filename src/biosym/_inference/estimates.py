"""Values that vary between groups: the typical one, and one group against another."""

import math
from typing import NamedTuple

import numpy as np

from biosym._expressions import Expr
from biosym._inference.parameter import Parameter
from biosym._inference.significance import around
from biosym._inference.uncertainty import Spread
from biosym._model.predictor import Predictor


class Contrast(NamedTuple):
    """One group against another."""

    ratio: Parameter
    difference: Parameter


def by_factors(predictor: Predictor, named: bool, quantity: Expr, values: np.ndarray) -> bool:
    """Whether groups differ by ratios, as in a rate or an EC50, rather than by amounts, as in a plateau."""
    if not (values > 0).all() or quantity.name in predictor.linear:
        return False
    if not named:
        return True
    return quantity.op not in ("+", "-") if quantity.args else quantity.name in predictor.positive


def typical(values: np.ndarray, by_factors: bool) -> float:
    """The mean over groups; the geometric one for a quantity that varies `by_factors`."""
    return float(np.exp(np.log(values).mean()) if by_factors else values.mean())


@np.errstate(all="ignore")
def between_groups(
    values: np.ndarray, errors: np.ndarray, by_factors: bool
) -> tuple[float, tuple[float, float]]:
    """The standard error and interval of the typical value, with each group as one observation.

    `errors` are the groups' own standard errors, which set a floor under the spread.
    """
    centre = typical(values, by_factors)
    if by_factors:
        values, errors = np.log(values), errors / values
    error = max(float(values.std(ddof=1)), float(np.median(errors))) / math.sqrt(len(values))
    return centre * error if by_factors else error, around(centre, error, len(values) - 1, by_factors)


@np.errstate(all="ignore")  # values that the data do not bound may overflow
def contrast(spread: Spread, names: list[str], quantity: Expr, a: int, b: int) -> Contrast:
    """Of two rows. To first order, and for the ratio in logarithms, so that it reads the same either way round."""
    values, slopes, errors = spread.linearised(quantity, names)
    between = (slopes[a] @ spread.links[a]) @ (slopes[b] @ spread.links[b])

    def error(first: float, second: float) -> float:
        return math.sqrt(
            abs((first * errors[a]) ** 2 + (second * errors[b]) ** 2 - 2 * first * second * between)
        )

    ratio, relative = values[a] / values[b], error(1 / values[a], 1 / values[b])
    difference, absolute = values[a] - values[b], error(1.0, 1.0)
    reach = around(ratio, relative if ratio > 0 else abs(ratio) * relative, spread.t_dof, ratio > 0)
    return Contrast(
        Parameter(ratio, abs(ratio) * relative, reach),
        Parameter(difference, absolute, around(difference, absolute, spread.t_dof, False)),
    )
