"""From one curve to its row of results. These functions run in the workers."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from biosym._batch import outline
from biosym._batch.curves import Curve
from biosym._batch.plan import Plan, Request
from biosym._discover import discover
from biosym._errors import InputError
from biosym._fit import fit_data
from biosym._intake import LARGEST
from biosym._noise.choosing import total_nats
from biosym._records import Data
from biosym._results import Front, Model
from biosym.operators import SETS

Row = dict[str, Any]

ENDS = ("", "_low", "_high", "_stderr")
CLEAR_NATS = 6.0
_SEARCH_EFFORT = 0.5
_FEWEST_POINTS = 3
_PLAIN_MISFIT = 0.06  # of the range: anyone would see it on a plot
_WAVES = ("sin", "cos")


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
    if not plan.law:
        return _alone(data, request), {}
    try:
        model = fit_plan(data, plan, request)
    except InputError as error:
        if "parameters (" in str(error):
            return _without_law(
                "too_few_points", "It has fewer exact readings than the law has parameters."
            ), {}
        if searching:
            return _alone(data, request), {}
        raise
    verdict = model.verdict
    if verdict == "no_effect":
        # The batch's law may be blind to what this curve does.
        return _alone(data, request) if searching and outline.turns(data) else _without_law(
            "no_effect", verdict.sentence
        ), {}
    estimates, notes = _estimates(model)
    findings = {
        "status": "ok" if verdict == "adequate" else verdict.kind,
        "verdict": verdict.kind,
        "law": model.law or model.formula,
        "formula": model.formula,
        "rmse": model.rmse,
        "noise": model.noise,
    }
    stands_out = verdict != "too_few_points" and _stands_out(model, data, plan)
    if stands_out and model.correlation:
        findings |= {"status": "poor_fit", "verdict": "poor_fit"}
        notes.insert(0, f"The law misses it by {model.rmse / np.ptp(data.y):.0%} of its range.")
    elif verdict != "adequate":
        notes.insert(0, verdict.sentence)
    if searching and (stands_out or verdict == "poor_fit"):
        other = search(data, request).best
        if (
            nats(other) < nats(model) - CLEAR_NATS
            and other.rmse < model.rmse
            and other.law != (model.law or "")
        ):
            findings |= _other(other)
    if findings["status"] != "ok":
        notes.insert(0, outline.course(data))
    return findings | {"notes": " ".join(filter(None, notes))}, estimates


def fit_plan(data: Data, plan: Plan, request: Request) -> Model:
    model = fit_data(plan.wanted(data, request), data, request.options)
    if plan.start and _stands_out(model, data, plan):
        # Another curve's values may have led into the wrong valley.
        return min(model, fit_plan(data, replace(plan, start={}), request), key=nats)
    return model


def _stands_out(model: Model, data: Data, plan: Plan) -> bool:
    """Whether the law misses this curve by more than it misses the others, or by plainly too much."""
    share = model.rmse / np.ptp(data.y)
    if model.correlation and share > _PLAIN_MISFIT:
        return True
    dof = max(len(data.y) - model._fit.count, 1)
    factor = 2.0 if plan.drifts else 1 + 3 / math.sqrt(2 * dof)
    return bool(model.rmse > factor * plan.usual_rmse and share > max(factor * plan.usual_share, 1e-6))


def _alone(data: Data, request: Request) -> Row:
    """The findings on a curve to which the batch's law does not apply."""
    front = search(data, request)
    if front.verdict == "too_few_points":
        return _without_law("too_few_points", front.verdict.sentence)
    if not front.best.inputs:
        return _without_law("no_effect", f"It stays near {np.median(data.y):.3g}.")
    return {"verdict": "poor_fit", "notes": outline.course(data)} | _other(front.best)


def _other(model: Model) -> Row:
    return {
        "status": "other_law",
        "verdict": "poor_fit",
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


def nats(model: Model) -> float:
    """A description length that compares across noise models."""
    return total_nats((model._likelihood, model._fit))


def search(data: Data, request: Request) -> Front:
    """A sine imitates any bump, so it is offered only to a curve that turns again and again."""
    limits = [
        f"{'<>'[side > 0]}{y!r}" if side else y
        for y, side in zip(data.y.tolist(), data.censoring.tolist(), strict=True)
    ]
    table = pd.DataFrame(data.X, columns=list(data.columns)).assign(**{data.response: limits})
    waves = len(outline.turns(data)) > 3
    front = discover(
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
