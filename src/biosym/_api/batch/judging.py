"""A law fitted to one curve, and whether it misses that curve by too much."""

import math
from dataclasses import replace

import numpy as np

from biosym._api.batch.plan import Plan, Request
from biosym._inference.fit import Fit, by_score
from biosym._inference.hypotheses import best_fit
from biosym._inference.thresholds import PLAIN_MISFIT
from biosym._model.form import Form
from biosym._model.noise import possible_kind
from biosym._model.observations import Data
from biosym._model.problem import Problem

_FEATURES, _FEATURE_COST = 7, 0.4


def fit_plan(data: Data, plan: Plan, request: Request) -> Fit[Form]:
    """What `fit` gives for this curve alone, under the plan's noise model."""
    options = request.options
    if plan.noise != "auto":
        options = replace(options, noise=possible_kind(plan.noise, data.y))
    fit = best_fit(plan.wanted(data, request), data, options)
    if plan.start and stands_out(fit, plan):
        # Another curve's values may have led into the wrong valley.
        return min(fit, fit_plan(data, replace(plan, start={}), request), key=by_score)
    return fit


def once_in_a_batch(problem: Problem, loss: float) -> float:
    """The part of the score that many curves of one form pay together: the prior, and the parameters' kinds."""
    exact, count = problem.likelihood.exact, problem.count
    loss = max(loss, problem.likelihood.floor)
    first = exact.description_length(loss, count, problem.structure) - exact.description_length(loss, 0)
    # Each curve still pays a little over what needless parameters gain by chance.
    return float(first) - 0.5 * exact.size * math.log(exact.size / max(exact.size - count, 0.5)) - 0.5 * count


def where_none_is_exact(problem: Problem, rmse: float) -> float:
    """The score of a dense curve that every law misses smoothly. It then shows only a few features of its form."""
    return _FEATURES * math.log(max(rmse, 1e-150)) + _FEATURE_COST * problem.count + problem.structure


def share(fit: Fit) -> float:
    """The RMSE over the curve's range."""
    return fit.rmse / float(np.ptp(fit.likelihood.all_rows.y))


def is_correlated(fit: Fit) -> bool:
    return fit.likelihood.noise.correlation > 0


def stands_out(fit: Fit, plan: Plan) -> bool:
    """Whether the law misses this curve by more than it misses the others, or by plainly too much."""
    if is_correlated(fit) and share(fit) > PLAIN_MISFIT:
        return True
    factor = 2.0 if plan.drifts else 1 + 3 / math.sqrt(2 * max(fit.dof, 1))
    return fit.rmse > factor * plan.usual_rmse and share(fit) > max(factor * plan.usual_share, 1e-6)
