"""Proposing what fills a hole: a beam search for small sets of rates that explain a weak form."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from biosym._search.systems.columns import Columns
from biosym._search.systems.prior import Prior
from biosym._search.systems.rates import Rate
from biosym._search.systems.sketch import Flow, is_plain
from biosym._search.systems.weak import WeakForm

_MOST_TERMS, _MOST_IN_A_REACTION = 7, 2
_MOST_BENT = 2  # new terms of one hole that are not mass action
_TRIED = 8  # sets of each size and class
_BEAM = 10  # of those that are not plain
_STEPS, _LONGEST_STEP = 4, 0.8  # in the inner parameters; the second is in their logarithms
_WORTH_REFINING, _FAR_BEHIND = 8.0, 15.0  # nats behind the best of its size

Term = tuple[Rate, tuple[float, ...]]


class Proposal(NamedTuple):
    """The rows of `basis` span all that the flows can explain, with their inner parameters free."""

    score: float
    flows: list[Flow]
    basis: np.ndarray
    misfit: float

    @property
    def terms(self) -> list[Term]:
        return [(flow.rate, flow.inner) for flow in self.flows]


class Regression:
    """Of one hole's weak form. `price` is the cost of a parameter. Other holes have paid for the `shared` terms."""

    def __init__(
        self,
        form: WeakForm,
        columns: Columns,
        prior: Prior,
        hole: int,
        price: float,
        shared: Collection[Term] = (),
    ) -> None:
        self._form, self._points, self._prior, self._hole = form, columns.points, prior, hole
        self._price, self._shared, self.target, self.work = price, shared, form.target, 0
        self._spare = max(form.size - len(self.target), 0)
        expected = form.leftover * len(self.target) / max(self._spare, 1)
        self._expected = max(expected, 1e-14 * (self.target @ self.target), 1e-300)
        self._effects, self.costs = cache(self._effects_of), cache(self._costs_of)

    def misfit(self, loss: Any) -> Any:
        """Minus the log likelihood. A loss beyond the noise is put down to a poor reference, and counts less."""
        excess = np.maximum(loss / self._expected, 1e-9)
        return len(self.target) / 2 * np.where((excess > 1) | (self._spare < 5), 1 + np.log(excess), excess)

    def _costs_of(self, rate: Rate, inner: tuple[float, ...]) -> tuple[float, float]:
        """With a positive coefficient, and with a negative one."""
        gain, loss = self._prior.term(self._hole, rate)
        fee = self._price * (1 + len(rate.inner))
        if self._shared and (rate, inner) in self._shared and min(gain, loss) < math.inf:
            fee = 0.5 + 0.5 * self._price - min(gain, loss)
        return gain + fee, loss + fee

    def _effects_of(self, term: Term) -> np.ndarray:
        """Rows: of the rate itself, and of a step in each of its inner parameters."""
        rate, inner = term
        count = 0 if term in self._shared else len(inner)
        nudged = _moved(term, 1e-5 * np.eye(1 + count, len(inner), -1))
        values = rate.at(self._points, nudged.T[:, :, None]).reshape(1 + count, -1)
        values[1:] = 1e5 * (values[1:] - values[0])
        return np.asarray(np.where(np.abs(values) < 1e100, values, 0.0) @ self._form.transform.T)

    def solved(self, terms: Sequence[Term], goal: float = math.inf) -> Proposal:
        """Inner values from a grid are never quite right, so they are refined if the score may reach `goal`."""
        best, (found, hoped, steps) = None, self._step(terms)
        for _ in range(_STEPS):
            if best and not found.misfit < best.misfit:
                break
            best = found
            if found.misfit < hoped + 0.5 or found.score - found.misfit + hoped > goal:
                break
            longest = max(np.abs(each).max(initial=_LONGEST_STEP) for each in steps)
            terms = [
                (term[0], tuple(_moved(term, step * _LONGEST_STEP / longest).tolist())) if len(step) else term
                for term, step in zip(terms, steps, strict=True)
            ]
            found, hoped, steps = self._step(terms)
        return found if best is None or found.misfit < best.misfit else best

    def _step(self, terms: Sequence[Term]) -> tuple[Proposal, float, list[np.ndarray]]:
        """The terms as they stand, the misfit that a Gauss-Newton step promises, and each one's part of that."""
        effects, count = [self._effects(term) for term in terms], len(terms)
        design = np.vstack([self.target[None][:0], *(x[:1] for x in effects), *(x[1:] for x in effects)])
        design = design[: len(self.target)]
        norms = np.linalg.norm(design, axis=1) + 1e-300
        basis, upper = np.linalg.qr(design.T / norms)
        along, upper = self.target @ basis, upper + 1e-11 * np.eye(len(design))
        left = self.target - basis @ along
        misfit, hoped = self.misfit(left @ left + np.array([along[count:] @ along[count:], 0.0])).tolist()
        amounts = np.linalg.solve(upper[:count, :count], along[:count]) / norms[:count]
        flows = [
            Flow(self._hole, rate, x, inner) for (rate, inner), x in zip(terms, amounts.tolist(), strict=True)
        ]
        cost = sum(self.costs(*term)[flow.coefficient < 0] for term, flow in zip(terms, flows, strict=True))
        steps, self.work = [], self.work + 500_000
        if len(design) > count:
            whole = np.append(np.linalg.solve(upper, along) / norms, np.zeros(sum(map(len, effects))))
            edges = count + np.cumsum([0, *(len(each) - 1 for each in effects)])
            steps = [whole[a:b] / (x or 1.0) for a, b, x in zip(edges, edges[1:], whole, strict=False)]
        return Proposal(misfit + cost, flows, basis.T, misfit), hoped, steps


