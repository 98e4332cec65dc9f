"""From one curve to its row of results. These functions run in the workers."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from biosym._batch import outline
from biosym._batch.curves import Curve
from biosym._batch.judging import Judged, fit_plan, stands_out
from biosym._batch.plan import Plan, Request
from biosym._batch.searching import own_law, replaces, simpler_law
from biosym._errors import InputError
from biosym._fitting.forms import linear_names
from biosym._records import LARGEST, Data
from biosym._results import Model

Row = dict[str, Any]

ENDS = ("", "_low", "_high", "_stderr")
_FEWEST_POINTS = 3
_DENSE = 16


def rows_of(curves: Sequence[Curve], plans: Sequence[Plan], request: Request) -> list[tuple[Row, Row]]:
    """For each curve, the findings and the estimates. A user's parameter may have any name, so they stay apart."""
    rows = []
    for curve in curves:
        try:
            findings, estimates = _row(curve, plans[curve.channel], request)
        except Exception as error:  # whatever is wrong with one curve must not cost the others
            reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            findings, estimates = {"status": "failed", "notes": reason}, {}
        notes = " ".join(filter(None, [findings.get("notes"), *curve.data.notes]))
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
        return _without_law("no_effect", f"It stays near {np.median(data.y):.3g}.")
    return None


def _without_law(status: str, sentence: str) -> Row:
    return {"status": status, "verdict": status, "notes": sentence}


def _row(curve: Curve, plan: Plan, request: Request) -> tuple[Row, Row]:
    data, searching = curve.data, request.law is None
    if findings := unfit(curve):
        return findings, {}
    if np.count_nonzero(data.censoring == 0) < plan.fewest_points:
        return _without_law("too_few_points", "It has fewer exact readings than the law has parameters."), {}
    if not plan.law:
        return _alone(data, plan, request), {}
    try:
        fitted = fit_plan(data, plan, request)
    except InputError:
        if not searching:
            raise
        return _alone(data, plan, request), {}
    if fitted.model.verdict != "no_effect":
        return _fitted_row(data, fitted, plan, request)
    if not outline.moves(data):
        return _without_law("no_effect", fitted.model.verdict.sentence), {}
    # The law is blind to what this curve does.
    missed = _without_law(
        "poor_fit", f"The law fits it no better than a constant. {outline.course(data)}".strip()
    )
    return _alone(data, plan, request) if searching else missed, {}


def _fitted_row(data: Data, fitted: Judged, plan: Plan, request: Request) -> tuple[Row, Row]:
    model = fitted.model
    verdict, sentence = model.verdict.kind, model.verdict.sentence
    suspect = verdict != "too_few_points" and stands_out(fitted, plan)
    if suspect and fitted.correlated:
        verdict, sentence = "poor_fit", f"The law misses it by {fitted.share:.0%} of its range."
    # Where the law misses every curve a little, only those that it misses by more are singled out.
    status = (
        "ok" if verdict == "adequate" or (verdict == "poor_fit" and plan.drifts and not suspect) else verdict
    )
    estimates, notes = _estimates(model)
    plateaus = (estimates[name] for name in linear_names(model._fit.form))
    if status == "ok" and any(math.isinf(high - low) for _, low, high, _ in plateaus):
        status = "unbounded"
    findings = {
        "status": status,
        "verdict": verdict,
        "law": model.law or model.formula,
        "formula": model.formula,
        "rmse": model.rmse,
        "noise": model.noise,
    }
    if request.law is None and (suspect or status == "poor_fit"):
        if replaces(own := own_law(data, plan, request), fitted):
            findings |= _other(own.model)
    # On a sparse curve, an unbounded plateau only means that the doses stop short.
    elif request.law is None and status == "unbounded" and len(data.y) >= _DENSE:
        findings |= _other(simpler.model) if (simpler := simpler_law(data, fitted, request)) else {}
    notes = [
        outline.course(data) if findings["status"] != "ok" else "",
        sentence * (verdict != "adequate"),
        *notes,
    ]
    return findings | {"notes": " ".join(filter(None, notes))}, estimates


def _alone(data: Data, plan: Plan, request: Request) -> Row:
    """The findings on a curve to which the batch's law does not apply."""
    model = own_law(data, plan, request).model
    if model.verdict == "too_few_points":
        return _without_law("too_few_points", model.verdict.sentence)
    if not model.inputs:
        return _without_law("no_effect", f"It stays near {np.median(data.y):.3g}.")
    return {"verdict": "poor_fit", "notes": outline.course(data)} | _other(model)


def _other(model: Model) -> Row:
    return {
        "status": "other_law",
        "other_law": model.law or model.formula,
        "other_expression": model.expression,
        "other_rmse": model.rmse,
    }


def _estimates(model: Model) -> tuple[Row, list[str]]:
    """The numbers, and what a reader should know before using them."""
    quantities, estimates = model.parameters | model.derived, {}
    for name, each in quantities.items():
        estimates[name] = [each.value, *each.interval, each.stderr]
    loose = [name for name, (_, low, high, _) in estimates.items() if math.isinf(high - low)]
    outside = [name for name, each in quantities.items() if each.extrapolated]
    limits = np.count_nonzero(model._data.censoring)
    return estimates, [
        *_listing("Not bounded by the data", loose),
        *_listing("Outside the tested range", outside),
        *[f"Censored: {limits} of the readings."] * bool(limits),
        *(model.notes[-1:] if model.outliers else ()),
    ]


def _listing(title: str, names: Iterable[str]) -> list[str]:
    return [f"{title}: {', '.join(names)}."] if names else []
