"""A law fitted to one curve, and whether it misses that curve by too much."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biosym._api.batch.plan import Plan, Request
from biosym._api.fit import fit_data
from biosym._inference.noise import through_the_points, total_nats
from biosym._model.likelihood import Likelihood
from biosym._records import Data, Noise
from biosym._results import Model

CLEAR_NATS = 6.0
PLAIN_MISFIT = 0.06  # of the range: anyone would see it on a plot
PRICE = 0.15  # in log(RMSE), of a nat of unfamiliarity, where no law is exact
PARAMETER_COST = 0.4  # nats, at that price
STRAYING = 1.15  # times the least RMSE


class Judged(NamedTuple):
    """`share` is the RMSE over the curve's range."""

    model: Model
    likeliest: Model
    share: float
    correlated: bool

    @property
    def nats(self) -> float:
        """A description length that compares across noise models."""
        return total_nats((self.likeliest._likelihood, self.likeliest._fit))


def fit_plan(data: Data, plan: Plan, request: Request) -> Judged:
    wanted, options = plan.wanted(data, request), request.options
    if plan.noise != "auto":
        impossible = {"proportional": data.y.min() <= 0, "poisson": data.y.min() < 0}.get(plan.noise)
        options = replace(options, noise="combined" if impossible else plan.noise)
    # With a baseline, the rising and the falling form are one family, so the first that is allowed is the fit.
    usual = [each for each in wanted.variants if plan.baseline and each.naming.key == plan.variant]
    model = fit_data(replace(wanted, variants=usual), data, options) if usual else None
    if not model or (len(wanted.variants) > 1 and not usual[0].allows(model._fit.table).all()):
        model = fit_data(wanted, data, options)
    fitted = judged(model, request)
    if plan.start and stands_out(fitted, plan):
        # Another curve's values may have led into the wrong valley.
        return min(fitted, fit_plan(data, replace(plan, start={}), request), key=lambda each: each.nats)
    return fitted


def judged(model: Model, request: Request) -> Judged:
    shown = _through_the_points(model, request) if model.correlation else model
    return Judged(shown, model, shown.rmse / float(np.ptp(model._data.y)), bool(model.correlation))


def _through_the_points(model: Model, request: Request) -> Model:
    """A table of results is read without its plots, so its fits may stray less than `fit` allows."""
    data, noise = model._data, model._likelihood.noise
    free = request.options.noise == "auto"
    plain = Noise(outliers=noise.outliers) if free else replace(noise, correlation=0.0)
    likelihood = Likelihood(data, plain)
    fit = likelihood.refit(model._fit)
    closest = Model(fit, likelihood)
    if not fit.loss < math.inf or model.rmse <= STRAYING * closest.rmse:
        return model
    likelihood, fit = through_the_points(likelihood, fit, noise.correlation, STRAYING)
    return Model(fit, likelihood)


def stands_out(fitted: Judged, plan: Plan) -> bool:
    """Whether the law misses this curve by more than it misses the others, or by plainly too much."""
    model = fitted.model
    if fitted.correlated and fitted.share > PLAIN_MISFIT:
        return True
    dof = max(len(model._data.y) - model._fit.count, 1)
    factor = 2.0 if plan.drifts else 1 + 3 / math.sqrt(2 * dof)
    return model.rmse > factor * plan.usual_rmse and fitted.share > max(factor * plan.usual_share, 1e-6)
