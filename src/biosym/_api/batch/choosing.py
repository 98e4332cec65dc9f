"""The law that suits most of a channel's curves, from a trial on some of them."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from biosym._api.batch.curves import Curves
from biosym._api.batch.fitting import unfit
from biosym._api.batch.judging import CLEAR_NATS, PARAMETER_COST, PLAIN_MISFIT, PRICE, fit_plan
from biosym._api.batch.plan import Plan, Request
from biosym._api.batch.searching import search, textbook_laws
from biosym._errors import InputError
from biosym._inference.noise import NOISE_COSTS, parameter_nats
from biosym._model.catalogue.laws import CATALOGUE
from biosym._model.headings import input_kind, suits
from biosym._model.likelihood import Likelihood
from biosym._records import Data, Noise, Options

Mapper = Callable[[Callable[..., Any], list[tuple[Any, ...]]], Iterator[Any]]

SEARCHED, TRIED = 8, 24
_FAILURES = (InputError, ArithmeticError, np.linalg.LinAlgError)
_LOOKED_AT = 400
_NAMED, _UNNAMED, _RAISED = 8, 4, 4
_SHARED_SCATTER = 4  # readings
_MOST = 0.6
_MOST_REGRET = (
    15.0  # nats; a curve that needs another law should not choose between those that it does not need
)
_BASELINE_SHARE, _BASELINE_BELOW = 0.2, 0.02
_POOLED_FROM = 8  # curves
_FLOOR_COST = 1.5  # nats, for the number that combined noise fits to each curve
_USUAL_COST = 3.5


class Trial(NamedTuple):
    """One law on one curve. `nats` leaves out `once`, the part of the law's cost that a batch pays only once."""

    nats: float = math.inf
    once: float = 0.0
    structure: float = 0.0
    rmse: float = math.inf
    share: float = math.inf
    parameters: int = 0
    correlated: bool = False
    rows: int = 0
    baseline: bool = False
    flat: bool = False
    variant: str = ""
    baseline_p: float = 1.0


def plan_for(curves: Curves, channel: int, request: Request, mapper: Mapper) -> Plan:
    sample = list(islice(_lively(curves, channel), TRIED))
    if request.law is not None:
        plans = [Plan(request.law)]
    else:
        plans = _candidates(list(mapper(propose, [(data, request) for data in sample[:SEARCHED]])))
    plan = _best_plan(plans, sample, request, mapper) if plans and sample else Plan(request.law or "")
    open_question = request.options.noise == "auto" and plan.usual_rmse < math.inf and not plan.drifts
    if not open_question or len(sample) < _POOLED_FROM or sample[0].weights is not None:
        return plan
    # One short curve says little about its noise, and a wrong guess spoils its intervals.
    nats = np.array(list(mapper(try_noises, [(data, plan, request) for data in sample])))
    nats = nats[np.isfinite(nats[:, 0])]
    regrets = np.minimum(nats - nats.min(axis=1, keepdims=True), CLEAR_NATS).sum(axis=0)
    noise = list(NOISE_COSTS)[(regrets + list(NOISE_COSTS.values())).argmin()]
    # A flexible law gains from picking its noise on each curve, so the laws meet again on equal terms.
    return _best_plan([replace(each, noise=noise) for each in plans], sample, request, mapper)


def _best_plan(plans: Sequence[Plan], sample: Sequence[Data], request: Request, mapper: Mapper) -> Plan:
    trials = list(mapper(try_plans, [(data, plans, request) for data in sample]))
    trials = [row for row in trials if any(each.nats < math.inf and not each.flat for each in row)]
    if not trials:
        return Plan(request.law or "")
    best = _suiting_most(plans, trials, input_kind(sample[0]))
    own = [row[best] for row in trials if row[best].nats < math.inf]
    # Those that it suits show what the law can do, even where many curves need another.
    suited = [each for each in own if each.share < PLAIN_MISFIT or not each.correlated]
    suited = suited or sorted(own, key=lambda each: each.share)[:1]
    if not suited:
        return Plan(request.law or "")
    return replace(
        plans[best],
        baseline=_show_a_baseline(suited),
        usual_rmse=float(np.median([each.rmse for each in suited])),
        usual_share=float(np.median([each.share for each in suited])),
        drifts=2 * sum(each.correlated for each in suited) > len(suited),
        variant=Counter(each.variant for each in suited).most_common(1)[0][0],
    )


def _show_a_baseline(trials: Sequence[Trial]) -> bool:
    """Either several show one on their own, or all do together by Fisher's combined test."""
    from scipy.special import chdtrc

    surprise = -2 * sum(math.log(max(each.baseline_p, 1e-300)) for each in trials)
    together = chdtrc(2 * len(trials), surprise) < _BASELINE_BELOW and len(trials) >= _POOLED_FROM
    return bool(together) or sum(each.baseline for each in trials) >= _BASELINE_SHARE * len(trials)


def _baseline_p(data: Data, plan: Plan, request: Request) -> float:
    """The F-test of the law with a baseline against the law without."""
    plain = Likelihood(data, Noise())
    fits = replace(plan, baseline=False).wanted(data, request).fits(plain)
    keys = [fit.naming and fit.naming.key for fit in fits]
    pair = sorted(
        (fit for fit, key in zip(fits, keys, strict=True) if key == keys[0]), key=lambda fit: fit.count
    )
    return plain.chance(*pair) if len(pair) == 2 else 1.0


