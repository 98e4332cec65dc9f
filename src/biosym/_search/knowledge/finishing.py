"""Finishing under knowledge: only fits that honour it are ranked, and the others are evidence against it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from biosym._errors import InputError
from biosym._expressions import number, to_text
from biosym._inference.finishing import Finisher, Search
from biosym._inference.hypotheses import Hypothesis
from biosym._inference.ranking import Ranking
from biosym._model.constraints.proof import unproved
from biosym._model.constraints.region import FINITE, POSITIVE, Region, Rule, down_to_zero
from biosym._model.objective import Objective
from biosym._model.units.groups import is_consistent
from biosym._records import Data, Fit, Form, Knowledge, Options, Settings
from biosym._results.estimates import typical_value
from biosym._search.interface import Candidate

_DECISIVE_NATS = 4.0
_MISFIT_NATS = 6.0  # a rival that is only simpler contradicts nothing
_WITNESSES = 4
_BLAMED_SHARE = 0.2  # of the worst breach


def finisher_for(
    data: Data, options: Options, settings: Settings, compared: Sequence[Hypothesis]
) -> Finisher:
    kind = (
        Finisher
        if settings.knowledge == Knowledge() and not data.dimensionless_constants
        else _InformedFinisher
    )
    return kind(data, options, settings, compared)


class _InformedFinisher(Finisher):
    """The noise is weighed on all fits, or a contradicted constraint would pass for outliers and drift."""

    def __init__(
        self, data: Data, options: Options, settings: Settings, compared: Sequence[Hypothesis]
    ) -> None:
        knowledge = self._knowledge = settings.knowledge
        self._fixed_form = data.dimensionless_constants or knowledge.template is not None
        super().__init__(
            data,
            options,
            replace(settings, known_laws=settings.known_laws and not self._fixed_form),
            compared,
        )
        self.region = Region(knowledge, data) if knowledge.constrains else None
        self.breach = self.region.breach if self.region else None
        self._down_to_zero = list(down_to_zero(knowledge, data))
        self._unconstrained = self._sound
        self._fault = cache(self._first_fault)
        self._witnesses: list[Fit] = []
        self._strict = False

    def _first_fault(self, fit: Fit) -> Rule | None:
        if not self.region:
            return None
        rows = fit.table.tolist()
        if len(rows) > 1:
            rows.append([typical_value(fit, name) for name in fit.form.names])
        for row in rows:
            for region in (self.region, *self._down_to_zero):
                if rule := unproved(fit.form.expr, fit.form.named(row), region):
                    return rule
        return None

    def _honours(self, fit: Fit) -> bool:
        if self._data.dimensionless_constants and not is_consistent(fit.form.expr, fit.named(), self._data):
            return False
        return fit.loss < math.inf and not self._fault(fit)

    def _named(self, fit: Fit) -> Fit:
        """A textbook's parameters would replace the template's, or bring units."""
        return fit if self._fixed_form else super()._named(fit)

    def _eligible(self, law: Fit) -> bool:
        return not (self._strict and self.region and self.region.broken(law.form.expr, law.named()))

    def _constant(self) -> Fit:
        """No effect at all, which is 0 where the knowledge allows no other constant."""
        constant = super()._constant()
        if self._honours(constant):
            return constant
        zero = Fit(Form(number(0), self._data.inputs), constant.table[:, :0], math.inf)
        return self.local.refit(zero)

    def weigh_noise(self, candidates: Sequence[Candidate], searched: Objective, search: Search) -> bool:
        if not self._witnesses:
            self._witnesses = self._shapes(candidates[:_WITNESSES], searched)
        return super().weigh_noise(candidates, searched, search)

    def rank(
        self, candidates: Sequence[Candidate], searched: Objective | None, hurry: bool = False
    ) -> Ranking:
        self._strict = False
        free = [*map(self.local.refit, self._witnesses), *self._shapes(candidates[:_WITNESSES], searched)]
        free += self._leading_laws(free)
        self._strict = True
        self._sound = cache(lambda fit: self._honours(fit) and self._unconstrained(fit))
        region = self.region
        possible = [each for each in candidates if not (region and region.broken(each.expr, each.values))]
        ranking = super().rank(possible, searched, hurry)
        # Refitting to all the rows, or sharing between groups, moves the values that were proved.
        fits = list(filter(self._honours, ranking.fits))
        # Zero, and a constant in place of a template, stay only to say that there is no effect.
        constants = self._knowledge.template is None
        fits[1:] = [fit for fit in fits[1:] if fit.form.expr.args or (constants and fit.form.names)]
        if not fits:
            raise InputError(
                "No formula was found that honours all that is stated. Check it, or raise effort."
            )
        self.notes = [
            f"The compared formula {to_text(fit.form.expr)} is no rival, since it is not {self._called(rule)}."
            for fit, _ in ranking.compared
            if (rule := self._fault(fit))
        ]
        return replace(ranking, fits=fits, objection=self._objection(free, fits[0]))

    def _objection(self, free: Sequence[Fit], best: Fit) -> str:
        """Which constraints the data contradict: those broken by a law that fits far better than any allowed."""
        if not self.region:
            return ""
        local = self.local
        if local is not self.whole:
            rows = [self._data.labels.index(label) for label in local.data.labels] or [0]
            best = replace(best, table=best.table[rows])
        if local is not self.whole or best.shared:
            best = local.refit(replace(best, shared=()))
        for fit in sorted(free, key=lambda each: each.score):
            gain = (
                0.5
                * local.size
                * math.log(max(best.loss, local.exact.floor) / max(fit.loss, local.exact.floor))
            )
            if fit.score < best.score - _DECISIVE_NATS and gain > _MISFIT_NATS and self._unconstrained(fit):
                broken = self._blamed(fit)
                if broken:
                    return (
                        f"The data contradict the constraint that {self._data.response} is "
                        f"{' and '.join(map(self._called, broken))}: no law that honours it fits nearly as well as "
                        f"{fit.naming.name if fit.naming else to_text(fit.form.expr)}, which does not."
                    )
        return ""

    def _blamed(self, fit: Fit) -> list[Rule]:
        """The rules broken most, among those broken where there are data if there are any."""
        assert self.region
        tested = Region(replace(self._knowledge, domain={}), self._data)
        for region in (tested, self.region):
            sizes: dict[Rule, float] = {}
            for row in fit.table.tolist():
                found = region.broken(fit.form.expr, fit.form.named(row))
                sizes |= {rule: max(size, sizes.get(rule, 0.0)) for rule, size in found.items()}
            finite = {rule: size for rule, size in sizes.items() if np.isfinite(size)}
            if sizes := finite or {r: s for r, s in sizes.items() if r.kind in (FINITE, "zero_at_zero")}:
                worst = max(sizes.values())
                return [rule for rule, size in sizes.items() if size >= _BLAMED_SHARE * worst]
        return []

    def _called(self, rule: Rule) -> str:
        if rule.column < 0:
            return "positive" if rule.kind == POSITIVE else "finite throughout the domain"
        column = self._data.columns[rule.column]
        return f"zero at {column} = 0" if rule.kind == "zero_at_zero" else f"{rule.kind} in {column}"
