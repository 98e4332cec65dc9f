"""A law as another program computes it."""

import math

from biosym._expressions import Expr, call
from biosym._inference.summary import Summary
from biosym._model.noise import Counts
from biosym._model.observations import Covariate


def predicted(summary: Summary) -> Expr:
    """The formula, kept to what a count or a share can be."""
    expr, family = summary.predictor.expr, summary.noise.family
    if isinstance(family, Counts):
        expr = call("max", expr, 0.0)
        if family.largest < math.inf:
            expr = call("min", expr, family.largest)
    return expr


def covariates_of(summary: Summary) -> dict[str, Covariate]:
    """Those in its formula, by their symbols."""
    return {name: each for name, each in summary.data.covariates.items() if name in summary.values}


def constants_of(summary: Summary) -> dict[str, float]:
    return {name: value for name, value in summary.values.items() if name not in summary.data.covariates}
