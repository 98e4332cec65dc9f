"""From one curve to its row of results. These functions run in the workers."""

from collections.abc import Sequence

import numpy as np

from biosym._api.batch import outline, screening, slopes
from biosym._api.batch.columns import Row
from biosym._api.batch.curves import Curve
from biosym._api.batch.estimates import estimates_of, runs_away
from biosym._api.batch.judging import fit_plan, is_correlated, share, stands_out
from biosym._api.batch.plan import Plan, Request
from biosym._api.batch.searching import formula_of, key_of, own_law, replaces, simpler_law
from biosym._api.batch.significance import chance_of_no_effect
from biosym._errors import InputError
from biosym._expressions import to_text
from biosym._inference.fit import Fit
from biosym._inference.misfit import misfit
from biosym._inference.remarks import OUTLIERS
from biosym._inference.summary import Summary, summarise
from biosym._inference.thresholds import EFFECT_BELOW
from biosym._inference.verdicts import Verdict
from biosym._model.form import Form
from biosym._model.observations import LARGEST, Data
from biosym._model.turns import turns

_FEWEST_POINTS = 3
_DENSE = 16
_REVERSAL = 0.25  # of a curve's change: a slighter one still leaves a plateau to speak of


def rows_of(curves: Sequence[Curve], plans: Sequence[Plan], request: Request) -> list[tuple[Row, Row]]:
    """For each curve, the findings and the estimates. A user's parameter may have any name, so they stay apart."""
    rows = []
    for curve in curves:
        plan = plans[curve.channel]
        try:
            findings, estimates = _row(curve, plan, request)
        except Exception as error:  # whatever is wrong with one curve must not cost the others
            reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            findings, estimates = {"status": "failed", "notes": reason}, {}
        measures, lacking = ({}, "") if _fault(curve) else _measures(curve.data, plan)
        notes = [findings.get("notes"), lacking, *(() if curve.fault else curve.data.notes)]
        findings |= {"points": len(curve.data.y), "notes": " ".join(filter(None, notes)) or None}
        rows.append((measures | findings, estimates))
    return rows


def _measures(data: Data, plan: Plan) -> tuple[Row, str]:
    """Those that need no law, and why any is lacking."""
    if plan.assay == "screen":
        return screening.measures(data), ""
    return slopes.measures(data, plan.assay == "growth") if plan.assay else ({}, "")


def _fault(curve: Curve) -> Row | None:
    data = curve.data
    if curve.fault:
        return {"status": "failed", "notes": curve.fault}
    if not len(data.y):
        return {"status": "empty", "notes": "It has no readings."}
    sizes = np.abs(data.y).max(), np.abs(data.X).max()
    if max(sizes) > LARGEST or any(0 < size < 1 / LARGEST for size in sizes):
        return {"status": "failed", "notes": "Its numbers are too large or small to fit. Change their unit."}
    if data.censoring.all():
        return {"status": "failed", "notes": "Every reading is only a limit."}
    return None


def unfit(curve: Curve) -> Row | None:
    """The findings on a curve that no law should be fitted to."""
    data = curve.data
    if fault := _fault(curve):
        return fault
    if data.settings[-1] + 1 < _FEWEST_POINTS:
        return _without_law("too_few_points", "It has too few distinct points for any law.")
    if outline.is_dead(data, curve.scale):
        return _flat(data)
    return None


def _without_law(status: str, sentence: str) -> Row:
    return {"status": status, "verdict": status, "notes": sentence}


def _flat(data: Data) -> Row:
    return _without_law("no_effect", f"It stays near {np.median(data.y):.3g}.") | {"p": 1.0}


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
    model, tested = summarise(fit), {"p": chance_of_no_effect(fit, plan.usual)}
    if plan.usual.dof and model.verdict == "no_effect" and tested["p"] < EFFECT_BELOW and not misfit(fit):
        model.verdict = Verdict("adequate")  # too short to show its effect alone, but not beside the others
    if model.verdict != "no_effect":
        findings, estimates = _fitted_row(fit, model, plan, request)
        return tested | findings, estimates
    if not outline.moves(data, plan.usual_rmse):
        return tested | _without_law("no_effect", model.verdict.sentence), {}
    # The law is blind to what this curve does.
    missed = _without_law(
        "poor_fit", f"The law fits it no better than a constant. {outline.course(data)}".strip()
    )
    return tested | (_alone(data, plan, request) if searching else missed), {}


def _fitted_row(fit: Fit[Form], model: Summary[Form], plan: Plan, request: Request) -> tuple[Row, Row]:
    data, verdict, sentence = model.data, model.verdict.kind, model.verdict.sentence
    suspect = verdict != "too_few_points" and stands_out(fit, plan)
    if suspect and is_correlated(fit) and verdict == "adequate":
        verdict, sentence = "poor_fit", f"The law misses it by {share(fit):.0%} of its range."
    is_loose = runs_away(model)
    findings = {
        "status": verdict if verdict != "adequate" else "unbounded" if is_loose else "ok",
        "verdict": verdict,
        "law": key_of(fit),
        "formula": formula_of(fit.predictor),
        "rmse": model.rmse,
        "noise": model.noise.kind,
    }
    # Where the law misses every curve a little, only those that it misses by more are searched.
    if request.law is None and (suspect or (verdict == "poor_fit" and not plan.drifts)):
        if replaces(own := own_law(data, plan, request), fit):
            findings |= _other(own)
    # On a sparse curve, an unbounded plateau only means that the doses stop short.
    elif request.law is None and is_loose and len(data.y) >= _DENSE:
        findings |= _other(simpler) if (simpler := simpler_law(data, fit, request)) else {}
    estimates, remarks = Row(), list[str]()
    if not _is_another_shape(model, str(findings["status"])):
        estimates, remarks = estimates_of(model, plan, request, is_loose)
        if plan.assay == "screen":
            findings["effect"] = screening.effect(data, model.fitted[fit.likelihood.kept])
    if any(estimates.get(name, [None])[0] is None for name in model.values):
        findings["fitted_expression"] = to_text(model.expressions[0])
        findings["status"] = "unbounded" if findings["status"] == "ok" else findings["status"]
    notes = [
        outline.course(data) if verdict == "poor_fit" or findings["status"] == "other_law" else "",
        sentence if verdict != "adequate" else "",
        *remarks,
    ]
    if limits := np.count_nonzero(data.censoring):
        notes.append(f"Censored: {limits} of the readings.")
    if model.noise.outliers:
        notes += [note for note in model.notes if note.startswith(OUTLIERS)]
    return findings | {"notes": " ".join(filter(None, notes))}, estimates


def _is_another_shape(model: Summary[Form], status: str) -> bool:
    """A law that only rises or falls says nothing of a curve that turns, nor of one that has a law of its own."""
    if status not in ("other_law", "poor_fit") or (len(model.data.inputs) == 1 and turns(model.fitted)):
        return False
    return status == "other_law" or bool(outline.turns(model.data, _REVERSAL))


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
