"""The shape search as a strategy: on growing samples of the rows, ending with formulas fitted to all."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import msgspec

from biosym._search.budget import Budget
from biosym._search.interface import WORK_PER_SECOND, Candidate, Task, ranked
from biosym._search.refitting import fitted
from biosym._search.rounding import allows_round_constants, with_round_constants
from biosym._search.samples import SAMPLES, growing_samples
from biosym._search.shapes.costs import PRIOR, Costs
from biosym._search.shapes.encoding import Encoder
from biosym._search.shapes.forms import to_expression
from biosym._search.shapes.growing import distributions
from biosym._search.shapes.leaders import USUAL_LEVELS, Entry
from biosym._search.shapes.library import Library
from biosym._search.shapes.normal import normalise
from biosym._search.shapes.screening import Results
from biosym._search.shapes.search import ShapeSearch
from biosym._search.shapes.shape import Shape, Term, all_terms, columns
from biosym._search.workers import Workers
from biosym._support.collector import collector_paused

_GROWING_UP_TO = 6000  # rows; on more, the leaders are only refitted and simplified
_MOST_SECONDS = 7.0
_ALWAYS_FINISHED = 7


class Shapes:
    """Best-first search over shapes. `watch` sees every batch of fits, for diagnosis."""

    def __init__(
        self, watch: Callable[[Results], None] | None = None, prior: Mapping[str, float] = PRIOR
    ) -> None:
        self._watch, self._prior = watch, prior
        self._last: tuple[tuple[object, ...], ShapeSearch] | None = None
        self._running: tuple[ShapeSearch, Task, Encoder] | None = None

    def default_work(self, rows: int, inputs: int) -> float:
        seconds = 0.6 * inputs**1.2 * (max(min(rows, 10_000), 100) / 100) ** 0.35
        return min(seconds, _MOST_SECONDS) * WORK_PER_SECOND

    def search(self, task: Task) -> list[Candidate]:
        # The search makes no reference cycles, but its many tuples set off full collections of 0.1 s each.
        with collector_paused():
            return self._search(task)

    def _search(self, task: Task) -> list[Candidate]:
        objective, rows = task.objective, len(task.objective.y)
        rounds = task.pure_constants or allows_round_constants(objective.size, len(task.inputs))
        rounds = rounds and objective.groups is None
        encoder = Encoder(
            Costs(task.operators, len(task.inputs), rounds, task.surprises, self._prior), objective.X
        )
        # Refitting the finalists on all the rows, and rounding them, take time that grows with the rows.
        finishing = (0.03 if rounds else 0.012) + 2e-6 * rows
        shapes = self._finalists(task, encoder, task.budget.part(1.0, finishing))
        candidates = ranked(
            _candidate(shape, task, encoder)
            for place, shape in enumerate(shapes)
            if place < _ALWAYS_FINISHED or not task.budget.overdue
        )
        if candidates and candidates[0].loss <= objective.floor:
            candidates = ranked([_candidate(candidates[0].state, task, encoder, exact=True), *candidates[1:]])
        if rounds and not task.budget.overdue:
            leading = candidates[: 3 if rows <= SAMPLES[-1] else 1]
            leading += [each for each in (_multiplied_out(c, task, encoder) for c in leading) if each]
            candidates = ranked([*candidates, *(with_round_constants(each, task) for each in leading)])
        return candidates

    def so_far(self) -> list[Candidate]:
        """The leaders of the search that is under way, which goes on as if it had not been asked."""
        if self._running is None:
            return []
        search, task, encoder = self._running
        return ranked(_candidate(entry.shape, task, encoder) for entry in search.leaders.finalists(12, 1))

    def _finalists(self, task: Task, encoder: Encoder, budget: Budget) -> list[Shape]:
        library = Library(encoder, task.objective.X)
        shapes = [shape_from(seed.state) for seed in task.seeds if seed.state] + [(Term(),)]
        for stage, sample in enumerate(growing_samples(task.objective, task.seed)):
            if stage and budget.overdue:
                break
            # Asked again about the same rows, the first stage goes on from where it stopped.
            question = (task.objective, tuple(task.operators), task.surprises, task.breach)
            if stage == 0 and self._last and self._last[0] == question:
                search = self._last[1]
            else:
                search = ShapeSearch(sample, encoder, library, task.seed, self._watch, task.breach)
            if stage == 0:
                self._last = (question, search)
            grow = stage == 0 or len(sample.y) <= _GROWING_UP_TO
            last = sample is task.objective or stage == len(SAMPLES) - 1
            search.add(shapes)
            self._running = search, task, encoder
            # After the last sample on which shapes grow, little is left to do.
            share = 1.0 if last else 0.85 if stage and 4 * len(sample.y) > _GROWING_UP_TO else 0.55
            self._run(search, budget.part(share), task, grow, later=stage > 0)
            if not stage and not last and search.is_lost:
                # More rows would only bear out the misfit, and slow the search.
                self._run(search, budget.part(share), task, grow, later=False)
            hurried = task.budget.interrupted or (budget.overdue and sample is not task.objective)
            best = search.leaders.finalists(*((24, 2) if grow and not hurried else (6, 1)))
            shapes = [entry.shape for entry in _most_needed_first(best)]
        return shapes

    def _run(self, search: ShapeSearch, budget: Budget, task: Task, grow: bool, later: bool) -> None:
        """`later` says that the leaders come from a smaller sample."""
        inherited = min(search.leaders.best.level, USUAL_LEVELS) if later else -1
        for_all_inputs = self.default_work(SAMPLES[0], len(task.inputs))

        def settled() -> bool:
            """A simple leader in few of the inputs has few rivals to try, so it needs to stand for less long."""
            best = search.leaders.best
            used = min(max(len(columns(best.shape)), 3), len(task.inputs))
            patience = budget.work * min(0.6, 0.04 * (best.level + 1))
            patience *= self.default_work(SAMPLES[0], used) / for_all_inputs
            if best.level <= inherited:
                patience /= 12  # it has already stood once, and the new rows call for nothing longer
            return search.screen.work > 1.5 * search.work_at_best + patience

        try:
            with _quick_switching(), Workers(task.workers, budget) as pool:
                search.run(budget, pool, lambda: budget.seconds is None and settled(), grow)
        except KeyboardInterrupt:
            budget.interrupt()
            search.screen.abandon()


def _most_needed_first(finalists: list[Entry]) -> list[Entry]:
    """The best three, then ever simpler ones, which the choice of noise and the front rest on, then the rest."""
    needed = finalists[:3]
    for entry in finalists:
        if entry.size < min(each.size for each in needed):
            needed.append(entry)
    return list(dict.fromkeys([*needed, *finalists]))


@contextmanager
def _quick_switching() -> Iterator[None]:
    """A worker needs the GIL only for a moment between kernels, but would wait 5 ms for it each time."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        yield
    finally:
        # Searches may overlap on several threads; only the one that found the default puts it back.
        if interval > 2e-4:
            sys.setswitchinterval(interval)


