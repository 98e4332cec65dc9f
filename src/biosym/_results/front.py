"""The accuracy-versus-simplicity front, with the rivals of its best model and the verdict."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

from biosym._inference import adequacy
from biosym._inference.ranking import Ranking
from biosym._inference.verdicts import Verdict, among_rivals, rival_weights, still_standing
from biosym._records import Fit, Options, Settings
from biosym._results import wording
from biosym._results.model import Model
from biosym._results.output import FrontOutput

if TYPE_CHECKING:
    import pandas as pd

    from biosym._search.interface import Candidate

_LISTED = 6
_NAMED_REACH = 6.0  # nats; readers ask about a textbook law, so one stays listed at longer odds
_FLAT_WEIGHT = 1 / 3


class Front(FrontOutput, Sequence[Model]):
    """Models from the simplest on, each fitting better than the last. `best` is the one to believe.

    `rivals` are the distinct forms that the data cannot rule out, the best first. `compared` are the
    user's own formulas, the best first. `notes` say what was assumed, and which rows were left out.
    """

    def __init__(
        self,
        ranking: Ranking,
        settings: Settings,
        options: Options,
        candidates: Sequence["Candidate"],
        notes: Sequence[str],
    ) -> None:
        self._ranking, self._settings, self._options, self._candidates = (
            ranking,
            settings,
            options,
            candidates,
        )
        self._data = ranking.likelihood.all_rows
        fits = ranking.fits
        scores = [fit.score for fit in fits]
        top_weight = float(rival_weights(scores)[0])

        def model(fit: Fit, score: float) -> Model:
            weight, rank = (
                top_weight * math.exp(min(scores[0] - score, 0)),
                1 + sum(s < score for s in scores),
            )
            return Model(fit, ranking.likelihood, weight=weight, rank=rank)

        models = {fit: model(fit, fit.score) for fit in fits}
        standing = still_standing(scores, [max(fit.structure, 0.0) for fit in fits])
        self._models = tuple(models[fit] for fit in ranking.front())
        self.best = models[fits[0]]
        self._contenders = [models[fit] for fit, stands in zip(fits, standing, strict=True) if stands]
        self.rivals = [
            each
            for each in models.values()
            if each in self._contenders or (each.name and each.description_length < scores[0] + _NAMED_REACH)
        ]
        self.compared = [model(fit, home.score) for fit, home in ranking.compared]
        self.notes = (*self.best.notes, *notes)

    @property
    def noise(self) -> str:
        """The noise model under which all the models were fitted and ranked."""
        return self.best.noise

    @cached_property
    def verdict(self) -> Verdict:
        """`decisive`, `ambiguous`, `poor_fit`, `no_effect` or `too_few_points`. It prints as a sentence."""
        likelihood, fit = self._ranking.likelihood, self._ranking.fits[0]
        called = [
            model.name or (model.expression if model.inputs else "a constant") for model in self._contenders
        ]
        called = [
            f"{name} ({model.formula})" if called.count(name) > 1 else name
            for name, model in zip(called, self._contenders, strict=True)
        ]
        flat = not self.best.inputs and (self.best.weight or 0.0) > _FLAT_WEIGHT
        return (
            adequacy.too_few(likelihood, fit)
            or (Verdict("poor_fit", objection) if (objection := self._ranking.objection) else None)
            or adequacy.poor_fit(likelihood, fit, f"Even the best law found, {called[0]},")
            or (adequacy.no_effect(likelihood) if flat else among_rivals(called[0], called[1:]))
        )

    def suggest(self, n: int = 4, ranges: Mapping[str, Any] | None = None) -> "pd.DataFrame":
        """The `n` settings to measure next: those that best separate the rivals, or tighten a decisive law.

        `ranges` gives an input's (low, high); by default it is the tested range.
        """
        from biosym._results.suggesting import suggestions

        return suggestions(self._contenders, n, ranges)

    @overload
    def __getitem__(self, index: int) -> Model: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Model]: ...
    def __getitem__(self, index: int | slice) -> Model | Sequence[Model]:
        return self._models[index]

    def __len__(self) -> int:
        return len(self._models)

    def __repr__(self) -> str:
        lines = [*wording.summary(self.best, self._data), "", str(self.verdict)]
        for title, models in (
            ("Rivals", self.rivals[:_LISTED] * (len(self.rivals) > 1)),
            ("Compared", self.compared),
        ):
            lines += [f"{title}:\n  rank  weight"] * bool(models)
            lines += [
                f"  {each.rank:>4}  {each.weight:>6.2f}  {_written(each, each.formula)}" for each in models
            ]
        lines += ["", f"  complexity  {'rmse':>10}  {self._data.response} ="]
        for model in self:
            mark = "*" if model is self.best else " "
            lines.append(
                f"{mark} {model.complexity:>10}  {model.rmse:>10.4g}  {_written(model, model.expression)}"
            )
        rows = self._data.withheld or len(self._data.y)
        return "\n".join([*lines, f"* recommended, from {rows:,} rows", *self.notes])


def _written(model: Model, text: str) -> str:
    return f"{text}    {model.name}" if model.name else text
