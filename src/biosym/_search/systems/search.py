"""The search for a system: propose with the weak form, choose by simulation, and repeat from the choice."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from biosym._inference.system_starts import first_target
from biosym._model.dynamics.courses import Courses
from biosym._model.dynamics.ladder import ladder
from biosym._model.dynamics.shooting import Shooting
from biosym._model.dynamics.smoothing import smooth
from biosym._model.dynamics.stretches import Stretches
from biosym._model.settings import Options, Settings
from biosym._search.budget import Budget
from biosym._search.interface import WORK_PER_SECOND, Task
from biosym._search.shapes.strategy import Shapes
from biosym._search.systems.adapting import lengthened, reweighted, trim
from biosym._search.systems.hall import Hall, Mapper, Trial
from biosym._search.systems.moves import replaced, unshared
from biosym._search.systems.naming import Names
from biosym._search.systems.rates import Rates
from biosym._search.systems.sketch import Flow, Form, Sketch
from biosym._search.systems.subsets import Columns, Proposal, fill_in, propose
from biosym._search.systems.weak import Nodes, Reference, WeakForm

_TRIED_PER_EQUATION = 10
_WORTH_TRYING = 12.0  # nats behind the best proposal
_SHAPE_SLOWNESS = 2  # a dense transform takes this much more time than the work that is counted
_SHAPE_SECONDS = 0.1  # for one equation at a time, at effort 1
_MOST_NOVEL_RATES = 40
_NEAR_THE_NOISE = 1.3  # times the smoother's loss
_FIRST_PRICE = 5.0  # of a parameter, in nats, on the smoothed readings
_BEFORE_THE_LAST_CLIMB = 0.82  # of the budget
_LINEARISING = 50_000  # node evaluations for each node and state


def default_work(courses: Courses) -> float:
    """The budget at effort 1, in node evaluations."""
    size = (max(len(courses.times), 300) / 300) ** 0.7
    return 1.6 * len(courses.states) ** 1.2 * (1 + 0.3 * len(courses.inputs)) * size * WORK_PER_SECOND


class Search:
    """One search on one set of courses. `hall` always holds the best so far."""

    def __init__(
        self,
        courses: Courses,
        settings: Settings,
        options: Options,
        budget: Budget,
        mapper: Mapper,
        workers: int = 1,
    ) -> None:
        self.courses, self.settings, self.budget = courses, settings, budget
        self.smooth = smooth(courses, options.robust)
        self._options, self._workers = options, workers
        self._states = range(len(courses.states))
        self._random = np.random.default_rng(settings.seed)
        positive = [*self.smooth.positive, *(courses.driven.min(axis=0) >= 0)]
        # A state that only jitters is a constant factor in any term, and would make a rival of each.
        levels = np.where(self.smooth.still, self.smooth.paths[0], self.smooth.paths)
        self.rates = Rates(courses.points(levels), positive, settings.operators)
        self._usual_rates = len(self.rates.all)
        self.names = Names(self.rates, len(courses.states), settings.known_laws)
        self.rungs = ladder(courses, self.smooth.freedom)
        shortest = Stretches(courses, self.smooth.positive, self.rungs[0], patience=1)
        self._shortest = Shooting(shortest, first_target(shortest.cut(), self.smooth, options))
        self.hall = Hall(self._shortest, self.names, budget, mapper)
        self.hall.enter([Sketch.of([])], self.smooth.paths, urgent=True)
        self._tried: Counter[Form] = Counter()
        self._expanded: Counter[Form] = Counter()
        self._adapted_to: tuple[float, Form] | None = None

    def run(self) -> None:
        if not self._shortest.size:
            return
        firsts = self._begin()
        if self.budget.seconds:
            # Concluding and the final fits take about as long as getting here did.
            self.budget.seconds *= 1 - min(0.03 + self.budget.used, 0.4)
        self._descend(firsts)
        quiet, searched = 0, set[Form]()
        patience = self.settings.effort * (2 + 2 * len(self._states))
        while self.budget.used < (1 if self.hall.shooting.stretches.whole else _BEFORE_THE_LAST_CLIMB):
            if quiet >= patience and self.budget.seconds is None:
                break
            self._adapt(late=quiet >= 3 or self.budget.used > 0.6)
            best = self.hall.best
            if quiet >= 2 and (best.loose.form not in searched or quiet % 8 == 0):
                searched.add(best.loose.form)
                self._expand(best, coupled=True, freely=True)
            else:
                parent = min(self.hall.ranked()[:30], key=lambda trial: self._expanded[trial.loose.form])
                self._expand(parent, coupled=self._expanded.total() % 3 != 1 or len(self._states) == 1)
                self._expanded[parent.loose.form] += 1
            if quiet == 1 and len(self._states) > 1:
                self._descend(firsts)
            quiet = 0 if self.hall.best.score < best.score - 0.5 else quiet + 1

    def conclude(self) -> None:
        """Moves to whole runs if the best can follow them, and settles the noise."""
        for last in (False, True):
            trim(self.hall)
            self.hall = lengthened(self.hall, self.rungs, leniently=True, searching=False)
            if not last:
                self.hall = reweighted(self.hall, self._options)

    def _begin(self) -> list[list[Proposal]]:
        """Proposals from the smoothed readings, for each equation. Whole systems of them are entered."""
        paths, nodes = self.smooth.paths, Nodes(self._shortest, self.smooth.paths)
        variables, slopes = self.courses.points(paths)[nodes.rows], self.smooth.slopes[nodes.rows]
        still = np.zeros((len(nodes.rows), len(self._states), len(self._states)))
        columns = Columns(self.rates, variables, [])
        forms = nodes.weak_forms(Reference(slopes, still, []), paths, columns.sample(), coupled=False)
        options = [self._propose(form, columns, i, [], _FIRST_PRICE) for i, form in enumerate(forms)]
        systems = []
        for plain, most in ((False, math.inf), (True, math.inf), (True, 3), (True, 2)):
            firsts = [
                next(each for each in own if len(each.subset) <= most and (each.plain or not plain))
                for own in options
            ]
            systems.append(Sketch.of(flow for each in firsts for flow in each.flows))
        self._enter(systems, paths)
        if self.settings.known_laws and all(len(form.residuals) for form in forms):
            named = [fill_in(casting.terms, forms, columns) for casting in self.names]
            self.budget.spend(2_000_000 * len(named))
            self._enter([Sketch.of(flows) for flows in named if flows], paths)
        return options

    def _descend(self, options: list[list[Proposal]]) -> None:
        """Tries the first proposals one equation at a time. Owing nothing to the best, they can free it."""
        for equation in self._states:
            system = self.hall.best.loose.flows
            self._enter(self._children(system, equation, options[equation]), self.smooth.paths)

    def _propose(
        self, form: WeakForm, columns: Columns, equation: int, system: Sequence[Flow], price: float
    ) -> list[Proposal]:
        proposals, work = propose(form, columns, equation, system, price)
        self.budget.spend(work)
        adds = "+" in self.settings.operators or "-" in self.settings.operators
        return [each for each in proposals if adds or len(each.subset) < 2]

    def _enter(self, sketches: Sequence[Sketch | None], paths: np.ndarray) -> list[Trial]:
        fresh = {sketch.form: sketch for sketch in sketches if sketch}
        self._tried.update(fresh.keys())
        return [trial for trial in self.hall.enter(fresh.values(), paths) if trial]

    def _children(self, system: Sequence[Flow], equation: int, proposals: Sequence[Proposal]) -> list[Sketch]:
        """The system with one equation replaced: by the best new proposals, and by the best of each size."""
        children: list[Sketch] = []
        sizes: set[int] = set()
        for proposal in proposals:
            leads = len(proposal.subset) not in sizes and len(proposal.subset) <= len(proposals[0].subset) + 1
            sizes.add(len(proposal.subset))
            close = (
                proposal.score < proposals[0].score + _WORTH_TRYING
                or len(children) < _TRIED_PER_EQUATION // 2
            )
            if leads or (close and len(children) < _TRIED_PER_EQUATION):
                children += [
                    each for each in replaced(system, equation, proposal.flows) if self._is_new(each)
                ]
        return children

    def _is_new(self, sketch: Sketch) -> bool:
        """A form gets a second start if its first failed or ended far behind."""
        known = self.hall.trials.get(sketch.form)
        poor = known is None or known.score > self.hall.best.score + 30
        return self._tried[sketch.form] < 1 + poor

    def _expand(self, parent: Trial, coupled: bool, freely: bool = False) -> None:
        """Tries other right-hand sides for each equation: sets of rates, or `freely` formed ones."""
        system, paths = parent.loose.flows, parent.loose_solution.paths
        nodes = Nodes(self.hall.shooting, paths)
        variables = self.courses.points(paths)[nodes.rows]
        columns = Columns(self.rates, variables, system)
        forms = nodes.weak_forms(
            Reference.of(parent.loose, variables, len(self._states)), paths, columns.sample(), coupled
        )
        self.budget.spend(_LINEARISING * len(nodes.rows) * len(forms) ** 2 + 40 * columns.values.size)
        price = self.hall.price(parent.solution.loss, len(parent.solution.values))
        winners = []
        for equation, form in enumerate(forms):
            if self.budget.used >= 1 or len(form.residuals) < 3:
                continue
            if freely:
                proposals = self._shapes(form, variables, equation)
                children = [each for flows in proposals for each in replaced(system, equation, flows)]
                children = [each for each in children if self._is_new(each)]
            else:
                children = self._children(
                    system, equation, self._propose(form, columns, equation, system, price)
                )
            ranked = sorted(self._enter(children, paths), key=lambda trial: trial.score)
            winners.append([(equation, trial) for trial in ranked[: 2 if len(forms) == 2 else 1]])
        self._combine(parent, [each for each in winners if each])
        for trial in dict.fromkeys([parent, self.hall.best]):
            children = [each for each in unshared(trial.loose) if self._is_new(each)]
            self._enter(children, trial.loose_solution.paths)

    def _combine(self, parent: Trial, winners: list[list[tuple[int, Trial]]]) -> None:
        """Takes the winning change to several equations at once."""
        winners, children = sorted(winners, key=lambda each: each[0][1].score), []
        for count in range(2, len(winners) + 1):
            for chosen in product(*winners[:count]):
                sources = dict.fromkeys(self._states, parent) | dict(chosen)
                flows = (
                    flow for i, trial in sources.items() for flow in trial.loose.flows if flow.equation == i
                )
                children.append(Sketch.of(flows))
        self._enter([each for each in children if self._is_new(each)], parent.loose_solution.paths)

    def _shapes(self, form: WeakForm, variables: np.ndarray, equation: int) -> Iterator[list[Flow]]:
        """What the search over formulas makes of a weak form. Its new rates join the usual ones."""
        seconds = _SHAPE_SECONDS * (self.settings.effort if self.budget.seconds is None else 4.0)
        whole = self.budget.seconds or self.budget.work / WORK_PER_SECOND
        budget = self.budget.part(min(0.5, seconds / whole / max(1 - self.budget.used, 1e-3)))
        seed = int(self._random.integers(2**31))
        task = Task(
            form.objective(variables),
            self.rates.variables,
            self.settings.operators,
            budget,
            seed,
            self._workers,
        )
        candidates = Shapes().search(task)
        self.budget.spend(_SHAPE_SLOWNESS * budget.spent)
        for candidate in candidates[:4]:
            if len(self.rates.all) < self._usual_rates + _MOST_NOVEL_RATES:
                sketch = Sketch.read({equation: candidate.expr}, candidate.values, self.rates)
                yield from [sketch.flows] if sketch else []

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
        self._adapted_to = (late, self.hall.best.loose.form)
