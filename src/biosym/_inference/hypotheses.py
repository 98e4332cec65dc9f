"""What is to be fitted, a formula or a named law, and its best fit."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from biosym._errors import InputError
from biosym._expressions import to_text
from biosym._inference.covariates import with_covariates
from biosym._inference.fit import Fit
from biosym._inference.groups import check_shared, share
from biosym._inference.noise import check_noise, choose_noise
from biosym._inference.ranking import Rival, rank
from biosym._inference.solver import refit, solve
from biosym._inference.starts import fit_apart, fit_unaided
from biosym._inference.subjects import check_random, populated
from biosym._inference.subsample import carry_over, sample_of
from biosym._model.catalogue.variants import Draws, Variant
from biosym._model.form import Form
from biosym._model.likelihood import Likelihood
from biosym._model.noise import Noise
from biosym._model.objective import CONVERGE
from biosym._model.observations import Data
from biosym._model.predictor import CLOSE
from biosym._model.problem import Problem
from biosym._model.settings import Options

STATED_COST = 2.0  # a user's formula has a reason behind it, so it costs what a common law does
_NATS_IN_REACH = 15.0  # a variant this far behind under constant noise may yet win under another


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A user's `form`, or else the `variants` of a named law. `given` holds starts and fixed values."""

    form: Form | None = None
    variants: Sequence[Variant] = ()
    given: Mapping[str, float] = field(default_factory=dict)

    def fits(self, likelihood: Likelihood, random: tuple[str, ...] | None = None) -> list[Fit[Form]]:
        """Best first. A law takes signs that its textbook does not give it only if no variant fits otherwise."""
        if likelihood.data.subjects:
            starts = self.fits(Likelihood(likelihood.data.pooled()[0], Noise()))
            return _best_first([populated(fit, likelihood, random, CLOSE) for fit in starts])
        objective = likelihood.steering
        if self.form:
            pooled = objective if objective.groups is None else replace(objective, groups=None)
            parts = dict.fromkeys([pooled, *objective.parts[:3]])
            table = np.array([fit_unaided(self.form, each, self.given) for each in parts])
            table = table if pooled is objective else fit_apart(self.form, objective, table)
            fits = [solve(Problem(likelihood, self.form, STATED_COST), table, CONVERGE)]
        else:
            found = fit_laws(self.variants, likelihood, self.given)
            fits = [fit for _, fit, allowed in found if allowed] or [fit for _, fit, _ in found]
            if objective is not likelihood.objective or not likelihood.is_least_squares:
                fits = [solve(fit.problem, fit.table) for fit in fits]
        return _best_first(fits)


def _best_first(fits: Sequence[Fit[Form]]) -> list[Fit[Form]]:
    fits = [fit for fit in fits if fit.loss < math.inf]
    return list(dict.fromkeys([*(each.fit for each in rank(map(Rival.of, fits))), *fits]))


def fit_laws(
    variants: Iterable[Variant], likelihood: Likelihood, given: Mapping[str, float] | None = None
) -> list[tuple[Variant, Fit[Form], bool]]:
    """Each variant with its fit to the steering objective, and whether the law allows the values on most curves."""
    parts = likelihood.steering.parts
    draws, found = [Draws(part) for part in parts], []
    for variant in variants:
        own = {name: value for name, value in (given or {}).items() if name in variant.form.names}
        fits = [variant.fit(part, each, own) for part, each in zip(parts, draws, strict=True)]
        rows, losses, allowed = zip(*fits, strict=True)
        problem = Problem(likelihood, variant.form, variant.cost, variant.naming, guessed=variant.guessed)
        fit = Fit(problem, np.array(rows), sum(losses))
        found.append((variant, fit, fit.loss < math.inf and 2 * sum(allowed) > len(allowed)))
    return found


def best_fit(wanted: Hypothesis, data: Data, options: Options) -> Fit[Form]:
    """Under the noise model that it calls for. `fit` and each row of a batch are this one call."""
    check_noise(data, options)
    plain = Likelihood(sample_of(data), Noise())
    fits = wanted.fits(plain, options.random)
    near = [each for each in fits[1:] if each.score < fits[0].score + _NATS_IN_REACH]
    best = choose_noise(plain, fits[:1], options, others=near)
    if best and best.population:
        others = [
            refit(fit, likelihood=best.likelihood) for fit in fits if fit.predictor is not best.predictor
        ]
        best = _best_first([best, *others])[0]
    elif (
        best and best.likelihood.objective is not plain.objective and (again := wanted.fits(best.likelihood))
    ):
        # Other weights may favour another valley, or another variant. And a variant that won only in
        # logarithms has yet to be tried under the other kinds of noise.
        untried = any(again[0].predictor is not tried.predictor for tried in (best, fits[0]))
        if untried or again[0].loss < 0.999 * best.loss:
            best = choose_noise(plain, again[:1], options)
    if not best:
        raise _undefined(wanted, data, bool(fits))
    if plain.data is not data:
        best = carry_over(best, Likelihood(data, Noise()), options)
    check_shared(best, options.shared)
    check_random(best.predictor, options.random)
    best = with_covariates(share(best, options.shared))
    if not best.loss < math.inf:
        raise _undefined(wanted, data, False)
    if best.dof < 0:
        raise InputError(
            f"The groups need {best.count} parameters but have {best.likelihood.size} points. Share more."
        )
    return best


def _undefined(wanted: Hypothesis, data: Data, only_in_logs: bool) -> InputError:
    form = wanted.form or wanted.variants[0].form
    if only_in_logs:
        return InputError(
            f"{to_text(form.expr)} is not above 0 on every row, as proportional noise needs. Use 'combined'."
        )
    values = np.array([[wanted.given.get(name, 1.0) for name in form.names]] * data.curve_count)
    faulty = np.flatnonzero(~np.isfinite(form.means(data, values)))
    place = data.called(faulty[0]) if len(faulty) else "some rows"
    return InputError(
        f"{to_text(form.expr)} is undefined at {place} for all values tried. Check it, or give a start."
    )
