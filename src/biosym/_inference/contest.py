"""From a search's candidates to named, ranked and distinct fits, under the noise model that they call for."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice
from typing import TypeVar

import numpy as np

from biosym._expressions import Expr, symbol
from biosym._expressions.names import letters
from biosym._expressions.numbers import rounded_values
from biosym._inference import thresholds
from biosym._inference.covariates import with_covariates
from biosym._inference.departure import leniently
from biosym._inference.fit import Fit, by_score
from biosym._inference.groups import share
from biosym._inference.hypotheses import Hypothesis, fit_laws
from biosym._inference.misfit import chance, follow_a_course, misfit
from biosym._inference.noise import choose_noise
from biosym._inference.outliers import lone_supports
from biosym._inference.ranking import Ranking, Rival, distinct, rank, staircase
from biosym._inference.recognition import Probes, functions_in, round_values
from biosym._inference.score import prospect
from biosym._inference.solver import refit, solve
from biosym._inference.starts import fit_apart
from biosym._inference.subjects import evened_out, populated
from biosym._inference.subsample import carry_over, extend, sample_of
from biosym._inference.verdicts import fit_constant
from biosym._model.candidate import Breach, Candidate
from biosym._model.catalogue.candidates import applicable, out_of_place
from biosym._model.catalogue.variants import Variant
from biosym._model.form import Form
from biosym._model.likelihood import Likelihood
from biosym._model.noise import Noise
from biosym._model.objective import Objective
from biosym._model.observations import Data
from biosym._model.poles import has_pole
from biosym._model.predictor import ROUGH, SCREENING
from biosym._model.problem import Problem, Roles
from biosym._model.settings import Options, Settings
from biosym._model.turns import fewest_cycles, outruns_design

_NATS_IN_REACH = 10.0
_FAR_BELOW = 10.0
_LEADING_LAWS = 10
_AMPLE_SECONDS = 0.4  # under a shorter time limit, fewer fits get a hearing
_LEADERS, _LEADERS_WHEN_COSTLY = 20, 4

Item = TypeVar("Item")
Search = Callable[[Objective], Sequence[Candidate]]


class Contest:
    """Holds the noise model as it stands: `local` on a sample of the rows, and `whole` on all of them.

    With subjects, `local` has their readings evened out into one curve, and only finished fits see them vary.
    """

    def __init__(
        self, data: Data, options: Options, settings: Settings, compared: Sequence[Hypothesis]
    ) -> None:
        self._data, self._options, self._compared = data, options, compared
        self._known_laws, self._operators = settings.known_laws, settings.operators
        self._sample = self.plain = Likelihood(sample_of(data), Noise())
        self._whole_plain = self.whole = self.plain if self.plain.data is data else Likelihood(data, Noise())
        if data.subjects:
            self.plain = Likelihood(self._sample.data.pooled()[0], Noise())
        self.local, self._turn = self.plain, 0
        self._leader: Fit | None = None
        self._set_aside: set[tuple[int, ...]] = set()
        self.breach: Breach | None = None  # for the search to prune with
        self.is_late: Callable[[], bool] = lambda: False  # whether a time limit leaves only what is needed
        self._has_time = (settings.time_limit or math.inf) >= _AMPLE_SECONDS
        self.notes: list[str] = []
        self.earlier: Sequence[Candidate] = ()  # from a search that is being continued
        self._form = cache(self._new_form)
        self._variants = cache(self._applicable)
        self._sound = cache(self._is_supported)
        self._catalogue: dict[tuple[object, ...], tuple[Objective, list[tuple[Variant, Fit]]]] = {}

    @property
    def steering(self) -> Objective:
        """What to search on. A few curves are enough to find their common form."""
        alike = self.local.data.curve_count == self._data.curve_count and not self._data.subjects
        return (self.whole if alike else self.local).steering

    @cached_property
    def _probes(self) -> Probes:
        return Probes(self.plain.data)

    def _in_time(self, items: Iterable[Item], needed: int = _LEADERS_WHEN_COSTLY) -> Iterator[Item]:
        """The first few, and the rest while there is time."""
        for place, item in enumerate(items):
            if place >= needed and self.is_late():
                return
            yield item

    def _new_form(self, expr: Expr) -> Form:
        return Form(expr, self._data.inputs)

    def _applicable(self, columns: tuple[int, ...]) -> list[Variant]:
        return list(applicable(self.plain.data, columns, self._operators)) if columns else []

    def _is_supported(self, fit: Fit) -> bool:
        data, form = self.plain.data, fit.predictor
        if fit.is_exact and fit.dof > 10 * fit.count:
            return True  # readings without noise bear out even a pole
        curves = [
            (form.expr, form.named(row), data.inputs, data.X[rows])
            for row, rows in zip(fit.table, data.slices, strict=True)
        ]
        return fit.loss < math.inf and not any(has_pole(*each) or outruns_design(*each) for each in curves)

    def _strangeness(self, form: Form, table: np.ndarray, named: bool) -> float:
        """What the prior adds to a form's own cost, where the textbook's laws compete."""
        if not self._known_laws or form.is_flat:
            return 0.0
        cost = 0.0 if named else thresholds.UNNAMED_COST
        needed = thresholds.CYCLES_IN_TIME if self._data.meaning.kind in ("", "time") else thresholds.CYCLES
        cycles = fewest_cycles(form.expr, form.named(table[0]), form.inputs, self.plain.data.X)
        if len(form.inputs) == 1 and cycles < needed:
            cost += thresholds.UNFINISHED_WAVE_COST
        return cost

    def _shapes(self, candidates: Sequence[Candidate], searched: Objective | None) -> list[Fit]:
        """The candidates as fits to the sample. `searched` is the objective that they were fitted to."""
        local, meaning, fits = self.local, self._data.meaning, []
        for each in candidates:
            form = self._form(each.expr)
            table = np.array([[each.values[name] for name in form.names]])
            leaning = out_of_place(meaning) if self._known_laws and each.expr.args else 0.0
            structure = each.structure + self._strangeness(form, table, False) + leaning
            problem = Problem(local, form, structure, guessed=0.0 if meaning.kind_is_stated else leaning)
            if local.data.curves is not None:
                fits.append(solve(problem, fit_apart(form, local.steering, table)))
            elif searched is local.objective and local.is_least_squares:
                fits.append(Fit(problem, table, each.loss))
            else:
                fits.append(solve(problem, table))
        return fits

    def _laws(self, fit: Fit | None) -> tuple[Objective, list[tuple[Variant, Fit]]]:
        """The catalogue's fits in the inputs that a fit uses, or in all, and the objective that they are on."""
        inputs = self._data.inputs
        used = inputs if fit is None else fit.predictor.expr.symbols()
        columns = tuple(column for column, name in enumerate(inputs) if name in used)
        # Laws that do not compete are needed only to name the fit, and so only those of its kind.
        kind = None if fit is None or self._known_laws else functions_in(fit.predictor)
        key = columns, kind, self.local.noise.outline, self._turn
        if key not in self._catalogue:
            earlier = [found for other, found in self._catalogue.items() if other[:2] == key[:2]]
            if earlier and self.is_late():
                return earlier[-1]
            variants = (each for each in self._variants(columns) if kind in (None, functions_in(each.form)))
            found = fit_laws(variants if fit is None else self._in_time(variants, 0), self.local)
            laws = [(each, self._with_strangeness(law)) for each, law, allowed in found if allowed]
            self._catalogue[key] = self.local.steering, laws
        return self._catalogue[key]

    def _with_strangeness(self, law: Fit) -> Fit:
        extra = self._strangeness(law.predictor, law.table, True)
        return (
            replace(law, problem=replace(law.problem, structure=law.problem.structure + extra))
            if extra
            else law
        )

    def _leading_laws(self, shapes: Sequence[Fit]) -> list[Fit]:
        if not self._known_laws:
            return []
        # Each set of inputs has laws of its own to be fitted.
        best = sorted(shapes, key=by_score)[: 3 if self._has_time else 0]
        contests = (self._laws(each)[1] for each in [None, *best])
        laws = {law: None for each in contests for _, law in each if law.count < max(self.local.size - 1, 2)}
        leading: dict[Fit, None] = {}
        for order in (_by_prospect, _whatever_the_headers):
            leading |= dict.fromkeys(islice(filter(self._eligible, sorted(laws, key=order)), _LEADING_LAWS))
        return [refit(law, likelihood=self.local) for law in leading]

    def _eligible(self, law: Fit) -> bool:
        return True

    def prepare(self) -> None:
        """Fits the competing laws, which a weighing would otherwise have to wait for."""
        if self._known_laws:
            self._laws(None)

    def weigh_noise(self, candidates: Sequence[Candidate], searched: Objective, search: Search) -> bool:
        """Chooses the noise model afresh from the leaders. Returns whether that changes what to search on.

        `search` makes a short search on the side.
        """
        before = self.local.noise
        shapes = self._shapes(_shortlist(candidates, 3, 1), searched)
        fits = sorted([*shapes, *self._leading_laws(shapes)], key=by_score)
        leaders, most = list[Fit](), 4 if self._has_time else 2
        for fit in fits:
            # A flexible leader bends to the very things to be found, so simpler ones get a hearing too.
            if len(leaders) < most and (not leaders or fit.count < leaders[-1].count) and self._sound(fit):
                leaders.append(fit)
        if leaders and self._data.subjects:
            return self._weigh_subjects([*leaders, *filter(self._sound, fits[:_LEADERS_WHEN_COSTLY])])
        if not leaders or (self._leader and leaders[0].score > self._leader.score - 0.1):
            return False
        chasing = set()
        if self._options.robust and (lone := lone_supports(leaders[0])):
            # One reading is no evidence for an unfamiliar term: some shape would pass through any value.
            chasing = {fit.predictor for fit in leaders if not fit.naming and lone_supports(fit)}
            leaders += self._best_without(lone, leaders[0], search)

        def merit(fit: Fit) -> float:
            return fit.score + (thresholds.CHASING_NATS if fit.predictor in chasing else 0.0)

        chosen = choose_noise(self.plain, leaders, self._options, fits[: _LEADERS // 2], merit)
        if chosen is None:
            return False
        if found := self._best_in_logarithms(chosen, search):
            chosen = choose_noise(self.plain, [chosen, *found], self._options, key=merit) or chosen
        self._leader, self.local = chosen, chosen.likelihood
        if self._whole_plain is not self.plain:
            chosen = carry_over(chosen, self._whole_plain, self._options)
        self.whole = chosen.likelihood
        return self.local.noise.outline != before.outline

    def _best_in_logarithms(self, leader: Fit, search: Search) -> list[Fit]:
        """A form that misses the small readings takes them for noise, and then no search minds them."""
        data, noise = self.plain.data, leader.likelihood.noise
        if noise.kind != "combined" or self._options.noise != "auto" or self._leader or not self._has_time:
            return []
        if not 0 < _FAR_BELOW * data.y.min() < noise.floors[0]:
            return []
        logged = Likelihood(data, Noise("proportional", data.y, (data.y.min() / _FAR_BELOW,)))
        fits = self._shapes(
            search(logged.steering)[:3], self.local.objective
        )  # so that they stay as they are
        fits = sorted((refit(fit, likelihood=logged) for fit in fits), key=by_score)
        return list(islice(filter(self._sound, fits), 1))

    def may_mistake_misfit(self) -> bool:
        """Whether the noise was judged by a shape that has yet to reach it."""
        leader = self._leader
        if leader is None or leader.naming or self._data.subjects:
            return False
        return bool(leader.likelihood.noise.correlation or misfit(leader))

    def _weigh_subjects(self, leaders: Sequence[Fit]) -> bool:
        """Evens the readings out by the leader that suits the subjects best, if it is a new one."""
        sample = self._leader.likelihood if self._leader else self._sample
        best = min(
            (populated(fit, sample, self._options.random, SCREENING) for fit in dict.fromkeys(leaders)),
            key=by_score,
        )
        if best.loss == math.inf or (self._leader and best.score > self._leader.score - 1):
            return False
        if not (chosen := choose_noise(self._sample, [best], self._options)):
            return False
        self._leader, self.local, self._turn = chosen, evened_out(chosen), self._turn + 1
        if self._whole_plain is not self._sample:
            chosen = carry_over(chosen, self._whole_plain, self._options)
        self.whole = chosen.likelihood
        return True

    def _best_without(self, rows: tuple[int, ...], leader: Fit, search: Search) -> list[Fit]:
        """The best fit to all but some rows, which least squares hides if one of those is an outlier."""
        local = self.local
        if rows in self._set_aside:
            return []
        self._set_aside.add(rows)
        trimmed = local.changed(outliers=(*local.noise.outliers, *rows))
        fits = self._shapes(search(trimmed.steering)[:3], local.objective)  # so that they stay as they are
        if self._known_laws:
            fits += [law for _, law in self._laws(leader)[1]]
        fits = sorted((refit(fit, ROUGH, likelihood=trimmed) for fit in fits), key=by_score)
        return [refit(fit, likelihood=local) for fit in islice(filter(self._sound, fits), 1)]

    def interim(self, candidates: Sequence[Candidate]) -> Ranking:
        """A ranking for a checkpoint, which leaves no trace on the final one."""
        twin = copy.copy(self)
        twin._catalogue = dict(self._catalogue)
        return twin.ranking(candidates, None, hurry=True)

    def ranking(
        self, candidates: Sequence[Candidate], searched: Objective | None, hurry: bool = False
    ) -> Ranking:
        """`candidates` come best first. In a `hurry`, only the few best are finished."""
        local, large = self.local, self._sample is not self._whole_plain
        count = _LEADERS_WHEN_COSTLY if hurry or large else _LEADERS // (1 + (self._data.curves is not None))
        shapes = self._shapes(_shortlist(candidates, count + 4, 2), searched)
        shapes += self._shapes(_shortlist(self.earlier, _LEADERS + 4, 2), None)
        own = [fits[0] for each in self._compared if (fits := each.fits(local))]
        constant = self._constant()
        shapes = [fit for fit in shapes if fit.predictor.expr.args or not fit.predictor.names]
        laws = self._leading_laws(shapes)
        pool = sorted([constant, *shapes, *laws], key=_by_prospect)
        leaders = self._leaders(pool, count)
        # A law that is far behind may only be departed from a little.
        near = sorted(self._in_time(laws), key=leniently if local.data.curves is None else _by_prospect)
        sound = filter(self._sound, self._in_time(near))
        leaders += islice(sound, _LEADERS_WHEN_COSTLY if hurry or large else None)
        if large:
            # A small term may show on all the rows, which the search saw, and not on the sample.
            leaders += [fit for fit in shapes[:3] if self._sound(fit)]
        size = leaders[0].predictor.complexity if leaders else 0
        simpler = (fit for fit in pool if fit.predictor.complexity < size)
        steps = staircase(simpler, sound=lambda fit: not self.is_late() and self._sound(fit))
        few = dict.fromkeys([*leaders, *steps[: 3 if hurry and large else None]])
        always = [*filter(self._sound, own), constant]
        named = distinct(
            [
                *map(self._named, self._in_time(fit for fit in few if fit not in always)),
                *map(self._named, always),
            ],
            self._probes.same,
        )
        finished = cache(self._finished)
        rivals = [
            Rival(finished(each.fit), tuple(map(finished, _needed(each, own))))
            for place, each in enumerate(named)
            if place < _LEADERS_WHEN_COSTLY or not self.is_late() or not set(always).isdisjoint(each.writings)
        ]
        if self._known_laws:
            closest = min((fit for each in rivals for fit in each.writings), key=lambda fit: fit.loss)
            rivals = [replace(each, closest=closest) for each in rivals]
        rivals = rank(rivals)
        if self._data.covariates:
            # The forms are weighed without them, since only a few can be given a search for their covariates.
            likely = Ranking(rivals).contenders()[:_LEADERS_WHEN_COSTLY]
            rivals = [
                replace(each, fit=with_covariates(each.fit)) if each in likely else each for each in rivals
            ]
        ruled_out = [
            each for each in rivals if each.fit.predictor.is_flat and _shows_an_effect(each.fit, rivals)
        ]
        return Ranking(
            [each for each in rivals if each not in ruled_out], ruled_out, list(map(finished, own))
        )

    def _constant(self) -> Fit:
        """No effect at all. The small-sample term already favours it enough in the smallest tables."""
        name = next(letters(self._data.inputs))
        credit = thresholds.FLAT_CREDIT * float(np.clip((self.local.size - 6) / 10, 0, 1))
        return fit_constant(self.local, self._form(symbol(name)), -credit)

    def _leaders(self, pool: Sequence[Fit], count: int) -> list[Fit]:
        """The best sound fits that are within reach of the best, with a second writing of a form not counted."""
        leaders: list[Fit] = []
        # Sharing parameters between groups saves most for the forms that have most.
        reach = _NATS_IN_REACH * min(self._data.curve_count, 6) ** 1.5
        for fit in pool:
            enough = len(leaders) == count or (len(leaders) >= _LEADERS_WHEN_COSTLY and self.is_late())
            if enough or (leaders and _by_prospect(fit) > _by_prospect(leaders[0]) + reach):
                break
            if not any(self._probes.same(fit, each) for each in leaders) and self._sound(fit):
                leaders.append(fit)
        return leaders

    def _named(self, fit: Fit) -> Rival:
        """The fit's form, shown in a law's own terms if it is one."""
        if fit.naming:
            return Rival.of(fit)
        objective, laws = self._laws(fit)
        misses = objective.whiten(objective.y - fit.means[self.local.kept])
        if not laws or not (match := self._probes.recognise(fit, float(misses @ misses), laws)):
            return Rival.of(fit)
        variant, values = match
        form, roles = variant.form, Roles()
        table = values[None] if len(fit.table) == 1 else dict(laws)[variant].table
        freed = len(values) - len(fit.predictor.free)
        if freed > 0 and not self._known_laws:
            # The law has no prior of its own here, so the values that the search rounded stay as they are.
            if len(rounded := round_values(form, values)) != freed:
                return Rival.of(fit)
            form, roles = replace(form, held=frozenset(rounded)), Roles(rounded=frozenset(rounded))
            table = np.where(form.held_in(self._data), [rounded.get(name, 0.0) for name in form.names], table)
        prior = (dict(laws)[variant] if self._known_laws else fit).problem
        named = solve(Problem(self.local, form, prior.structure, variant.naming, roles, prior.guessed), table)
        as_good = named.loss <= fit.loss * 1.001 or named.is_exact
        return Rival.of(named, fit) if as_good and self._sound(named) else Rival.of(fit)

    def _finished(self, fit: Fit) -> Fit:
        """On all the rows, with the groups' common parameters shared."""
        whole, form = self.whole, fit.predictor
        if self._data.subjects:
            fit = populated(fit, whole, self._options.random)
        elif whole is not self.local:
            fit = extend(fit, whole)
        fit = share(fit, self._options.shared) if fit.loss < math.inf else fit
        if fit.loss > whole.floor or len(fit.table) > 1 or form.held:
            return fit
        values = rounded_values(
            form.expr, fit.named(), whole.data.bindings(), 1e-10 * np.abs(whole.data.y).max()
        )
        return replace(fit, table=np.array([list(values.values())]))


def _shows_an_effect(constant: Fit, rivals: Sequence[Rival]) -> bool:
    """A simple law may cost more than it gains over a constant, and yet show the constant to be wrong."""
    laws = [each.fit for each in rivals if each.fit.naming and each.fit.count > constant.count]
    if laws and follow_a_course(constant):
        return True
    return any(chance(constant, law) < thresholds.SHOWN_EFFECT_BELOW for law in laws[:2])


def _by_prospect(fit: Fit) -> float:
    return fit.score if fit.problem.data.curves is None else prospect(fit.problem, fit.loss)


def _whatever_the_headers(fit: Fit) -> float:
    return _by_prospect(fit) - fit.problem.guessed


def _needed(rival: Rival, own: Sequence[Fit]) -> list[Fit]:
    """The writings that count towards the score, and the user's, which show where each of those stands."""
    return list(dict.fromkeys([*rival.counted, *(fit for fit in rival.writings if fit in own)]))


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
