"""The search loop: pick a leader, make its children, screen them, and keep the best."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from biosym._fitting.objective import Effort, Objective
from biosym._search.budget import Budget
from biosym._search.shapes import growing, shrinking
from biosym._search.shapes.clues import Clues
from biosym._search.shapes.encoding import Encoder
from biosym._search.shapes.leaders import LEVEL_WIDTH, NEAR, SHRINK, WIDE, Entry, Leaders
from biosym._search.shapes.library import Library
from biosym._search.shapes.relaxing import relaxations, spreads
from biosym._search.shapes.screening import Batch, Results, Screen
from biosym._search.shapes.shape import Shape, columns, normalise
from biosym._search.workers import Workers

_SCREEN = Effort(starts=1, probes=6, steps=14, tolerance=1e-3)
_FIRST = Effort(starts=2, probes=8, steps=20, tolerance=1e-3)  # there is no parent to start from
_CAREFUL = Effort(starts=1, probes=8, steps=30, tolerance=1e-6)
_RELAXED = Effort(starts=1, probes=4, steps=25, tolerance=1e-3)
_POLISH = Effort(starts=3, probes=6, steps=40, tolerance=1e-8)

_KEPT_PER_LEVEL = 3  # from each batch
_COST_PAST_THE_BEST = 14.0
_MOST_COST = 120.0
_UNDER_WAY = 3  # batches; fixed, so that the result does not depend on the number of workers
_SCHEDULE = [(NEAR, True), (WIDE, False), (NEAR, False), (WIDE, True), (NEAR, False)]  # stage, and greed
_QUIET_ROUNDS = 12  # enough for a chain of simplifications to show any gain
_RELAXED_INPUTS = 10


class ShapeSearch:
    """One search on one objective."""

    def __init__(
        self,
        objective: Objective,
        encoder: Encoder,
        library: Library,
        seed: int,
        watch: Callable[[Results], None] | None,
    ) -> None:
        self._objective, self._encoder, self._library = objective, encoder, library
        self._random = np.random.default_rng(seed)
        self._clues = Clues(objective.X)
        self._expanded: set[tuple[int, int]] = set()
        self._here = Workers(1, Budget(math.inf))
        self._watch = watch
        self._round = self._round_at_best = 0
        self.screen = Screen(objective, self._random)
        self.leaders = Leaders(objective.size)
        self.work_at_best = 0

    def add(self, shapes: Iterable[Shape]) -> None:
        """Fits shapes to start from, whatever is left of the budget."""
        batch = Batch(self._encoder, map(normalise, shapes))
        children = self.screen.unseen(batch, math.inf)
        self.screen.submit(batch, children, _CAREFUL, self._here, lambda results: self._keep(results, 99))
        self.screen.collect()

    def run(self, budget: Budget, workers: Workers, done: Callable[[], bool], grow: bool) -> None:
        """Searches until the budget is spent, `done` says so, the fit is exact, or no shape is left."""
        idle, work, shapes = 0, self.screen.work, self.screen.shapes
        while idle < 2 * len(_SCHEDULE) and not done() and budget.used < 1:
            grow = grow and self.leaders.best.loss > self._objective.floor
            if not grow and self._round > self._round_at_best + _QUIET_ROUNDS:
                break
            children = self._grow(*_SCHEDULE[self._round % len(_SCHEDULE)], workers) if grow else 0
            self._round += 1
            # Simplifying is cheap and comes in chains, so it keeps pace with the size of the batches.
            for turn in range(1 + min(children // 700, 3)):
                children += self._shrink((self._round + turn) % 4 > 0, workers)
                self.screen.collect(_UNDER_WAY if children and grow else 0)
            idle = 0 if children else idle + 1
            budget.spend(self.screen.work - work, self.screen.shapes - shapes)
            work, shapes = self.screen.work, self.screen.shapes
        self.screen.collect()
        budget.spend(self.screen.work - work, self.screen.shapes - shapes)

    def _keep(self, results: Results, per_level: int = _KEPT_PER_LEVEL) -> None:
        if self._watch:
            self._watch(results)
        to_beat = self.leaders.best.score - 0.5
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
        """Submits a leader's simplifications, and a careful refit of itself. Returns how many."""
        if not (found := self._parent(SHRINK, greedy)):
            return 0
        parent, itself = found

        def if_better(results: Results) -> None:
            if results.scores[0] < parent.score - 0.01:
                self.leaders.add(results.entry(0), queue=results.scores[0] < parent.score - 1)

        self.screen.submit(itself, np.zeros(1, np.int64), _POLISH, self._here, if_better)
        return 1 + self._try(shrinking.shrink(parent.shape), workers)

    def _try(self, shapes: Iterable[Shape], workers: Workers) -> int:
        batch = Batch(self._encoder, map(normalise, shapes))
        children = self.screen.unseen(batch, _MOST_COST)
        self.screen.submit(batch, children, _CAREFUL, workers, self._keep)
        return len(children)

    def _grow(self, stage: int, greedy: bool, workers: Workers) -> int:
        """Submits a leader's larger neighbours. Returns how many."""
        if not (found := self._parent(stage, greedy)):
            return 0
        (parent, itself), objective, wide = found, self._objective, stage == WIDE
        shape, used = parent.shape, columns(parent.shape)
        fitted = np.nan_to_num(objective.values(itself.programs)[0], posinf=0.0, neginf=0.0)
        residuals = (objective.y - fitted) * (1.0 if objective.weights is None else objective.weights)
        inputs = self._clues.inputs(used, fitted, residuals)
        frequencies = {column: self._clues.frequency(column, residuals) for column in inputs} if wide else {}
        batch = Batch(
            self._encoder,
            growing.variations(shape, self._library, inputs, wide),
            growing.families(shape, self._library, inputs, wide, frequencies),
        )
        reach = min(_MOST_COST, (self.leaders.best.level + 1) * LEVEL_WIDTH + _COST_PAST_THE_BEST)
        children = self.screen.unseen(batch, reach, parent.loss)
        self.screen.submit(batch, children, _SCREEN if used else _FIRST, workers, self._keep, parent.loss)
        if (wide or not used) and len(inputs) > 1:
            count = objective.X.shape[1]
            self._relax(shape, list(range(count)) if count <= _RELAXED_INPUTS else inputs, workers)
        return 1 + len(children)

    def _relax(self, shape: Shape, inputs: list[int], workers: Workers) -> None:
        def round_the_best(results: Results) -> None:
            misfits = self._objective.description_length(results.losses, results.sizes)
            best = [
                results.entry(i).shape
                for i in np.argsort(misfits, kind="stable")[:4]
                if misfits[i] < math.inf
            ]
            self._try(
                (shrinking.with_round_powers(each, within) for each in best for within in (0.1, 0.5)), workers
            )

        self._try(spreads(shape, self._library, inputs), workers)
        batch = Batch(self._encoder, map(normalise, relaxations(shape, self._library, inputs, self._random)))
        self.screen.submit(batch, np.flatnonzero(batch.costs < math.inf), _RELAXED, workers, round_the_best)
