"""From one curve to its row of results. These functions run in the workers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from biosym._api.batch import outline
from biosym._api.batch.curves import Curve
from biosym._api.batch.judging import fit_plan, is_correlated, share, stands_out
from biosym._api.batch.plan import Plan, Request
from biosym._api.batch.searching import key_of, own_law, replaces, simpler_law
from biosym._errors import InputError
from biosym._expressions import to_text
from biosym._inference.fit import Fit
from biosym._inference.remarks import OUTLIERS
from biosym._inference.summary import Summary, summarise
from biosym._inference.thresholds import PLAIN_MISFIT, RUN_OFF
from biosym._model.form import Form
from biosym._model.observations import LARGEST, Data

Row = dict[str, Any]

_FEWEST_POINTS = 3
_DENSE = 16
_TIGHT_RATIO = 10.0  # between the ends of an interval


def rows_of(curves: Sequence[Curve], plans: Sequence[Plan], request: Request) -> list[tuple[Row, Row]]:
    """For each curve, the findings and the estimates. A user's parameter may have any name, so they stay apart."""
    rows = []
    for curve in curves:
        try:
            findings, estimates = _row(curve, plans[curve.channel], request)
        except Exception as error:  # whatever is wrong with one curve must not cost the others
            reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            findings, estimates = {"status": "failed", "notes": reason}, {}
        notes = " ".join(filter(None, [findings.get("notes"), *(() if curve.fault else curve.data.notes)]))
        rows.append((findings | {"points": len(curve.data.y), "notes": notes or None}, estimates))
    return rows


def unfit(curve: Curve) -> Row | None:
    """The findings on a curve that no law should be fitted to."""
    data = curve.data
    sizes = np.abs(data.y).max(initial=0), np.abs(data.X).max(initial=0)
    if curve.fault:
        return {"status": "failed", "notes": curve.fault}
    if not len(data.y):
        return {"status": "empty", "notes": "It has no readings."}
    if max(sizes) > LARGEST or any(0 < size < 1 / LARGEST for size in sizes):
        return {"status": "failed", "notes": "Its numbers are too large or small to fit. Change their unit."}
    if data.censoring.all():
        return {"status": "failed", "notes": "Every reading is only a limit."}
    if data.settings[-1] + 1 < _FEWEST_POINTS:
        return _without_law("too_few_points", "It has too few distinct points for any law.")
    if outline.is_dead(data, curve.scale):
        return _flat(data)
    return None


def _without_law(status: str, sentence: str) -> Row:
    return {"status": status, "verdict": status, "notes": sentence}


def _flat(data: Data) -> Row:
    return _without_law("no_effect", f"It stays near {np.median(data.y):.3g}.")


def _row(curve: Curve, plan: Plan, request: Request) -> tuple[Row, Row]:
    data, searching = curve.data, request.law is None
    if findings := unfit(curve):
        return findings, {}
    if np.count_nonzero(data.censoring == 0) < plan.fewest_points:
        return _without_law("too_few_points", "It has fewer exact readings than the law has parameters."), {}
    if not plan.law:
        return _alone(data, plan, request), {}
    try:
        fit = fit_plan(data, plan, request)
    except InputError:
        if not searching:
            raise
        return _alone(data, plan, request), {}
    model = summarise(fit)
    if model.verdict != "no_effect":
        return _fitted_row(fit, model, plan, request)
    if not outline.moves(data, plan.usual_rmse):
        return _without_law("no_effect", model.verdict.sentence), {}
    # The law is blind to what this curve does.
    missed = _without_law(
        "poor_fit", f"The law fits it no better than a constant. {outline.course(data)}".strip()
    )
    return _alone(data, plan, request) if searching else missed, {}


