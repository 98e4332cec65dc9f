"""The search loop: expand a few shapes, fit all their children in one batch, keep the leaders."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from biosym._fitting.objective import Effort, Fits, Objective, summary
from biosym._kernels.tokens import Programs
from biosym._search.budget import Budget
from biosym._search.shapes import growing, shrinking
from biosym._search.shapes.clues import Clues
from biosym._search.shapes.encoding import Encoder
from biosym._search.shapes.frontier import LEVEL_WIDTH, NEAR, SHRINK, WIDE, Entry, Frontier
from biosym._search.shapes.library import Filler, Library
from biosym._search.shapes.shape import Shape, Term, columns, normalise
from biosym._search.workers import Workers

SCREEN = Effort(starts=1, probes=6, steps=12, tolerance=1e-3)
FIRST = Effort(starts=2, probes=8, steps=20, tolerance=1e-3)  # there is no parent to start from
CAREFUL = Effort(starts=1, probes=8, steps=30, tolerance=1e-5)
RELAXED = Effort(starts=1, probes=4, steps=25, tolerance=1e-3)
POLISH = Effort(starts=3, probes=6, steps=40, tolerance=1e-7)

_KEPT_PER_LEVEL = 3  # from each batch
_COST_PAST_THE_BEST = 14.0
_MOST_COST = 110.0
_IN_FLIGHT = 3  # batches; fixed, so that the result does not depend on the number of workers
_SCHEDULE = [(NEAR, True), (WIDE, False), (NEAR, False), (WIDE, True), (NEAR, False)]


@dataclass
class _Batch:
    """Children to fit together. Those of `groups[i]` begin at `firsts[i]`."""

    effort: Effort
    parent_loss: float = math.inf
    codes: list[bytes] = field(default_factory=list)
    groups: list[tuple[Shape, list[Filler] | None]] = field(default_factory=list)
    firsts: list[int] = field(default_factory=list)

    def add(self, template: Shape, codes: list[bytes], fillers: list[Filler] | None = None) -> None:
        self.groups.append((template, fillers))
        self.firsts.append(len(self.codes))
        self.codes += codes

    def origin(self, child: int) -> tuple[Shape, Filler | None]:
        group = bisect_right(self.firsts, child) - 1
        template, fillers = self.groups[group]
        return template, fillers[child - self.firsts[group]] if fillers else None


class ShapeSearch:
    """One search on one objective. `run` may be called again to go on."""

    def __init__(self, objective: Objective, encoder: Encoder, library: Library, seed: int) -> None:
        self.objective, self.encoder, self.library = objective, encoder, library
        self.random = np.random.default_rng(seed)
        self.clues = Clues(objective.X)
        self.frontier = Frontier()
        self.leaders: dict[int, list[Entry]] = defaultdict(list)
        self.seen: dict[int, float] = {}  # a shape's loss, or 0 once it has had its second chance
        self.fitted = 0
        self.work = 0
        self._expanded: set[tuple[int, int]] = set()
        self._curves: Counter[tuple[int, int]] = Counter()
        self._pending: deque[Callable[[], None]] = deque()
        self._round = 0
        self.best = Entry(math.inf, math.inf, 0, (Term(),))
        self.work_at_best = self.round_at_best = 0

    def add(self, shapes: Iterable[Shape]) -> None:
        """Fits shapes to start from, whatever is left of the budget."""
        self._submit(self._singles(map(normalise, shapes), CAREFUL), Workers(1, Budget(math.inf)))
        self._collect(0)

    def run(self, budget: Budget, workers: Workers, done: Callable[[], bool], grow: bool) -> None:
        """Searches until the budget is spent, `done` says so, or no shape is left."""
        idle = 0
        while idle < 2 * len(_SCHEDULE) and not done() and budget.used < 1:
            before, fitted = self.work, self.fitted
            stage, greedy = _SCHEDULE[self._round % len(_SCHEDULE)]
            self._round += 1
            busy = self.shrink(workers, [self._round % 4 > 0])
            if grow and not self.exact:
                busy |= self._grow(stage, greedy, workers)
            self._collect(_IN_FLIGHT if busy else 0)
            idle = 0 if busy else idle + 1
            budget.spend(self.work - before, self.fitted - fitted)
            if (self.exact or not grow) and self._round > self.round_at_best + 4 * _IN_FLIGHT:
                break
        self._collect(0)

    @property
    def exact(self) -> bool:
        return self.best.loss <= self.objective.floor

    def finalists(self, count: int, per_level: int) -> list[Entry]:
        """The best few overall and of each level, one for each distinct curve, best first."""
        ranked = sorted((entry for each in self.leaders.values() for entry in each), key=lambda e: e.score)
        chosen: list[Entry] = []
        taken: Counter[int] = Counter()
        for entry in ranked:
            if len(chosen) < count or (taken[entry.level] < per_level and entry.level <= self.best.level + 6):
                chosen.append(entry)
                taken[entry.level] += 1
        return chosen

    def shrink(self, workers: Workers, greedy: Sequence[bool]) -> bool:
        parents = [entry for each in greedy if (entry := self._next(SHRINK, each))]
        if parents:
            children = (child for parent in parents for child in shrinking.shrink(parent.shape))
            self._submit(self._singles(map(normalise, children), CAREFUL), workers)
        return bool(parents)

    def _grow(self, stage: int, greedy: bool, workers: Workers) -> bool:
        parent = self._next(stage, greedy)
        if parent is None:
            return False
        shape, wide = parent.shape, stage == WIDE
        fitted = np.nan_to_num(self.objective.values(Programs.join([self.encoder.program(shape)]))[0])
        residuals = self.objective.y - fitted
        if self.objective.weights is not None:
            residuals *= self.objective.weights
        inputs = self.clues.inputs(columns(shape), fitted, residuals)
        frequencies = {column: self.clues.frequency(column, residuals) for column in inputs} if wide else {}
        batch = self._singles(
            growing.variations(shape, self.library, inputs, wide), SCREEN if columns(shape) else FIRST
        )
        batch.parent_loss = parent.loss
        for template, fillers in growing.families(shape, self.library, inputs, wide, frequencies):
            if fillers:
                before, after = self.encoder.around_hole(template)
                batch.add(template, [before + filler.code + after for filler in fillers], fillers)
        self._submit(batch, workers)
        if wide or not columns(shape):
            every = range(self.objective.X.shape[1])
            relaxed = growing.relaxations(
                shape, self.library, every if len(every) <= 10 else inputs, self.random
            )
            self._relax(list(relaxed), workers)
        return True

    def _next(self, stage: int, greedy: bool) -> Entry | None:
        """The next parent: fitted with care, and not yet expanded in this form."""
        while entry := self.frontier.pop(stage, self.best.level, greedy):
            programs = Programs.join([self.encoder.program(entry.shape)])
            keys, costs = summary(programs)
            if (stage, int(keys[0])) in self._expanded:
                continue
            self._expanded.add((stage, int(keys[0])))
            if not entry.polished:
                self._polish(entry, programs, keys, costs)
            if entry.loss < math.inf:
                return entry
        return None

    def _polish(self, entry: Entry, programs: Programs, keys: np.ndarray, costs: np.ndarray) -> None:
        fits = self.objective.fit(programs, POLISH, keys)
        self.work += fits.work
        score = self.objective.description_length(fits.losses, fits.sizes, costs)[0]
        entry.polished = True
        if score < math.inf:
            entry.score, entry.loss = float(score), float(fits.losses[0])
            entry.filler, entry.program = None, programs.program(0)
            self._crown(entry)

    def _crown(self, entry: Entry) -> None:
        if entry.score < self.best.score - 0.5:
            self.work_at_best, self.round_at_best = self.work, self._round
        if entry.score < self.best.score:
            self.best = entry

    def _singles(self, shapes: Iterable[Shape], effort: Effort) -> _Batch:
        batch = _Batch(effort)
        for shape in shapes:
            batch.add(shape, [self.encoder.program(shape)])
        return batch

    def _submit(self, batch: _Batch, workers: Workers) -> None:
        programs = Programs.join(batch.codes)
        keys, costs = summary(programs)
        reach = min(_MOST_COST, (self.best.level + 1) * LEVEL_WIDTH + _COST_PAST_THE_BEST)
        seen, chosen = self.seen, []
        for child, key in zip(
            *(each.tolist() for each in _within(keys, costs, reach, self.best)), strict=True
        ):
            known = seen.get(key)
            # A shape that fitted worse than a parent next to it gets one more start, from that parent.
            if known is None or known > 1.001 * batch.parent_loss:
                chosen.append(child)
                self.fitted += known is None
                seen[key] = -1.0 if known is None else 0.0
        if not chosen:
            return
        which = np.array(chosen)
        programs, keys, costs = programs.select(which), keys[which], costs[which]
        seeds = keys ^ self.random.integers(2**63, dtype=np.uint64)
        result = workers.fit(self.objective, programs, batch.effort, seeds, batch.parent_loss)
        self._pending.append(lambda: self._record(batch, which, programs, keys, costs, result()))

    def _collect(self, leave: int) -> None:
        while len(self._pending) > leave:
            self._pending.popleft()()

    def _record(
        self,
        batch: _Batch,
        which: np.ndarray,
        programs: Programs,
        keys: np.ndarray,
        costs: np.ndarray,
        fits: Fits,
    ) -> None:
        self.work += fits.work + 40_000 * len(batch.groups)
        for key, loss in zip(keys.tolist(), fits.losses.tolist(), strict=True):
            if self.seen[key]:
                self.seen[key] = loss
        scores = self.objective.description_length(fits.losses, fits.sizes, costs)
        levels = ((costs + 4 * fits.sizes / len(self.objective.parts)) / LEVEL_WIDTH).astype(int)
        order = np.lexsort((scores, levels))
        ranks = np.arange(len(order)) - np.searchsorted(levels[order], levels[order])
        usable = np.isfinite(scores) & ((fits.sizes < self.objective.size - 1) | (fits.sizes == 1))
        for i in order[(ranks < _KEPT_PER_LEVEL) & usable[order]].tolist():
            level, score, loss = int(levels[i]), float(scores[i]), float(fits.losses[i])
            leaders = self.leaders[level]
            if len(leaders) > 200 and score > leaders[199].score:
                continue
            entry = Entry(score, loss, level, *batch.origin(int(which[i])), programs.program(i).copy())
            leaders.append(entry)
            if len(leaders) % 200 == 1:
                leaders.sort(key=lambda each: each.score)
                del leaders[201:]
            self._crown(entry)
            # The same curve, written another way, has other neighbours but is less likely to bring news.
            curve = (round(math.log(max(loss, self.objective.floor)) * 3e3), int(fits.sizes[i]))
            handicap = 0.02 * self.objective.size * self._curves[curve]
            self._curves[curve] += 1
            for stage in (SHRINK, NEAR, WIDE):
                self.frontier.push(entry, stage, handicap)

    def _relax(self, shapes: list[Shape], workers: Workers) -> None:
        batch = self._singles(map(normalise, shapes), RELAXED)
        programs = Programs.join(batch.codes)
        allowed = np.flatnonzero(np.isfinite(summary(programs)[1]))
        if not len(allowed):
            return
        programs = programs.select(allowed)
        seeds = self.random.integers(2**63, size=len(allowed), dtype=np.uint64)
        result = workers.fit(self.objective, programs, RELAXED, seeds, math.inf)

        def round_the_best() -> None:
            fits = result()
            self.work += fits.work + 100_000 * len(allowed)
            scores = self.objective.description_length(fits.losses, fits.sizes)
            best = [i for i in np.argsort(scores, kind="stable")[:4].tolist() if scores[i] < math.inf]
            fitted = [
                Entry(0, 0, 0, batch.groups[allowed[i]][0], None, programs.program(i)).shape for i in best
            ]
            rounded = (
                shrinking.with_round_powers(shape, within) for shape in fitted for within in (0.1, 0.5)
            )
            self._submit(self._singles(map(normalise, rounded), CAREFUL), workers)

        self._pending.append(round_the_best)


def _within(keys: np.ndarray, costs: np.ndarray, reach: float, best: Entry) -> tuple[np.ndarray, np.ndarray]:
    which = np.flatnonzero(costs < (reach if best.score < math.inf else _MOST_COST))
    return which, keys[which]
