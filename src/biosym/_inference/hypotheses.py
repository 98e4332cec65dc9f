"""What is to be fitted, a formula or a named law, and its best fits to each group on its own."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations

import numpy as np

from biosym._inference.starts import fit_unaided
from biosym._model.catalogue.laws import CATALOGUE
from biosym._model.catalogue.variants import Draws, Variant
from biosym._model.form import solve_apart
from biosym._model.headings import input_kind
from biosym._model.likelihood import Likelihood
from biosym._model.objective import CONVERGE, Objective
from biosym._records import Fit, Form

_CLOSE_NATS = 8.0
_BASELINE_BELOW, _BLANK_BELOW = 0.02, 0.2  # p-values
STATED_COST = 2.0  # a user's formula has a reason behind it, so it costs what a common law does


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A user's `form`, or else the `variants` of a named law. `given` holds starts and fixed values."""

    form: Form | None = None
    variants: Sequence[Variant] = ()
    given: Mapping[str, float] = field(default_factory=dict)

    def fits(self, likelihood: Likelihood) -> list[Fit]:
        """Best first. A law takes signs that its textbook does not give it only if no variant fits otherwise."""
        objective = likelihood.steering
        if self.form:
            pooled = objective if objective.groups is None else replace(objective, groups=None)
            starts = [
                fit_unaided(self.form, each, self.given)
                for each in dict.fromkeys([pooled, *objective.parts[:3]])
            ]
            table = (
                np.array(starts)
                if pooled is objective
                else solve_apart(self.form, objective, np.array(starts))
            )
            fits = [likelihood.refit(Fit(self.form, table, math.inf, STATED_COST), CONVERGE)]
        else:
            found = fit_laws(self.variants, objective, self.given)
            allowed = [fit for _, fit, is_allowed in found if is_allowed]
            fits = allowed or [fit for _, fit, _ in found]
            if objective is likelihood.objective:
                fits = [replace(fit, score=likelihood.score(fit, fit.loss)) for fit in fits]
            else:
                fits = [likelihood.refit(fit) for fit in fits]
        fits = [fit for fit in fits if fit.loss < math.inf]
        settled = sorted(settle_baselines(likelihood, fits), key=lambda fit: fit.score)
        return settled + [fit for fit in fits if all(fit.form is not each.form for each in settled)]


def settle_baselines(likelihood: Likelihood, fits: Sequence[Fit]) -> list[Fit]:
    """A law with and without a baseline is one law. Where the score barely separates the two, an F-test chooses,
    and the chosen one takes the better score.
    """
    kept = list(fits)
    for plain, raised in permutations([fit for fit in fits if fit.naming], 2):
        assert plain.naming and raised.naming
        same_law = plain.naming.key == raised.naming.key and len(raised.form.names) > len(plain.form.names)
        close = abs(plain.score - raised.score) <= _CLOSE_NATS
        if not (same_law and close and plain in kept and raised in kept):
            continue
        shown = raised.count > plain.count and _shows_baseline(likelihood, plain, raised)
        chosen, score = raised if shown else plain, min(plain.score, raised.score)
        kept = [fit for fit in kept if fit not in (plain, raised)]
        kept.append(replace(chosen, score=score, structure=chosen.structure + score - chosen.score))
    return kept


def _shows_baseline(likelihood: Likelihood, plain: Fit, raised: Fit) -> bool:
    """A growth curve that starts below zero has had a blank subtracted, and no blank is exact."""
    chance, data = likelihood.chance(plain, raised), likelihood.data
    if not _BASELINE_BELOW <= chance < _BLANK_BELOW:
        return chance < _BASELINE_BELOW
    grows = raised.naming is not None and CATALOGUE[raised.naming.key].field == "growth"
    below_zero = raised.named().get("baseline", 0.0) < 0 and data.y.min() < 0
    return bool(grows and below_zero and input_kind(data) == "time")


def fit_laws(
    variants: Iterable[Variant], objective: Objective, given: Mapping[str, float] | None = None
) -> list[tuple[Variant, Fit, bool]]:
    """Each variant with its fit, and whether the law allows the values in most groups."""
    draws, found = [Draws(part) for part in objective.parts], []
    for variant in variants:
        own = {name: value for name, value in (given or {}).items() if name in variant.form.names}
        rows, losses, allowed = zip(
            *(variant.fit(part, each, own) for part, each in zip(objective.parts, draws, strict=True)),
            strict=True,
        )
        fit = Fit(variant.form, np.array(rows), sum(losses), variant.cost, naming=variant.naming)
        found.append((variant, fit, fit.loss < math.inf and 2 * sum(allowed) > len(allowed)))
    return found