def _candidate(shape: Shape, task: Task, encoder: Encoder, exact: bool = False) -> Candidate:
    """The shape as a formula, refitted in that form so that its values and its loss belong together."""
    expr, values = to_expression(shape, task.inputs, encoder.origins, task.operators, exact)
    return replace(fitted(expr, values, encoder.cost(shape), task), state=shape)


def _multiplied_out(candidate: Candidate, task: Task, encoder: Encoder) -> Candidate | None:
    """The same curve without its outer brackets, whose factoring can hide round coefficients."""
    terms = candidate.state
    if len(candidate.values) == 1 and all(term.free or abs(term.value) == 1 for term in all_terms(terms)):
        return None
    while (opened := next(distributions(terms), None)) and len(opened) <= 6:
        terms = opened
    if terms is candidate.state:
        return None
    other = _candidate(normalise(terms), task, encoder)
    if other.expr.size() > candidate.expr.size() + 6:
        return None
    # Round coefficients that were in the brackets are about to be paid for again.
    structure = candidate.structure - 3.5 * (len(other.values) - len(candidate.values))
    return replace(other, structure=structure, score=other.score - other.structure + structure)


def shape_from(state: Any) -> Shape:
    """A shape as it is, or from the lists that it was saved as."""
    return msgspec.convert(state, Shape)