def _fitted_row(fit: Fit[Form], model: Summary[Form], plan: Plan, request: Request) -> tuple[Row, Row]:
    data, verdict, sentence = model.data, model.verdict.kind, model.verdict.sentence
    suspect = verdict != "too_few_points" and stands_out(fit, plan)
    if suspect and is_correlated(fit):
        verdict, sentence = "poor_fit", f"The law misses it by {share(fit):.0%} of its range."
    # Where the law misses every curve a little, only those that it misses by more are singled out.
    status = (
        "ok" if verdict == "adequate" or (verdict == "poor_fit" and plan.drifts and not suspect) else verdict
    )
    if status == "ok" and _runs_away(model):
        status = "unbounded"
    findings = {
        "status": status,
        "verdict": verdict,
        "law": key_of(fit),
        "formula": to_text(fit.predictor.expr),
        "rmse": model.rmse,
        "noise": model.noise.kind,
    }
    if request.law is None and (suspect or status == "poor_fit"):
        if replaces(own := own_law(data, plan, request), fit):
            findings |= _other(own)
    # On a sparse curve, an unbounded plateau only means that the doses stop short.
    elif request.law is None and status == "unbounded" and len(data.y) >= _DENSE:
        findings |= _other(simpler) if (simpler := simpler_law(data, fit, request)) else {}
    status = str(findings["status"])
    # The numbers of a law that does not describe the curve would pass for results.
    is_wrong = status == "other_law" or (status == "poor_fit" and share(fit) > PLAIN_MISFIT)
    is_loose = status == "unbounded" or (status == "poor_fit" and not is_wrong and _runs_away(model))
    estimates, remarks = ({}, []) if is_wrong else _estimates(model, is_loose)
    if is_wrong or is_loose:
        findings["fitted_expression"] = to_text(model.expressions[0])
    notes = [
        outline.course(data) if status != "ok" else "",
        sentence if verdict != "adequate" else "",
        *remarks,
    ]
    if limits := np.count_nonzero(data.censoring):
        notes.append(f"Censored: {limits} of the readings.")
    if model.noise.outliers:
        notes += [note for note in model.notes if note.startswith(OUTLIERS)]
    return findings | {"notes": " ".join(filter(None, notes))}, estimates


def _alone(data: Data, plan: Plan, request: Request) -> Row:
    """The findings on a curve to which the batch's law does not apply."""
    fit = own_law(data, plan, request)
    model = summarise(fit)
    if model.verdict == "too_few_points":
        return _without_law("too_few_points", model.verdict.sentence)
    if not model.inputs:
        return _flat(data)
    return {"verdict": "poor_fit", "notes": outline.course(data)} | _other(fit)


def _other(fit: Fit[Form]) -> Row:
    return {
        "status": "other_law",
        "other_law": key_of(fit),
        "other_expression": to_text(summarise(fit).expressions[0]),
        "other_rmse": fit.rmse,
    }


def _is_open(low: float, high: float) -> bool:
    """Far along a valley a profile is stopped by rounding, so an end that far out bounds nothing."""
    near, far = sorted((abs(low), abs(high)))
    return math.isinf(far) or 0 < RUN_OFF * near < far


def _runs_away(model: Summary) -> bool:
    """Whether the curve shows too little of the law to bound a plateau or an amplitude."""
    return any(_is_open(*model.parameters[name].interval) for name in model.predictor.linear)


def _estimates(model: Summary, is_loose: bool) -> tuple[Row, list[str]]:
    """The numbers, and what a reader should know before using them."""
    quantities, estimates = model.parameters | model.derived, {}
    for name, each in quantities.items():
        low, high = each.interval
        # In a fit that runs away, any other value is only where the solver stopped.
        is_known = not is_loose or low == high or (low != 0 and 1 / _TIGHT_RATIO < high / low < _TIGHT_RATIO)
        estimates[name] = [each.value, low, high, each.stderr] if is_known else [None, low, high, None]
    loose = [name for name, each in quantities.items() if _is_open(*each.interval)]
    outside = [name for name, each in quantities.items() if each.extrapolated]
    listed = {"Not bounded by the data": loose, "Outside the tested range": outside}
    return estimates, [f"{title}: {', '.join(names)}." for title, names in listed.items() if names]