def try_noises(data: Data, plan: Plan, request: Request) -> list[float]:
    """The description length under each noise model, without the preference that a batch pays only once."""
    found = dict.fromkeys(NOISE_COSTS, math.inf)
    for kind in found:
        if kind != "poisson" or not (data.y % 1).any():
            with suppress(*_FAILURES):
                fitted = fit_plan(data, replace(plan, noise=kind), request)
                used = fitted.likeliest.noise
                found[kind] = fitted.nats - NOISE_COSTS[used] + _FLOOR_COST * (used == "combined")
    return list(found.values())


def _lively(curves: Curves, channel: int) -> Iterator[Data]:
    """Curves that move, in a fixed order that follows no row or column of a plate. In a screen, hits come first."""
    members = np.random.default_rng(0).permutation(np.flatnonzero(curves.channels == channel))
    quiet = curves.changes[members] < 0.25 * curves[members[0]].scale
    for index in members[np.argsort(quiet, kind="stable")[:_LOOKED_AT]]:
        if not unfit(curve := curves[index]):
            yield curve.data


def propose(data: Data, request: Request) -> list[Plan]:
    """The search's best forms for one curve, and then the closest laws that are usual for its input."""
    try:
        front = search(data, request)
    except InputError:
        return []
    if not front.best.inputs:
        return []
    found = [
        Plan(each.law) if each.law else Plan(each.formula, each._values)
        for each in front.rivals[:3]
        if each.inputs
    ]
    return found + [Plan(key) for key in textbook_laws(data)[:3]]


def _candidates(proposals: Sequence[list[Plan]]) -> list[Plan]:
    votes: Counter[str] = Counter()
    plans: dict[str, Plan] = {}
    for proposal in proposals:
        for place, plan in enumerate(proposal):
            votes[plan.law] += 2 if place == 0 else 1
            plans.setdefault(plan.law, plan)
    ranked = [law for law, _ in votes.most_common()]
    named, unnamed = ([law for law in ranked if (law in CATALOGUE) == wanted] for wanted in (True, False))
    # One short curve seldom earns a baseline, so the leading laws are tried with one throughout as well.
    raised = [Plan(law, baseline=True) for law in named[:_RAISED] if CATALOGUE[law].baseline]
    return [plans[law] for law in (*named[:_NAMED], *unnamed[:_UNNAMED])] + raised


def try_plans(data: Data, plans: Sequence[Plan], request: Request) -> list[Trial]:
    trials = []
    for plan in plans:
        try:
            model, _, share, correlated = fitted = fit_plan(data, plan, request)
            if correlated:
                # Misfit that passes for drift also hides a baseline.
                model, _, share, _ = fit_plan(
                    data, plan, replace(request, options=Options("constant", False))
                )
        except _FAILURES:
            trials.append(Trial())
            continue
        fit, likeliest, rows = model._fit, fitted.likeliest._fit, len(data.y)
        # A curve pays a little over what needless parameters gain by chance. The batch pays the rest once.
        each = 0.5 * rows * math.log(rows / max(rows - likeliest.count, 0.5)) + 0.5 * likeliest.count
        once = parameter_nats(likeliest.count, rows) - each + likeliest.structure
        trials.append(
            Trial(
                fitted.nats - once,
                once,
                fit.structure,
                model.rmse,
                share,
                fit.count,
                correlated,
                rows,
                model.law is not None and not plan.baseline and len(fit.form.names) > _plain_size(model.law),
                model.verdict == "no_effect",
                model.law or "",
                _baseline_p(data, plan, request) if model.law else 1.0,
            )
        )
    return trials


def _plain_size(key: str) -> int:
    law = CATALOGUE[key]
    return len(law.parameters) - isinstance(law.baseline, str)


def _suiting_most(plans: Sequence[Plan], trials: Sequence[Sequence[Trial]], kind: str | None) -> int:
    """The likeliest of the laws that explain most curves down to their noise.

    Real curves often follow no short formula that closely. A textbook law for such an input is then worth more
    than a closer form whose parameters mean nothing, so the closest of those stands.
    """
    scores, once, structures, rmses, shares, counts, correlated, rows = np.moveaxis(
        np.array([[each[:8] for each in row] for row in trials]), 2, 0
    )
    # A short curve can be fitted almost exactly by luck, so part of the others' scatter is added to its own.
    scatter = _SHARED_SCATTER * np.median(rmses.min(axis=1)) ** 2 / np.maximum(rows, 1)
    scores += 0.5 * rows * np.log1p(scatter / np.maximum(rmses, 1e-140) ** 2)
    usual = np.array([plan.law in CATALOGUE and suits(plan.law, kind) for plan in plans])
    cost = once.max(axis=0) + (CLEAR_NATS + structures.max(axis=0)) * ~usual
    regrets = np.minimum(scores - scores.min(axis=1, keepdims=True), _MOST_REGRET)
    explains = ((regrets < CLEAR_NATS + counts) & (correlated == 0)).mean(axis=0) >= _MOST
    if explains.any() or not usual.any():
        return int(np.where(explains | ~explains.any(), regrets.sum(axis=0) + cost, np.inf).argmin())
    misfits = np.log(np.clip(shares, 1e-9, 1.0)) + PRICE * (PARAMETER_COST * counts + structures)
    capped = np.minimum(misfits, math.log(PLAIN_MISFIT) + PRICE * _USUAL_COST)
    return int(np.where(usual, (capped + 0.05 * misfits).sum(axis=0), np.inf).argmin())
