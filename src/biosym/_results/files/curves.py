"""The saved forms of a model and a front.

Without the measurements, the file holds what was computed from them. Those findings go where a model
keeps them once computed, so a loaded model never looks for the data.
"""

from dataclasses import dataclass, replace

import numpy as np

from biosym._expressions import Expr
from biosym._inference.ranking import Ranking
from biosym._inference.uncertainty import Uncertainty
from biosym._inference.verdicts import Verdict
from biosym._model.likelihood import Likelihood
from biosym._inference.fit import Fit
from biosym._model.settings import Options
from biosym._model.settings import Settings
from biosym._inference.uncertainty import Spread
from biosym._results import Front, Model, Parameter, wording
from biosym._results.files import checks
from biosym._results.files.codec import fields_of
from biosym._search.interface import Candidate

WITHHELD = "The measurements were left out when this was saved."


@dataclass(frozen=True)
class Estimates:
    """Of a model, or of one of its groups."""

    parameters: dict[str, Parameter]
    derived: dict[str, Parameter]
    rmse: float
    expression: Expr


@dataclass(frozen=True)
class Findings:
    """`table` has the values at which `spread` holds, which differ from the fit's where it was rounded."""

    estimates: tuple[Estimates, ...]
    verdict: Verdict
    notes: tuple[str, ...]
    table: np.ndarray
    spread: Spread
    usual_variance: float


@dataclass(frozen=True)
class SavedModel:
    fit: Fit
    likelihood: Likelihood
    group: int | None = None
    weight: float | None = None
    rank: int | None = None
    findings: Findings | None = None

    @staticmethod
    def of(model: Model, data: bool) -> "SavedModel":
        saved = SavedModel(**fields_of(model))
        if data and not model._data.withheld:
            return saved
        return replace(saved, likelihood=_outline(saved.likelihood), findings=_findings(model))

    def restored(self) -> Model:
        data = self.likelihood.all_rows
        checks.fits([self.fit], data)
        checks.require(self.group is None or 0 <= self.group < len(data.labels), "group")
        checks.require(bool(self.findings) == bool(data.withheld), "findings")
        model = Model(self.fit, self.likelihood, self.group, self.weight, self.rank)
        if self.findings:
            _remind(model, self.findings)
        return model


@dataclass(frozen=True)
class SavedFront:
    """`findings` are for the models that the front shows, in the order of `_shown`."""

    ranking: Ranking
    settings: Settings
    options: Options
    candidates: tuple[Candidate, ...]
    notes: tuple[str, ...]
    verdict: Verdict | None = None
    findings: tuple[Findings, ...] = ()

    @staticmethod
    def of(front: Front, data: bool) -> "SavedFront":
        notes = front.notes[len(front.best.notes) :]
        saved = SavedFront(front._ranking, front._settings, front._options, tuple(front._candidates), notes)
        if data and not front._data.withheld:
            return saved
        ranking = replace(saved.ranking, likelihood=_outline(saved.ranking.likelihood))
        findings = tuple(map(_findings, _shown(front)))
        return replace(saved, ranking=ranking, verdict=front.verdict, findings=findings)

    def restored(self) -> Front:
        ranking, data = self.ranking, self.ranking.likelihood.all_rows
        checks.fits(ranking.fits, data)
        checks.fits([*ranking.fits[:1], *(fit for pair in ranking.compared for fit in pair)], data)
        checks.candidates(self.candidates, data)
        front = Front(ranking, self.settings, self.options, list(self.candidates), self.notes)
        if data.withheld:
            checks.require(self.verdict and len(self.findings) == len(_shown(front)), "findings")
            for model, findings in zip(_shown(front), self.findings, strict=True):
                _remind(model, findings)
            vars(front).update(verdict=self.verdict, notes=(*front.best.notes, *self.notes))
        return front


def _shown(front: Front) -> list[Model]:
    return list(dict.fromkeys([*front, *front.rivals, *front.compared]))


def _outline(likelihood: Likelihood) -> Likelihood:
    """Three rows for each group, with no readings: its inputs' ranges, and for a log axis their least above 0."""
    data = likelihood.all_rows
    ends = []
    for part in (data.X[rows] for rows in data.slices):
        high = part.max(axis=0)
        ends += [part.min(axis=0), np.where(part > 0, part, high).min(axis=0), high]
    X = np.array(ends)
    rows = np.arange(len(X))
    outline = replace(
        data,
        X=X,
        y=np.full(len(X), np.nan),
        rows=rows,
        censoring=np.zeros(len(X), np.int8),
        weights=None,
        groups=None if data.groups is None else rows // 3,
        withheld=data.withheld or len(data.y),
    )
    return Likelihood(outline, replace(likelihood.noise, means=None, outliers=()))


def _findings(model: Model) -> Findings:
    likelihood, notes = model._likelihood, model.notes
    if not model._data.withheld:
        # The usual note on outliers quotes their values.
        count = len(likelihood.noise.outliers)
        outliers = [f"Gross outliers left out of the fit: {count:,}."] * bool(count)
        notes = (*model._data.notes, wording.noise_notes(likelihood, model._fit)[0], *outliers, WITHHELD)
    return Findings(
        tuple(
            Estimates(m.parameters, m.derived, m.rmse, m._rounded) for m in (model, *model.groups.values())
        ),
        model.verdict,
        notes,
        model._uncertainty.fit.table,
        model._uncertainty.spread,
        likelihood.usual_variance,
    )


def _remind(model: Model, findings: Findings) -> None:
    models, fit = [model, *model.groups.values()], model._fit
    checks.require(
        len(findings.estimates) == len(models) and findings.table.shape == fit.table.shape, "findings"
    )
    checks.spread(findings.spread, fit)
    form = replace(fit.form, held=fit.form.held - fit.rounded)
    uncertainty = Uncertainty(
        model._likelihood, replace(fit, form=form, table=findings.table, rounded=frozenset())
    )
    uncertainty.spread, model._likelihood.usual_variance = findings.spread, findings.usual_variance
    for each, kept in zip(models, findings.estimates, strict=True):
        checks.require(list(kept.parameters) == fit.form.names, "findings.parameters")
        vars(each).update(
            parameters=kept.parameters, derived=kept.derived, rmse=kept.rmse, _rounded=kept.expression
        )
        vars(each).update(verdict=findings.verdict, notes=findings.notes, _uncertainty=uncertainty)
