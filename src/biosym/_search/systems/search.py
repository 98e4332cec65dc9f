"""The search for a system: propose with the weak form, choose by simulation, and repeat from the choice."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from biosym._errors import InputError
from biosym._expressions import evaluate
from biosym._inference import thresholds
from biosym._inference.misfit import serial_z
from biosym._inference.system_fit import first_aim
from biosym._model.dynamics.courses import Courses
from biosym._model.dynamics.ladder import ladder
from biosym._model.dynamics.shooting import Solution
from biosym._model.settings import Options, Settings
from biosym._search.budget import Budget
from biosym._search.interface import WORK_PER_SECOND, Task
from biosym._search.shapes.strategy import Shapes
from biosym._search.systems.adapting import lengthened, reweighted, trim
from biosym._search.systems.frame import Frame
from biosym._search.systems.guessing import Guess, fitted, simple_guesses
from biosym._search.systems.hall import Hall, Mapper, Trial
from biosym._search.systems.moves import replaced, unshared
from biosym._search.systems.naming import Names
from biosym._search.systems.prior import Prior
from biosym._search.systems.rates import Rates
from biosym._search.systems.sketch import Flow, Form, Sketch
from biosym._search.systems.stepwise import Stepwise
from biosym._search.systems.subsets import Columns, Proposal, fill_in, propose
from biosym._search.systems.weak import Linearised, WeakForm

_TRIED = 12  # in a hole, or fewer where there are many
_TRIED_WHOLE = 4
_OFFERED = 4  # of a hole's proposals, whose rates any reaction may then take
_WORTH_TRYING = 12.0  # nats behind the best proposal
_SHAPE_SLOWNESS = 2  # a dense transform takes this much more time than the work that is counted
_SHAPE_SECONDS = 0.1  # for one hole at a time, at effort 1
_MOST_NOVEL_RATES = 40
_NEAR_THE_NOISE = 1.3  # times the smoother's loss
_FAR_FROM_THE_NOISE = 2.5  # likewise
_TO_TELL_A_MISFIT = 8  # readings
_FIRST_PRICE = 5.0  # of a parameter, in nats, on the smoothed readings
_BEFORE_THE_LAST_CLIMB = 0.82  # of the budget
_FOR_GUESSES = 0.3  # likewise
_LINEARISING = 50_000  # node evaluations for each node, hole and state
_RUN_OUT = 1e-3  # of a variable's largest value
HOPELESS = (
    "No rate that was tried keeps to the constraints and lets the equations run. Check their signs, and give "
    "plausible values with start and initial."
)


def default_work(courses: Courses) -> float:
    """The budget at effort 1, in node evaluations."""
    size = (max(len(courses.times), 300) / 300) ** 0.7
    return 1.6 * len(courses.states) ** 1.2 * (1 + 0.3 * len(courses.inputs)) * size * WORK_PER_SECOND


def _leading(proposals: Sequence[Proposal]) -> list[Flow]:
    return [flow for each in proposals[:_OFFERED] for flow in each.flows]


class Search:
    """One search in one frame, from the smoothed readings or from `guesses`. `hall` holds the best so far."""

    def __init__(
        self,
        frame: Frame,
        settings: Settings,
        options: Options,
        budget: Budget,
        mapper: Mapper,
        workers: int = 1,
        guesses: Sequence[Guess] = (),
    ) -> None:
        self.frame, self.settings, self.budget = frame, settings, budget
        self._options, self._workers = options, workers
        self._random, courses = np.random.default_rng(settings.seed), frame.courses
        self.smooth, whole = first_aim(frame.system, options)
        self.rungs = ladder(courses, self.smooth.freedom) if frame.is_in_sight else [whole.stretches.pieces]
        seeds: list[tuple[Guess, dict[str, float], Solution]] = []
        if frame.is_given or not frame.is_in_sight:
            # A hidden state that is quick enough to be stiff could as well be left out.
            patient = whole.cut(self.rungs[-1], 1 if frame.hidden else None)
            guesses, part = guesses or list(simple_guesses(frame)), budget.part(_FOR_GUESSES)
            for place, guess in enumerate(guesses):
                share = part.part(1 / (len(guesses) - place))
                if seeds:  # the frame's own parameters may well stay as they are
                    best = min(seeds, key=lambda seed: seed[2].loss)[1]
                    guess = guess._replace(
                        values={**guess.values, **{k: best[k] for k in frame.system.sizes}}
                    )
                if found := fitted(frame, guess, patient, self.smooth, share, self._random):
                    seeds.append((guess, *found))
            seeds.sort(key=lambda seed: seed[2].loss)
        stiff = bool(seeds) and not frame.hidden and seeds[0][2].stiff
        self._shortest = whole.cut(self.rungs[0], None if stiff else 1)
        # A state that only jitters is a constant factor in any term, and would make a rival of each.
        paths = np.where(self.smooth.still, self.smooth.paths[0], self.smooth.paths)
        known = seeds[0][1] if seeds else dict.fromkeys(frame.system.sizes, 1.0)
        self.rates = self._rates(seeds[0][2].paths if seeds and not frame.is_in_sight else paths, known)
        self._usual_rates = len(self.rates.all)
        falling = bool(np.all(paths[courses.edges[1:] - 1, 0] < paths[courses.edges[:-1], 0]))
        self.names = Names(self.rates, frame.columns, settings.known_laws and not frame.is_given, falling)
        self.prior = Prior(frame, self.rates, self.smooth)
        self.hall = Hall(self._shortest, self.prior, self.names, budget, mapper)
        self.seeded = self._sow(seeds)
        if seeds and not any(self.seeded) and not frame.hidden:  # what is known needs more steps, or is stiff
            self._shortest = whole.cut(self.rungs[0])
            self.hall = Hall(self._shortest, self.prior, self.names, budget, mapper)
            self.seeded = self._sow(seeds)
        self.hall.enter(
            [Sketch.of([], [known[name] for name in frame.system.sizes])], self.smooth.paths, True
        )
        if not self.hall.trials:
            raise InputError(HOPELESS)
        self._tried: Counter[Form] = Counter()
        self._offered: dict[int, list[Flow]] = {}
        self._expanded: Counter[Form] = Counter()
        self.examined: set[Form] = set()  # those whose every term has had its rivals tried
        self._left: set[tuple[Form, bool]] = set()  # from which a leap was tried
        self._adapted_to: tuple[float, Form] | None = None

    def _sow(self, seeds: Sequence[tuple[Guess, dict[str, float], Solution]]) -> list[Trial | None]:
        trials = []
        for guess, values, solution in seeds:
            flows = []
            for hole, negative, expr in guess.summands:
                if sketch := Sketch.read({hole: -expr if negative else expr}, values, self.rates):
                    flows += sketch.flows
            known = [values[name] for name in self.frame.system.sizes]
            trials += self.hall.enter([Sketch.of(flows, known)], solution.paths, urgent=True)
        return trials

    def _rates(self, paths: np.ndarray, known: dict[str, float]) -> Rates:
        frame, courses = self.frame, self.frame.courses
        bindings = known | dict(zip(courses.variables, courses.points(paths).T, strict=True))
        values = np.column_stack(
            [evaluate(expr, bindings) + np.zeros(len(paths)) for expr in frame.arguments]
        )
        values, count = np.nan_to_num(values), len(courses.states)
        vanishing = np.abs(values).min(axis=0) <= _RUN_OUT * np.abs(values).max(axis=0)
        positive = values.min(axis=0) >= -1e-6 * np.abs(values).max(axis=0)
        for place, expr in enumerate(frame.arguments):
            if (
                expr.name in courses.states
                and (read := courses.seen[:, courses.states.index(expr.name)]).any()
            ):
                # Counts may span many decades and never be 0.
                vanishing[place] = courses.readings[read, courses.states.index(expr.name)].min() <= 0
        vanishing[list(courses.routes)] |= frame.columns is not None
        return Rates(
            values,
            positive.tolist(),
            self.settings.operators,
            dict.fromkeys(hole.arguments for hole in frame.holes),
            range(count - frame.hidden, count),
            np.flatnonzero(vanishing).tolist(),
        )

    def run(self, hasty: bool = False) -> None:
        """Under a time limit it uses all of the time, unless it is `hasty` and stuck on a poor best."""
        if not self._shortest.size:
            return
        firsts = self._begin() if self.frame.is_in_sight and not self.frame.system.sizes else []
        if self.budget.seconds:
            # Concluding and the final fits take about as long as getting here did.
            self.budget.seconds *= 1 - min(0.03 + self.budget.used, 0.25)
        if len(firsts) < 3:  # with more equations, whole systems get there sooner
            self._descend(firsts)
        quiet, searched = 0, set[Form]()
        patience = self.settings.effort * (2 + 2 * len(self.frame.courses.states))
        while self.budget.used < (1 if self.hall.shooting.stretches.whole else _BEFORE_THE_LAST_CLIMB):
            if quiet >= patience and (
                self.budget.seconds is None or (hasty and (self.falls_short or self.is_makeshift))
            ):
                break
            self._leap()
            self._adapt(late=quiet >= 3 or self.budget.used > 0.6)
            best, turn = self.hall.best, self._expanded.total()
            if quiet >= 2 and not self.frame.hidden and (best.loose.form not in searched or quiet % 8 == 0):
                searched.add(best.loose.form)
                self._expand_freely(best)
            else:
                parent = min(self.hall.ranked()[:30], key=lambda trial: self._expanded[trial.loose.form])
                self._expand(parent, smoothly=turn % 3 == 2)
                self._expanded[parent.loose.form] += 1
            if quiet == 2 and len(firsts) > 1:
                self._descend(firsts)
            quiet = 0 if self.hall.best.score < best.score - 0.5 else quiet + 1

    def conclude(self) -> None:
        """Moves to whole runs if the best can follow them, and settles the noise."""
        for last in (False, True):
            trim(self.hall)
            self.hall = lengthened(self.hall, self.rungs, leniently=True, searching=False)
            if not last:
                self.hall = reweighted(self.hall, self._options)

    @property
    def falls_short(self) -> bool:
        """Whether the best misses by far more than a smooth curve does; or, with a lone state, by any pattern."""
        shooting = self.hall.shooting
        weights = shooting.target.weights * shooting.courses.counted
        misses = (weights * shooting.courses.misses(self.hall.best.solution.paths))[weights > 0]
        if misses @ misses < 2 * shooting.floor or shooting.size < _TO_TELL_A_MISFIT:
            return False
        lone = np.count_nonzero(weights.any(axis=0)) == 1 and not self.frame.hidden
        patterned = lone and serial_z(misses) > thresholds.RUNS_Z
        return bool(
            patterned or misses @ misses > _FAR_FROM_THE_NOISE * shooting.loss_of(self.smooth.residuals)
        )

    @property
    def is_makeshift(self) -> bool:
        """One curve seldom shows its misfit, but an odd rate that has no name is a sign of one, as are doses."""
        courses, best = self.frame.courses, self.hall.best.sketch
        if self.frame.hidden or np.count_nonzero(courses.seen.any(axis=0)) > 1:
            return False
        odd = any(rate.degree not in (0, 1) for rate in best.places) and not self.names.of(best)
        return bool(courses.routes) or (
            odd and self.hall.shooting.size > 3 * (len(best.values) + len(courses.runs))
        )

    def _begin(self) -> list[list[Proposal]]:
        """Proposals from the smoothed readings, for each equation. Whole systems of them are entered."""
        paths, empty = self.smooth.paths, Sketch.of([])
        linear = Linearised(self.frame, self._shortest, empty, paths, self.smooth.slopes)
        columns = Columns(self.rates, linear.variables, [])
        forms = []
        if self.frame.is_free or len(self.frame.holes) == 1:  # other holes cannot be judged one by one
            forms = [linear.form(hole, columns.sample()) for hole in range(len(self.frame.holes))]
        options = [self._propose(form, columns, hole, [], _FIRST_PRICE) for hole, form in enumerate(forms)]
        systems = []
        for plain, most in ((False, math.inf), (True, math.inf), (True, 3), (True, 2)):
            firsts = [
                next(each for each in own if len(each.subset) <= most and (each.plain or not plain))
                for own in options
            ]
            systems.append([flow for each in firsts for flow in each.flows])
        self._enter(systems, empty, paths)
        self._offered = {hole: _leading(own) for hole, own in enumerate(options)}
        self._enter(self._wholes(linear, empty, 3 * _FIRST_PRICE), empty, paths)
        if self.settings.known_laws and self.frame.is_free and all(len(form.residuals) for form in forms):
            named = [fill_in(casting.terms, forms, columns) for casting in self.names]
            self.budget.spend(2_000_000 * len(named))
            self._enter(filter(None, named), empty, paths)
        return options

    def _descend(self, options: list[list[Proposal]]) -> None:
        """Tries the first proposals one equation at a time. Owing nothing to the best, they can free it."""
        for hole, proposals in enumerate(options):
            best = self.hall.best.loose
            self._enter(self._children(best.flows, hole, proposals), best, self.smooth.paths)

    def _propose(
        self, form: WeakForm, columns: Columns, hole: int, system: Sequence[Flow], price: float
    ) -> list[Proposal]:
        proposals, work = propose(form, columns, self.prior, hole, system, price)
        self.budget.spend(work)
        return [each for each in proposals if self._is_writable(each.subset)]

    def _is_writable(self, terms: Sequence[object]) -> bool:
        return len(terms) < 2 or "+" in self.settings.operators or "-" in self.settings.operators

    def _enter(self, systems: Iterable[list[Flow]], parent: Sketch, paths: np.ndarray) -> None:
        sketches = (Sketch.of(flows, parent.known) for flows in systems)
        fresh = {sketch.form: sketch for sketch in sketches if self._is_new(sketch.flows)}
        self._tried.update(fresh.keys())
        self.hall.enter(fresh.values(), paths)

    def _is_new(self, flows: Sequence[Flow]) -> bool:
        """A form gets a second start if its first failed or ended far behind."""
        form = tuple(sorted({(flow.hole, flow.rate.index) for flow in flows}))
        known = self.hall.trials.get(form)
        poor = known is None or known.score > self.hall.best.score + 30
        return self._tried[form] < 1 + poor

    def _children(self, system: Sequence[Flow], hole: int, proposals: Sequence[Proposal]) -> list[list[Flow]]:
        """The system with one hole filled anew: by the best new proposals, and by the best of each size."""
        children: list[list[Flow]] = []
        sizes, most = set[int](), max(3, _TRIED // len(self.frame.holes) ** 0.7)
        for proposal in proposals:
            leads = (
                len(proposal.subset) not in sizes
                and -most / 3 <= len(proposal.subset) - len(proposals[0].subset) <= 1
            )
            sizes.add(len(proposal.subset))
            close = proposal.score < proposals[0].score + _WORTH_TRYING or len(children) < most // 2
            if leads or (close and len(children) < most):
                children += filter(self._is_new, replaced(system, hole, proposal.flows))
        return children

    def _wholes(self, linear: Linearised, parent: Sketch, price: float) -> list[list[Flow]]:
        """New systems: of mass action, and of the rates that the leading trials and proposals have."""
        if len(self.frame.holes) < 2:
            return []
        offered = [flow for trial in self.hall.ranked()[:10] for flow in trial.loose.flows]
        offered += [flow for flows in self._offered.values() for flow in flows]
        stepwise = Stepwise(
            linear, Columns(self.rates, linear.variables, parent.flows, offered), self.prior, price
        )
        systems = {Sketch.of(each).form: each for each in stepwise.search(parent.flows, self._random)}
        self.budget.spend(stepwise.work)
        return [each for each in systems.values() if self._is_new(each) and self._is_writable(each)][
            :_TRIED_WHOLE
        ]

    def _linearised(self, parent: Trial, smoothly: bool = False) -> Linearised:
        """About its own paths, or about the smoothed readings, which owe nothing to its faults."""
        paths, slopes = parent.loose_solution.paths, None
        if smoothly and self.frame.is_in_sight and not self.frame.system.sizes:
            paths, slopes = self.smooth.paths, self.smooth.slopes
        linear = Linearised(self.frame, self.hall.shooting, parent.loose, paths, slopes)
        self.budget.spend(_LINEARISING * len(linear.variables) * len(self.frame.courses.states) ** 2)
        return linear

    def _price(self, trial: Trial) -> float:
        return self.hall.price(trial.solution.loss, len(trial.solution.values))

    def _leap(self) -> None:
        """Moves to whole other systems, for as long as that pays."""
        while len(self.frame.holes) > 1 and self.budget.used < 1:
            best = self.hall.best
            for smoothly in (False, True):
                if self.hall.best is best and (best.loose.form, smoothly) not in self._left:
                    self._left.add((best.loose.form, smoothly))
                    wholes = self._wholes(self._linearised(best, smoothly), best.loose, self._price(best))
                    self._enter(wholes, best.loose, best.loose_solution.paths)
            if not self.hall.best.score < best.score - 0.5:
                break

    def _forms(self, linear: Linearised, parent: Trial) -> Iterator[tuple[int, WeakForm, Columns]]:
        """For each hole that is worth a close look. Of many reactions that might be, only those in use are."""
        frame, columns = self.frame, Columns(self.rates, linear.variables, parent.loose.flows)
        self.budget.spend(40 * columns.values.size)
        used = {flow.hole for flow in parent.loose.flows}
        for hole in self._random.permutation(len(frame.holes)).tolist():
            worth = hole in used or hole in frame.equations or frame.is_given or len(frame.holes) < 5
            if (
                worth
                and self.budget.used < 1
                and len((form := linear.form(hole, columns.sample())).residuals) > 2
            ):
                yield hole, form, columns

    def _expand(self, parent: Trial, smoothly: bool) -> None:
        """Tries other sums of rates in each of its holes, and then several of those at once."""
        system, paths, price = parent.loose.flows, parent.loose_solution.paths, self._price(parent)
        linear = self._linearised(parent, smoothly)
        for hole, form, columns in self._forms(linear, parent):
            proposals = self._propose(form, columns, hole, system, price)
            self._offered[hole] = _leading(proposals)
            self._enter(self._children(system, hole, proposals), parent.loose, paths)
        self._enter(unshared(parent.loose), parent.loose, paths)
        if self.budget.used < 1:
            self._enter(self._wholes(linear, parent.loose, price), parent.loose, paths)
            self.examined.add(parent.loose.form)

    def _expand_freely(self, parent: Trial) -> None:
        """Tries what the search over formulas makes of each hole that is in use."""
        system, linear = parent.loose.flows, self._linearised(parent)
        for hole, form, _ in self._forms(linear, parent):
            found = self._shapes(form, linear.variables, hole)
            children = [each for flows in found for each in replaced(system, hole, flows)]
            self._enter(children, parent.loose, parent.loose_solution.paths)

    def _shapes(self, form: WeakForm, variables: np.ndarray, hole: int) -> Iterator[list[Flow]]:
        """What the search over formulas makes of a weak form. Its new rates join the usual ones."""
        seconds = _SHAPE_SECONDS * (self.settings.effort if self.budget.seconds is None else 4.0)
        seconds *= len(self.frame.courses.states) / len(self.frame.holes)
        whole = self.budget.seconds or self.budget.work / WORK_PER_SECOND
        budget = self.budget.part(min(0.5, seconds / whole / max(1 - self.budget.used, 1e-3)))
        places, seed = self.frame.holes[hole].arguments, int(self._random.integers(2**31))
        objective = form.objective(np.ascontiguousarray(variables[:, places]))
        names = [self.rates.variables[place] for place in places]
        candidates = Shapes().search(
            Task(objective, names, self.settings.operators, budget, seed, self._workers)
        )
        self.budget.spend(_SHAPE_SLOWNESS * budget.spent)
        for candidate in candidates[:4]:
            if len(self.rates.all) < self._usual_rates + _MOST_NOVEL_RATES:
                sketch = Sketch.read({hole: candidate.expr}, candidate.values, self.rates)
                if sketch:
                    yield sketch.flows

    def _adapt(self, late: bool) -> None:
        """After a new best: longer segments if it can follow them, and its noise."""
        before = self.hall
        if self._adapted_to == (late, before.best.loose.form):
            return
        # Long segments tell good equations apart, but give poor ones nothing to improve on.
        near = before.best.solution.loss < _NEAR_THE_NOISE * before.shooting.loss_of(self.smooth.residuals)
        if near or late:
            self.hall = lengthened(self.hall, self.rungs, leniently=late, searching=True)
        self.hall = reweighted(self.hall, self._options)
        if self.hall is not before:
            self._tried = Counter(self.hall.trials.keys())
            self._expanded.clear()
            self._left.clear()
        self._adapted_to = (late, self.hall.best.loose.form)
