"""The search on one curve of a batch."""

import math

import pandas as pd

import biosym
from biosym._api.arguments.formulas import hypothesis
from biosym._api.batch import outline
from biosym._api.batch.judging import (
    CLEAR_NATS,
    PARAMETER_COST,
    PRICE,
    STRAYING,
    Judged,
    fit_plan,
    judged,
    stands_out,
)
from biosym._api.batch.phases import PHASES
from biosym._api.batch.plan import Plan, Request
from biosym._api.fit import fit_data
from biosym._errors import InputError
from biosym._inference.hypotheses import fit_laws
from biosym._model.catalogue.variants import applicable
from biosym._model.headings import input_kind, suits
from biosym._model.likelihood import Likelihood
from biosym._records import Data, Noise
from biosym._results import Front
from biosym.operators import SETS

_SEARCH_EFFORT = 0.5
_WAVES = ("sin", "cos")
_POINTS_FOR_PHASES = 16


def own_law(data: Data, plan: Plan, request: Request) -> Judged:
    """The best law for a curve that the batch's law misses."""
    found = _phases(data, request)
    if found and outline.turns(data) and not stands_out(best := min(found, key=_priced), plan):
        return best
    front = search(data, request)
    found += [judged(model, request) for model in dict.fromkeys([front.best, *front])]
    likeliest = min(found, key=lambda each: each.nats)
    # Where nothing fits to within the noise, the likelihood cannot tell misfit from drift.
    return min(found, key=_priced) if likeliest.correlated else likeliest


def simpler_law(data: Data, common: Judged, request: Request) -> Judged | None:
    """A law runs away where a curve shows only part of it. One with fewer parameters may then fit as closely."""
    for key in textbook_laws(data)[:3]:
        other = fit_plan(data, Plan(key), request)
        if other.model._fit.count < common.model._fit.count and other.share < STRAYING * common.share:
            return other
    return None


def textbook_laws(data: Data) -> list[str]:
    """The keys of those that are usual for such an input, with the closest and most familiar first."""
    plain, kind = Likelihood(data, Noise()), input_kind(data)
    variants = applicable(data, range(len(data.inputs)), SETS["plain"])
    fits = fit_laws((each for each in variants if suits(each.naming.key, kind)), plain.steering)
    priced = [
        (
            0.5 * math.log(fit.loss + plain.exact.floor) + PRICE * (PARAMETER_COST * fit.count + v.cost),
            v.naming.key,
        )
        for v, fit, allowed in fits
        if allowed
    ]
    return list(dict.fromkeys(key for _, key in sorted(priced)))


def _phases(data: Data, request: Request) -> list[Judged]:
    found = []
    for law in PHASES if len(data.y) >= _POINTS_FOR_PHASES and input_kind(data) != "dose" else ():
        try:
            wanted = hypothesis(law, data)
            model = fit_data(wanted, data, request.options)
        except InputError:
            continue
        if wanted.variants[0].allows(model._fit.table).all():
            found.append(judged(model, request))
    return found


def _priced(fitted: Judged) -> float:
    fit = fitted.model._fit
    return math.log(max(fitted.share, 1e-9)) + PRICE * (fit.count + fit.structure) / 2


def replaces(other: Judged, common: Judged) -> bool:
    """Whether a curve's own law is clearly better than the batch's."""
    ours, theirs = other.model, common.model
    if not ours.inputs or (ours.law or ours.formula) == (theirs.law or theirs.formula):
        return False
    if common.correlated and other.share < 0.5 * common.share:
        return True
    return other.nats < common.nats - CLEAR_NATS and other.share < common.share


def search(data: Data, request: Request) -> Front:
    """A sine imitates any bump, so it is offered only to a curve that turns again and again."""
    limits = [
        f"{'<>'[side > 0]}{y!r}" if side else y
        for y, side in zip(data.y.tolist(), data.censoring.tolist(), strict=True)
    ]
    table = pd.DataFrame(data.X, columns=list(data.columns)).assign(**{data.response: limits})
    waves = len(outline.turns(data)) > 3
    front = biosym.discover(
        table,
        data.response,
        x=data.columns,
        operators=[name for name in SETS["plain"] if waves or name not in _WAVES],
        seed=request.seed,
        effort=_SEARCH_EFFORT * request.effort,
        workers=1,
        weights=data.weights,
        progress=False,
        noise=request.options.noise,
        robust=request.options.robust,
    )
    if any(note.startswith("The search was interrupted") for note in front.notes):
        raise KeyboardInterrupt  # half a search must not be saved as a result
    return front
