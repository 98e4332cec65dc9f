"""The search loop: pick a leader, make its children, screen them, and keep the best."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from itertools import count

import numpy as np

from biosym._model.objective import Effort, Objective
from biosym._search.budget import Budget
from biosym._search.interface import Breach
from biosym._search.shapes import growing, shrinking
from biosym._search.shapes.climbing import Climber
from biosym._search.shapes.clues import Clues
from biosym._search.shapes.encoding import Encoder
from biosym._search.shapes.exact import exact_guesses
from biosym._search.shapes.growing import FAR, NEAR, RATIO, SHRINK, WIDE
from biosym._search.shapes.leaders import LEVEL_WIDTH, Entry, Leaders
from biosym._search.shapes.library import Library
from biosym._search.shapes.pruning import keep_allowed
from biosym._search.shapes.relaxing import power_laws, relaxations, spreads
from biosym._search.shapes.screening import MOST_COST, Batch, Results, Screen
from biosym._search.shapes.shape import INPUT, SUM, Shape, all_factors, columns, normalise
from biosym._search.workers import Workers

_SCREEN = Effort(starts=1, probes=8, steps=16, tolerance=1e-3)
_FIRST = Effort(starts=2, probes=8, steps=20, tolerance=1e-3)  # there is no parent to start from
_DISTANT = Effort(starts=1, probes=12, steps=20, tolerance=1e-3)  # several new parameters at once
_CAREFUL = Effort(starts=1, probes=8, steps=30, tolerance=1e-6)
_RELAXED = Effort(starts=1, probes=4, steps=25, tolerance=1e-3)
_POLISH = Effort(starts=3, probes=6, steps=40, tolerance=1e-8)

_KEPT_PER_LEVEL = 3  # from each batch
_COST_PAST_THE_BEST = 14.0
_SCHEDULE = [(NEAR, True), (WIDE, False), (NEAR, False), (WIDE, True), (NEAR, False)]  # stage, and greed
_ON_CURVES, _WHILE_BEHIND, _WHILE_LEADING = 0.1, 0.7, 3.0  # see `_climbing_share`
_HEAD_START = 2e8  # work, for the first round, whose own is not counted until the next
_LEADERS_TURN, _HANDED_OVER = (
    4,
    8,
)  # one parent in so many is a leader; the others join them so many at a time
_FAR_SLICE = 250  # children a round, and twice that with several inputs
_QUIET_ROUNDS = 12  # enough for a chain of simplifications to show any gain
_NEARLY_EXACT = 1e-5  # share of the variance left unexplained
_GUESSES_UP_TO = 500  # rows


class ShapeSearch:
    """One search on one objective."""

    def __init__(
        self,
        objective: Objective,
        encoder: Encoder,
        library: Library,
        seed: int,
        watch: Callable[[Results], None] | None,
        breach: Breach | None = None,
    ) -> None:
        self._objective, self._encoder, self._library = objective, encoder, library
        self._random = np.random.default_rng(seed)
        self._clues = Clues(objective)
        self._expanded: set[tuple[int, int]] = set()
        self._far: deque[tuple[Batch, np.ndarray, float]] = deque()
        self._far_turns = count()
        self._watch, self._breach = watch, breach
        self._guessed = False
        self._round = self._round_at_best = 0
        self.screen = Screen(objective, self._random)
        self.leaders = Leaders(objective.size)
        self.work_at_best = 0
        self._climber = Climber(objective, encoder, library, self._clues, self._random)
        self._inline = Workers(1, Budget(0))  # for small batches that the next depends on
        self._climbs = self._climber.climbs(self.leaders, lambda: self._inline.budget)
        self._climb_turns, self._owed = count(1), 0.0

    def add(self, shapes: Iterable[Shape], per_level: int = 1000) -> int:
        """Fits shapes to start from, whatever is left of the budget. Returns how many were new."""
        batch = Batch(self._encoder, shapes)
        children = self.screen.unseen(batch, math.inf)
        self._keep(self.screen.start(batch, children, _CAREFUL, Workers(1, Budget(math.inf)))(), per_level)
        return len(children)

    def run(self, budget: Budget, workers: Workers, done: Callable[[], bool], grow: bool) -> None:
        """Searches until the budget is spent, `done` says so, the fit is exact, or no shape is left."""
        idle, work, shapes = 0, self.screen.work, self.screen.shapes
        mark, self._inline = work, Workers(1, budget)
        while idle < 2 * len(_SCHEDULE) and not done() and budget.used < 1:
            grow = grow and self.leaders.best.loss > self._objective.floor
            if not grow and self._round > self._round_at_best + _QUIET_ROUNDS:
                break
            earlier = self.screen.under_way
            children = self._grow(*_SCHEDULE[self._round % len(_SCHEDULE)], workers) if grow else 0
            children += self._grow_far(workers) if grow else 0
            self._round += 1
            if grow:
                head_start = _HEAD_START if self._round == 1 else 0
                children += self._climb(self._climbing_share() * (self.screen.work - mark + head_start))
                mark = self.screen.work
            if grow and not self._guessed and self.leaders.best.loss < _NEARLY_EXACT * self._objective.spread:
                self._guess(workers)
            # Simplifying comes in chains of small batches, so it is done here and now, while the workers fit.
            for turn in range(1 + min(children // 1200, 3)):
                children += self._shrink((self._round + turn) % 4 > 0, self._inline if grow else workers)
            # Results are taken up a round late, however many workers there are, so one seed gives one result.
            self.screen.collect(earlier)
            idle = 0 if children else idle + 1
            budget.spend(self.screen.work - work, self.screen.shapes - shapes)
            work, shapes = self.screen.work, self.screen.shapes
        self.screen.collect(self.screen.under_way)
        budget.spend(self.screen.work - work, self.screen.shapes - shapes)

    def _keep(self, results: Results, per_level: int = _KEPT_PER_LEVEL) -> None:
        if self._watch:
            self._watch(results)
        to_beat = self.leaders.best.score - 0.5
        if self._breach:
            keep_allowed(self.leaders, results, per_level, self._breach, self._objective)
        else:
            for i in results.best_of_each_level(per_level):
                if self.leaders.admits(results.scores[i], results.levels[i]):
                    self.leaders.add(results.entry(i))
        if self.leaders.best.score < to_beat:
            self.work_at_best, self._round_at_best = self.screen.work, self._round

    def _parent(self, stage: int, greedy: bool) -> tuple[Entry, Batch] | None:
        """The next leader that has not been expanded in this stage under any spelling, and its program."""
        while entry := self.leaders.pop(stage, greedy):
            batch = Batch(self._encoder, [entry.shape])
            mark = (stage, int(batch.keys[0]))
            if mark not in self._expanded and batch.costs[0] < math.inf:
                self._expanded.add(mark)
                return entry, batch
        return None

    def _shrink(self, greedy: bool, workers: Workers) -> int:
        """Refits a leader with care, and fits its simplifications. Returns how many fits that was."""
        if not (found := self._parent(SHRINK, greedy)):
            return 0
        parent, itself = found
        refit = self.screen.start(itself, np.zeros(1, np.int64), _POLISH, workers)()
        if (gain := parent.score - refit.scores[0]) > 0.01:
            parent = refit.entry(0)
            if not (self._breach and self._breach(itself.programs)[0]):
                self.leaders.add(parent, queue=gain > 1)
        batch, children = self._unseen(shrinking.shrink(parent.shape))
        self._keep(self.screen.start(batch, children, _CAREFUL, workers)())
        return 1 + len(children)

    def _climbing_share(self) -> float:
        """The work on ratios for each unit on other moves: more with several inputs, and while a ratio leads."""
        if self._objective.X.shape[1] == 1:
            return _ON_CURVES
        is_ratio = all(factor.op in (INPUT, SUM) for factor in all_factors(self.leaders.best.shape))
        return _WHILE_LEADING if is_ratio else _WHILE_BEHIND

    def _climb(self, work: float) -> int:
        """Spends about this much work on ratios, from scratch and from the leaders. Returns how many fits."""
        parents, children = list[Shape](), 0
        self._owed += work
        while self._owed > 0 and not self._inline.budget.overdue:
            before, turn = self.screen.work, next(self._climb_turns)
            if turn % _LEADERS_TURN and (step := next(self._climbs, None)):
                parents.append(step[0])
                self.screen.work += step[1]
            elif parent := self.leaders.pop_new_curve(RATIO, turn % 3 < 2):
                results = self._climber.children(parent, self.screen, self._inline)
                self._keep(results, 2)
                children += len(results.children)
            elif turn % _LEADERS_TURN:
                self._owed = 0
            self._owed -= self.screen.work - before
            if len(parents) == _HANDED_OVER or (parents and (self._owed <= 0 or self._inline.budget.overdue)):
                children += self.add(parents, _KEPT_PER_LEVEL)
                parents = []
        return children

    def _unseen(self, shapes: Iterable[Shape]) -> tuple[Batch, np.ndarray]:
        batch = Batch(self._encoder, map(normalise, shapes))
        return batch, self.screen.unseen(batch, MOST_COST)

    def _neighbours(self, parent: Entry, itself: Batch, stage: int) -> tuple[Batch, np.ndarray, list[int]]:
        """A leader's larger neighbours, which of them to fit, and the inputs that they draw on."""
        shape = parent.shape
        inputs = self._clues.inputs(columns(shape), itself.programs)
        frequencies = self._clues.frequencies(inputs, itself.programs) if stage == WIDE else {}
        batch = Batch(
            self._encoder,
            () if stage == FAR else growing.variations(shape, self._library, inputs, stage == WIDE),
            growing.families(shape, self._library, inputs, stage, frequencies),
        )
        reach = min(MOST_COST, (self.leaders.best.level + 1) * LEVEL_WIDTH + _COST_PAST_THE_BEST)
        return batch, self.screen.unseen(batch, reach, parent.loss), inputs

    def _grow(self, stage: int, greedy: bool, workers: Workers) -> int:
        """Submits a leader's near or wide neighbours. Returns how many."""
        if not (found := self._parent(stage, greedy)):
            return 0
        shape, loss = found[0].shape, found[0].loss
        batch, children, inputs = self._neighbours(*found, stage)
        effort = _SCREEN if columns(shape) else _FIRST
        self.screen.later(self.screen.start(batch, children, effort, workers, loss), self._keep)
        if (stage == WIDE or not columns(shape)) and len(inputs) > 1:
            self._relax(shape, self._clues.all_inputs(columns(shape), found[1].programs), workers)
        return 1 + len(children)

    def _grow_far(self, workers: Workers) -> int:
        """Submits a slice of a leader's far neighbours. They are many, and keep the workers evenly busy."""
        if not self._far and (found := self._parent(FAR, next(self._far_turns) % 2 == 0)):
            batch, children, inputs = self._neighbours(*found, FAR)
            slices = np.array_split(children, 1 + len(children) // (_FAR_SLICE * min(len(inputs) or 1, 2)))
            self._far.extend((batch, each, found[0].loss) for each in slices)
        if not self._far:
            return 0
        batch, children, loss = self._far.popleft()
        self.screen.later(self.screen.start(batch, children, _DISTANT, workers, loss), self._keep)
        return 1 + len(children)

    def _guess(self, workers: Workers) -> None:
        self._guessed, used = True, sorted(columns(self.leaders.best.shape))
        if used and self._objective.groups is None and len(self._objective.y) <= _GUESSES_UP_TO:
            batch = Batch(
                self._encoder,
                map(normalise, exact_guesses(self._objective, self._encoder, self._library, used)),
            )
            self._keep(self.screen.start(batch, np.flatnonzero(batch.costs < math.inf), _CAREFUL, workers)())

    def _relax(self, shape: Shape, inputs: list[int], workers: Workers) -> None:
        def round_the_best(results: Results) -> None:
            misfits = self._objective.description_length(results.losses, results.sizes)
            best = [i for i in np.argsort(misfits, kind="stable")[:4] if misfits[i] < math.inf]
            fitted = [results.entry(i).shape for i in best]
            rounded = (shrinking.with_round_powers(each, within) for each in fitted for within in (0.1, 0.5))
            self._keep(self.screen.start(*self._unseen(rounded), _CAREFUL, self._inline)())

        if not columns(shape):
            self.add(map(normalise, power_laws(self._objective.parts[0], self._library, inputs)))
        spread = self._unseen(spreads(shape, self._library, inputs))
        self.screen.later(self.screen.start(*spread, _CAREFUL, workers), self._keep)
        batch = Batch(self._encoder, map(normalise, relaxations(shape, self._library, inputs, self._random)))
        allowed = np.flatnonzero(batch.costs < math.inf)
        self.screen.later(self.screen.start(batch, allowed, _RELAXED, workers), round_the_best)
