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
