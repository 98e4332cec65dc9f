"""From a search's candidates to named, ranked and distinct fits, under the noise model that they call for."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice

import numpy as np

from biosym._expressions import Expr, symbol
from biosym._expressions.names import letters
from biosym._expressions.numbers import rounded_values
from biosym._inference.groups import share
from biosym._inference.hypotheses import Hypothesis, fit_laws, settle_baselines
from biosym._inference.noise import carry_over, choose_noise
from biosym._inference.outliers import lone_supports
from biosym._inference.ranking import Ranking, staircase
from biosym._inference.recognition import Probes, as_rounded
from biosym._inference.subsample import extend, sample_of
from biosym._model.catalogue.variants import Variant, applicable
from biosym._model.form import ROUGH, solve_apart
from biosym._model.headings import input_kind, suits
from biosym._model.likelihood import Likelihood
from biosym._model.objective import Objective
from biosym._model.poles import has_pole
from biosym._records import Data, Fit, Form, Noise, Options, Settings
from biosym._search.interface import Breach, Candidate

_NATS_IN_REACH = 10.0
_LEADING_LAWS = 8
_NO_EFFECT_CREDIT = 2.0  # nats, since some one of so many forms will fit pure noise a little
# Nats, for all but the usual laws where the input is plainly a time or a dose. Doses follow fewer kinds of law.
_OUT_OF_PLACE = {None: 0.0, "time": 3.0, "dose": 4.5}
_CHASING = 6.0  # nats, for a shape with a parameter that rests on one reading
_LEADERS, _LEADERS_WHEN_COSTLY = 20, 4

Search = Callable[[Objective], Sequence[Candidate]]


class Finisher:
    """Holds the noise model as it stands: `local` on a sample of the rows, and `whole` on all of them."""

    def __init__(
        self, data: Data, options: Options, settings: Settings, compared: Sequence[Hypothesis]
    ) -> None:
        self._data, self._options, self._compared = data, options, compared
        self._known_laws, self._operators = settings.known_laws, settings.operators
        self.plain = self.local = Likelihood(sample_of(data), Noise())
        self._whole_plain = self.whole = self.plain if self.plain.data is data else Likelihood(data, Noise())
        self._kind = input_kind(self.plain.data) if settings.known_laws else None
        self._leader: Fit | None = None
        self._set_aside: set[tuple[int, ...]] = set()
        self.breach: Breach | None = None  # for the search to prune with
        self.notes: list[str] = []
        self.earlier: Sequence[Candidate] = ()  # from a search that is being continued
        self._form = cache(self._new_form)
        self._sound = cache(self._has_no_pole)
        self._catalogue: dict[object, tuple[Objective, list[tuple[Variant, Fit]]]] = {}

    @property
    def steering(self) -> Objective:
        """What to search on. A few groups are enough to find their common form."""
        return (self.whole if len(self.local.data.slices) == len(self._data.slices) else self.local).steering

    @cached_property
    def _probes(self) -> Probes:
        return Probes(self.plain.data)

    def _new_form(self, expr: Expr) -> Form:
        return Form(expr, self._data.inputs)

    def _has_no_pole(self, fit: Fit) -> bool:
        data, form = self.plain.data, fit.form
        return fit.loss < math.inf and not any(
            has_pole(form.expr, form.named(values), data.inputs, data.X[rows])
            for values, rows in zip(fit.table, data.slices, strict=True)
        )

    def _shapes(self, candidates: Sequence[Candidate], searched: Objective | None) -> list[Fit]:
        """The candidates as fits to the sample. `searched` is the objective that they were fitted to."""
        local, fits = self.local, []
        for each in candidates:
            form = self._form(each.expr)
            table = np.array([[each.values[name] for name in form.names]])
            extra = _OUT_OF_PLACE[self._kind] if each.expr.args else 0.0
            fit = Fit(form, table, each.loss, each.structure + extra, each.score + extra + local.offset)
            if local.data.groups is not None:
                fit = replace(fit, table=solve_apart(form, local.steering, table))
            fits.append(
                fit if searched is local.objective and local.data.groups is None else local.refit(fit)
            )
        return fits

    def _laws(self, fit: Fit | None) -> tuple[Objective, list[tuple[Variant, Fit]]]:
        """The catalogue's fits in the inputs that a fit uses, or in all, and the objective that they are on."""
        inputs = self._data.inputs
        used = inputs if fit is None else fit.form.expr.symbols()
        columns = tuple(column for column, name in enumerate(inputs) if name in used)
        key = columns, self.local.noise.outline
        if key not in self._catalogue:
            objective = self.local.steering
            variants = applicable(self.plain.data, columns, self._operators) if 0 < len(columns) <= 2 else ()
            costs = {
                each: _OUT_OF_PLACE[self._kind] * (not suits(each.naming.key, self._kind))
                for each in variants
            }
            found = fit_laws((replace(v, cost=v.cost + c) if c else v for v, c in costs.items()), objective)
            self._catalogue[key] = objective, [(variant, law) for variant, law, allowed in found if allowed]
        return self._catalogue[key]

    def _leading_laws(self, shapes: Sequence[Fit]) -> list[Fit]:
        if not self._known_laws:
            return []
        contests = (self._laws(each)[1] for each in [None, *sorted(shapes, key=_score)[:3]])
        laws = list(
            {law: None for each in contests for _, law in each if law.count < max(self.local.size - 1, 2)}
        )
        laws.sort(key=lambda law: self.local.score(law, law.loss))
        return [self.local.refit(law) for law in islice(filter(self._eligible, laws), _LEADING_LAWS)]

    def _eligible(self, law: Fit) -> bool:
        return True

    def weigh_noise(self, candidates: Sequence[Candidate], searched: Objective, search: Search) -> bool:
        """Chooses the noise model afresh from the leaders. Returns whether that changes what to search on.

        `search` makes a short search on the side.
        """
        before = self.local.noise
        shapes = self._shapes(_shortlist(candidates, 3, 1), searched)
        fits = sorted([*shapes, *self._leading_laws(shapes)], key=_score)
        leaders: list[Fit] = []
        for fit in fits:
            # A flexible leader bends to the very things to be found, so simpler ones get a hearing too.
            if len(leaders) < 4 and (not leaders or fit.count < leaders[-1].count) and self._sound(fit):
                leaders.append(fit)
        if not leaders or (self._leader and leaders[0].score > self._leader.score - 0.1):
            return False
        if self._options.robust and (lone := lone_supports(self.local, leaders[0])):
            leaders = [*map(self._suspected, leaders), *self._best_without(lone, leaders[0], search)]
        choice = choose_noise(self.plain, leaders, self._options, self.local, fits[: _LEADERS // 2])
        if choice is None:
            return False
        whole = choice[0]
        if self._whole_plain is not self.plain:
            whole = carry_over(
                choice, self._whole_plain, extend(choice[1], self._whole_plain), self._options
            )[0]
        (self.local, self._leader), self.whole = choice, whole
        return self.local.noise.outline != before.outline

    def _suspected(self, fit: Fit) -> Fit:
        """One reading is no evidence for an unfamiliar term: some shape would pass through any value."""
        chases = not fit.naming and lone_supports(self.local, fit)
        return replace(fit, structure=fit.structure + _CHASING) if chases else fit

    def _best_without(self, rows: tuple[int, ...], leader: Fit, search: Search) -> list[Fit]:
        """The best fit to all but some rows, which least squares hides if one of those is an outlier."""
        local, noise = self.local, self.local.noise
        if rows in self._set_aside:
            return []
        self._set_aside.add(rows)
        trimmed = Likelihood(local.all_rows, replace(noise, outliers=(*noise.outliers, *rows)))
        fits = self._shapes(search(trimmed.steering)[:3], local.objective)  # so that they stay as they are
        fits += [law for _, law in self._laws(leader)[1] if self._known_laws]
        fits = sorted((trimmed.refit(fit, ROUGH) for fit in fits), key=_score)
        return [local.refit(fit) for fit in islice(filter(self._sound, fits), 1)]

    def interim(self, candidates: Sequence[Candidate]) -> Ranking:
        """A ranking for a checkpoint, which leaves no trace on the final one."""
        twin = copy.copy(self)
        twin._catalogue = dict(self._catalogue)
        return twin.rank(candidates, None, hurry=True)

    def rank(
        self, candidates: Sequence[Candidate], searched: Objective | None, hurry: bool = False
    ) -> Ranking:
        """`candidates` come best first. In a `hurry`, only the few best are finished."""
        local, large = self.local, self.local is not self.whole
        count = _LEADERS_WHEN_COSTLY if hurry or large else _LEADERS // (1 + (local.data.groups is not None))
        shapes = self._shapes(_shortlist(candidates, count + 4, 2), searched)
        shapes += self._shapes(_shortlist(self.earlier, _LEADERS + 4, 2), None)
        own = [fits[0] for each in self._compared if (fits := each.fits(local))]
        constant = self._constant()
        shapes = [fit for fit in shapes if fit.form.expr.args or not fit.form.names]
        pool = sorted([constant, *shapes, *self._leading_laws(shapes)], key=_score)
        leaders = self._leaders(pool, count)
        if large:
            # A small term may show on all the rows, which the search saw, and not on the sample.
            leaders += [fit for fit in shapes[:3] if self._sound(fit)]
        steps = (
            staircase(
                (f for f in pool if f.form.expr.size() < leaders[0].form.expr.size()), sound=self._sound
            )
            if leaders
            else []
        )
        few = dict.fromkeys(
            [*leaders, *steps[: 3 if hurry and large else None], *filter(self._sound, own), constant]
        )
        distinct, homes = self._distinct({fit: self._named(fit) for fit in few})
        finished = {fit: self._finished(fit) for fit in dict.fromkeys([*distinct, *own])}
        fits = sorted((finished[fit] for fit in distinct if finished[fit].loss < math.inf), key=_score)
        if self._known_laws:
            fits = sorted(settle_baselines(self.whole, fits), key=_score)
        compared = [(finished[fit], _standing_for(finished[homes.get(fit, fit)], fits)) for fit in own]
        return Ranking(self.whole, fits, sorted(compared, key=lambda pair: pair[1].score))

    def _constant(self) -> Fit:
        """No effect at all. The small-sample term already favours it enough in the smallest tables."""
        name = next(letters(self._data.inputs))
        credit = _NO_EFFECT_CREDIT * float(np.clip((self.local.size - 6) / 10, 0, 1))
        return self.local.constant(self._form(symbol(name)), -credit)

    def _leaders(self, pool: Sequence[Fit], count: int) -> list[Fit]:
        """The best sound fits that are within reach of the best, with a second writing of a form not counted."""
        leaders: list[Fit] = []
        # Sharing parameters between groups saves most for the forms that have most.
        reach = _NATS_IN_REACH * len(self.local.data.slices) ** 1.5
        for fit in pool:
            if len(leaders) == count or (leaders and fit.score > leaders[0].score + reach):
                break
            if not any(self._probes.same(fit, each) for each in leaders) and self._sound(fit):
                leaders.append(fit)
        return leaders

    def _named(self, fit: Fit) -> Fit:
        """The fit in a law's own terms, if it is one. Naming never changes its score for the worse."""
        if fit.naming:
            return fit
        objective, laws = self._laws(fit)
        misses = objective.whiten(objective.y - fit.form.means(self.local.data, fit.table))
        if not laws or not (match := self._probes.recognise(replace(fit, loss=misses @ misses), laws)):
            return fit
        variant, values = match
        table = values[None] if len(fit.table) == 1 else dict(laws)[variant].table
        if self._known_laws or len(values) <= len(fit.form.free):
            named = self.local.refit(replace(fit, form=variant.form, table=table, naming=variant.naming))
        elif rounded := as_rounded(fit, variant, values, table):
            named = self.local.refit(rounded)
        else:
            return fit
        as_good = named.loss <= fit.loss * 1.001 or self.local.is_exact(named.loss)
        if not (as_good and self._sound(named)):
            return fit
        own = named.score - named.structure
        # A rounded value keeps the credit that it earned, except across groups, which may yet share it.
        structure = fit.score - own if len(fit.table) == 1 or named.count <= fit.count else math.inf
        structure = min(structure, variant.cost) if self._known_laws else structure
        return replace(named, score=own + structure, structure=structure)

    def _distinct(self, named: dict[Fit, Fit]) -> tuple[list[Fit], dict[Fit, Fit]]:
        """One fit for each form, and the one that stands for each of the originals."""
        distinct: list[Fit] = []
        homes = {}
        for original, fit in sorted(named.items(), key=lambda pair: pair[1].score):
            homes[original] = next((each for each in distinct if self._probes.same(fit, each)), fit)
            distinct += [fit] * (homes[original] is fit)
        return distinct, homes

    def _finished(self, fit: Fit) -> Fit:
        """On all the rows, with the groups' common parameters shared."""
        whole, form = self.whole, fit.form
        fit = share(whole, fit if whole is self.local else extend(fit, whole), self._options.shared)
        if fit.loss > whole.exact.floor or len(fit.table) > 1 or form.held:
            return fit
        values = fit.named()
        values = rounded_values(form.expr, values, whole.data.bindings(), 1e-10 * np.abs(whole.data.y).max())
        return replace(fit, table=np.array([list(values.values())]))


def _standing_for(fit: Fit, fits: Sequence[Fit]) -> Fit:
    """The fit itself, or what it became when its law's baseline was settled."""
    if fit in fits or not fit.naming:
        return fit
    return next((each for each in fits if each.naming and each.naming.key == fit.naming.key), fit)


def _score(fit: Fit) -> float:
    return fit.score


def _shortlist(candidates: Sequence[Candidate], best: int, each_size: int) -> list[Candidate]:
    """The best few, and the best few with each smaller count of parameters or of nodes."""
    chosen = list(candidates[:best])
    for size in (lambda each: len(each.values), lambda each: each.expr.size())[:each_size]:
        by_size: dict[int, list[Candidate]] = {}
        for candidate in candidates:
            by_size.setdefault(size(candidate), []).append(candidate)
        for count, alike in by_size.items():
            if count < size(candidates[0]):
                chosen += [alike[0], min(alike, key=lambda each: each.loss)][:each_size]
    return list(dict.fromkeys(chosen))