def _moved(term: Term, step: np.ndarray) -> np.ndarray:
    low, high, typical, geometric = term[0].limits
    return np.where(geometric, term[1] * np.exp(step), term[1] + typical * step).clip(low, high)


def propose(
    form: WeakForm, columns: Columns, prior: Prior, hole: int, system: Sequence[Flow], price: float
) -> tuple[list[Proposal], int]:
    """Sums of rates of every size for one hole of a system, best first; and the work done."""
    in_use = [flow for flow in system if flow.rate in columns.current]
    own = [(flow.rate, flow.inner) for flow in in_use if flow.hole == hole]
    shared = {(f.rate, f.inner) for f in in_use if f.hole != hole and hole in prior.frame.equations}
    regression = Regression(form, columns, prior, hole, price, shared)
    growth = _Growth(regression, form, columns)
    beam, proposals = [regression.solved([])], list[Proposal]()
    for size in range(
        1, min(_MOST_IN_A_REACTION if form.shares else _MOST_TERMS, len(form.residuals) - 1) + 1
    ):
        found: dict[frozenset[Rate], Proposal] = {}
        sets = [list(each) for each in combinations(own, size)] if size >= len(own) - 2 else []
        lowest = math.inf
        for terms in [*sets, *growth.sets(beam)]:
            if (key := frozenset(rate for rate, _ in terms)) not in found:
                found[key] = regression.solved(terms, lowest + _WORTH_REFINING)
                lowest = min(lowest, found[key].score)
        ranked = sorted((x for x in found.values() if x.score < math.inf), key=lambda each: each.score)
        beam = [
            x
            for i, x in enumerate(ranked)
            if i < _BEAM or is_plain(x.flows) or {f.rate for f in x.flows} <= {*dict(own)}
        ]
        proposals += ranked
        if not beam or (
            size > len(own) and lowest > min((x.score for x in proposals), default=0) + 1.2 * price
        ):
            break
    proposals.append(regression.solved([]))
    return sorted(proposals, key=lambda proposal: proposal.score), regression.work + growth.work


class _Growth:
    """Judges every column at once as the next term of each set in a beam."""

    def __init__(self, regression: Regression, form: WeakForm, columns: Columns) -> None:
        self._regression, self._columns = regression, columns
        matrix = form.transform @ columns.values.T
        self._matrix = matrix / np.where((norms := np.linalg.norm(matrix, axis=0)) > 0, norms, np.inf)
        # The columns of a rate are judged together, but for one in use, which may cost less.
        starts = np.diff(columns.indices, prepend=-1, append=-1) != 0
        starts[[column + 1 for column in columns.current.values()]] = True
        self._edges = np.flatnonzero(starts)
        firsts = [(columns.rates[i], columns.inner[i]) for i in self._edges[:-1].tolist()]
        self._costs = np.array([regression.costs(*each) for each in firsts]).T
        self._indices = columns.indices[self._edges[:-1]]
        self._inner = np.array([len(rate.inner) for rate, _ in firsts])
        self._plain = np.array([rate.mass_action for rate, _ in firsts])
        self._fresh = ~self._plain & ~np.isin(self._edges[:-1], list(columns.current.values()))
        self.work = matrix.size * columns.values.shape[1] // 4

    def sets(self, beam: Sequence[Proposal]) -> Iterator[list[Term]]:
        """The most promising of each class."""
        target, columns, firsts = self._regression.target, self._columns, self._edges[:-1]
        pulls, scores = [], np.empty((len(beam), len(firsts)))
        for row, member in zip(scores, beam, strict=True):
            left = target - (member.basis @ target) @ member.basis
            parts = np.vstack([left, member.basis]) @ self._matrix
            room = 1 - np.einsum("kc,kc->c", parts[1:], parts[1:])
            pulls.append(parts[0] / np.sqrt(np.where(room > 1e-12, room, np.inf)))
            gains = [np.maximum.reduceat(sign * pulls[-1], firsts).clip(0) ** 2 for sign in (1, -1)]
            # A further term may turn the sign of an earlier one, which therefore counts at its cheaper one for now.
            cost = sum(min(self._regression.costs(*term)) for term in member.terms)
            row[:] = cost + np.min(
                self._regression.misfit(left @ left - np.array(gains)) + self._costs, axis=0
            )
            for flow in member.flows:
                row[self._indices == flow.rate.index] = np.inf
            if sum(not (x.rate.mass_action or x.rate in columns.current) for x in member.flows) >= _MOST_BENT:
                row[self._fresh] = np.inf
            self.work += 500_000 + len(room) * (60 + member.basis.size // 3)
        plain = np.outer([is_plain(member.flows) for member in beam], self._plain)
        # Several inner parameters make a finer grid than one does, which must not crowd out the simpler rates.
        for allowed in (self._inner > 1, (self._inner <= 1) & ~plain, plain):
            ranking = np.where(allowed, scores, np.inf).ravel()
            seen: set[frozenset[Rate]] = set()
            for flat in _smallest(ranking, _TRIED * (len(beam[0].flows) + 1)):
                place, group = divmod(flat, len(firsts))
                column = firsts[group] + int(
                    np.abs(pulls[place][firsts[group] : self._edges[group + 1]]).argmax()
                )
                terms = [*beam[place].terms, (columns.rates[column], columns.inner[column])]
                seen.add(frozenset(rate for rate, _ in terms))
                if len(seen) > _TRIED or (
                    2 * len(seen) > _TRIED and ranking[flat] > scores.min() + _FAR_BEHIND
                ):
                    break
                yield terms


def fill_in(
    terms: Sequence[tuple[int, Rate]], regressions: Sequence[Regression], columns: Columns
) -> list[Flow]:
    """Starting values for given terms. There are no flows if the readings or the columns cannot give them."""
    options = {rate: np.flatnonzero(columns.indices == rate.index) for _, rate in terms}
    if not all(map(len, options.values())):
        return []
    settings = {
        rate: [columns.inner[i] for i in places[len(places) // 6 :: 1 + len(places) // 3]]
        for rate, places in options.items()
    }
    flows = []
    for hole, regression in enumerate(regressions):
        own = [[(rate, inner) for inner in settings[rate]] for each, rate in terms if each == hole]
        if len(own) > len(regression.target):
            return []
        best = min(
            (regression.solved(start, -math.inf) for start in product(*own)), key=lambda each: each.misfit
        )
        flows += regression.solved(best.terms).flows
        settings |= {flow.rate: [flow.inner] for flow in flows}
    return flows


def _smallest(values: np.ndarray, count: int) -> list[int]:
    """The places of the smallest finite values, in order."""
    places = np.argpartition(values, count)[:count] if len(values) > count else np.arange(len(values))
    places = places[np.argsort(values[places], kind="stable")]
    return places[values[places] < np.inf].tolist()
