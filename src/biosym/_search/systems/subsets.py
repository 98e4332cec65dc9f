"""Proposing what fills a hole: a beam search for small sets of rates that explain a weak form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import numpy as np

from biosym._expressions import evaluate
from biosym._search.systems.prior import Prior
from biosym._search.systems.rates import Rate, Rates
from biosym._search.systems.sketch import Flow
from biosym._search.systems.weak import WeakForm

_MOST_TERMS = 7
_MOST_BENT = 2  # terms of one hole that are not mass action
_BEAM = 10  # of mass action alone
_KEPT = 24  # of each size
_SAMPLE = 110
_SETTINGS = 3  # of a rate that is offered


@dataclass(frozen=True, eq=False)
class Proposal:
    """Some columns, in one hole. Most are never tried, so are solved on demand."""

    score: float
    subset: tuple[int, ...]
    hole: int
    columns: "Columns"
    form: WeakForm

    @property
    def plain(self) -> bool:
        return bool(self.columns.plain[list(self.subset)].all())

    @cached_property
    def flows(self) -> list[Flow]:
        return _best_of(np.array([self.subset], dtype=int), self.hole, self.columns, self.form)[1]


class Columns:
    """Every rate's values at the nodes: a column for each of its inner settings, those `in_use` among them.

    If some flows are `offered`, there are only those, the ones in use and mass action.
    """

    def __init__(
        self,
        rates: Rates,
        variables: np.ndarray,
        in_use: Sequence[Flow],
        offered: Sequence[Flow] | None = None,
    ) -> None:
        bindings = dict(zip(rates.variables, variables.T, strict=True))
        self._bindings, self._tangents = bindings, dict[int, np.ndarray]()
        current = {flow.rate: flow.inner for flow in in_use}
        blocks, self.rates, self.inner = [], list[Rate](), list[tuple[float, ...]]()
        self.current: dict[Rate, int] = {}
        grids = {rate: rate.grid for rate in rates.all if offered is None or rate.mass_action}
        for _, rate, _, inner in offered or ():
            if not rate.mass_action:
                grids[rate] = np.vstack([*grids.get(rate, ()), inner])[:_SETTINGS] if inner else rate.grid
        for rate, inner in current.items():
            grids[rate] = np.vstack([inner, *grids.get(rate, ())]) if inner else rate.grid
        for rate, grid in grids.items():
            values = evaluate(rate.expr, bindings | dict(zip(rate.inner, grid.T[:, :, None], strict=True)))
            values = np.broadcast_to(values, (len(grid), len(variables)))
            usable = np.all(np.abs(values) < 1e100, axis=1)
            if rate in current and usable[0]:
                self.current[rate] = len(self.rates)
            blocks.append(values[usable])
            self.rates += [rate] * len(blocks[-1])
            self.inner += map(tuple, grid[usable].tolist())
        self.values = np.concatenate(blocks).T
        self.indices = np.array([rate.index for rate in self.rates])
        self.plain = np.array([rate.mass_action for rate in self.rates])

    def tangents(self, column: int) -> np.ndarray:
        """How a column changes with each of its inner parameters."""
        if column not in self._tangents:
            rate, inner = self.rates[column], np.array(self.inner[column])
            nudged = inner + 1e-4 * np.diag(np.abs(inner) + 1e-3 * rate.limits[2])
            values = evaluate(
                rate.expr, self._bindings | dict(zip(rate.inner, nudged.T[:, :, None], strict=True))
            )
            self._tangents[column] = np.nan_to_num(values - self.values[:, column])
        return self._tangents[column]

    def sample(self) -> np.ndarray:
        """A few columns that span nearly all."""
        plain, bent = np.flatnonzero(self.plain)[: _SAMPLE // 2], np.flatnonzero(~self.plain)
        bent = bent[:: 1 + len(bent) // (_SAMPLE - len(plain))]
        return self.values[:, np.concatenate([plain, bent, list(self.current.values())]).astype(int)]


def propose(
    form: WeakForm, columns: Columns, prior: Prior, hole: int, system: Sequence[Flow], price: float
) -> tuple[list[Proposal], int]:
    """Sums of rates of every size for one hole of a system, best first; and the work done.

    `price` is the cost of a parameter, in nats.
    """
    matrix, target = form.transform @ columns.values, form.target
    norms = np.linalg.norm(matrix, axis=0)
    matrix = matrix / np.where(norms > 0, norms, np.inf)
    firsts = np.flatnonzero(np.diff(columns.indices, prepend=-1))
    stops = np.append(firsts[1:], len(norms))
    rates = [columns.rates[first] for first in firsts]
    by_rate = np.array([prior.term(hole, rate) for rate in rates]).T + [
        price * (1 + len(r.inner)) for r in rates
    ]
    costs = np.repeat(by_rate, stops - firsts, axis=1)  # with a positive coefficient, and with a negative one
    costs[:, norms == 0] = np.inf
    in_use = [(flow.hole, columns.current[flow.rate]) for flow in system if flow.rate in columns.current]
    own = [column for place, column in in_use if place == hole]
    shared = [column for place, column in in_use if place != hole and hole in prior.frame.equations]
    costs[:, shared] += 0.5 + 0.5 * price - np.nan_to_num(costs[:, shared].min(axis=0))

    def priced(chosen: np.ndarray) -> np.ndarray:
        """The cost of each row of columns, with the signs that they take."""
        design = matrix.T[chosen]
        grams = design @ design.mT + 1e-13 * np.eye(chosen.shape[1])
        negative = np.linalg.solve(grams, (design @ target)[:, :, None])[:, :, 0] < 0
        return np.asarray(costs[negative * 1, chosen].sum(axis=1))

    spare = max(form.size - len(target), 0)
    expected = max(form.leftover * len(target) / max(spare, 1), 1e-14 * (target @ target), 1e-300)

    def misfit(loss: np.ndarray) -> np.ndarray:
        """Minus the log likelihood. A loss beyond the noise is put down to a poor reference, and counts less."""
        excess = np.maximum(loss / expected, 1e-9)
        return len(target) / 2 * np.where((excess > 1) | (spare < 5), 1 + np.log(excess), excess)

    proposals = [Proposal(float(misfit(target @ target)), (), hole, columns, form)]
    work = matrix.size * len(columns.values) // 4
    beam: list[tuple[int, ...]] = [()]
    for size in range(min(_MOST_TERMS, len(target) - 1)):
        if len(own) - 2 <= size:
            beam += [subset for subset in combinations(sorted(own), size) if subset not in beam]
        if not beam:
            break
        chosen = np.array(beam, dtype=int).reshape(len(beam), size)
        bases = np.linalg.qr(matrix.T[chosen].transpose(0, 2, 1))[0].transpose(0, 2, 1)
        residuals = target - np.einsum("bk,bkm->bm", bases @ target, bases)
        inside = (bases.reshape(-1, len(target)) @ matrix).reshape(len(beam), size, len(norms))
        room = 1 - np.einsum("bkc,bkc->bc", inside, inside)
        along = residuals @ matrix
        gains = np.where(room > 1e-12, along**2 / np.maximum(room, 1e-12), -np.inf)
        # A further term may turn the sign of an earlier one, which therefore counts at its cheaper one for now.
        totals = costs.min(axis=0)[chosen].sum(axis=1)[:, None] + np.where(along > 0, *costs)
        scores = misfit(np.sum(residuals**2, axis=1)[:, None] - gains) + totals
        scores[np.ix_(np.sum(~columns.plain[chosen], axis=1) >= _MOST_BENT, ~columns.plain)] = np.inf
        work += 6_000_000 + scores.size * (150 + len(target) * (size + 1) // 4)
        best = np.minimum.reduceat(scores, firsts, axis=1)
        best[np.arange(len(beam))[:, None], np.searchsorted(firsts, chosen, "right") - 1] = np.inf
        plain = np.where(columns.plain[chosen].all(axis=1)[:, None] & columns.plain[firsts], best, np.inf)

        found: dict[frozenset[int], tuple[float, tuple[int, ...]]] = {}
        for ranking, count in ((best, _KEPT), (plain, _BEAM)):
            fresh: set[frozenset[int]] = set()
            for flat in _smallest(ranking.ravel(), count * (size + 1)):
                member, group = divmod(flat, len(firsts))
                column = firsts[group] + int(np.argmin(scores[member, firsts[group] : stops[group]]))
                subset = tuple(sorted((*beam[member], int(column))))
                key = frozenset(columns.rates[each].index for each in subset)
                found.setdefault(key, (float(best[member, group] - totals[member, column]), subset))
                fresh.add(key)
                if len(fresh) == count:
                    break
        exact = priced(np.array([subset for _, subset in found.values()], int).reshape(len(found), size + 1))
        for (key, (nats, subset)), cost in zip(list(found.items()), exact.tolist(), strict=True):
            if tunable := [each for each in subset if columns.inner[each] and each not in shared]:
                # Inner values on a grid are never quite right, which must not count against the rate.
                tangents = form.transform @ np.vstack([columns.tangents(each) for each in tunable]).T
                design = np.hstack(
                    [matrix[:, subset], tangents / (np.linalg.norm(tangents, axis=0) + 1e-300)]
                )
                left = target - design @ np.linalg.lstsq(design, target)[0]
                nats = float(misfit(left @ left))
                work += 300_000
            found[key] = nats + cost, subset
        beam = [subset for _, subset in found.values()]
        proposals += [Proposal(score, subset, hole, columns, form) for score, subset in found.values()]
        lowest = min(proposal.score for proposal in proposals)
        if (
            size >= len(own)
            and min((score for score, _ in found.values()), default=math.inf) > lowest + 1.2 * price
        ):
            break
    return sorted(proposals, key=lambda proposal: proposal.score), work


def fill_in(
    terms: Sequence[tuple[int, Rate]], forms: Sequence[WeakForm], columns: Columns
) -> list[Flow] | None:
    """Starting values for given terms: the best of their columns, and the coefficients that go with those."""
    options = {rate: np.flatnonzero(columns.indices == rate.index).tolist() for _, rate in terms}
    if not all(options.values()):
        return None
    flows = []
    for hole, form in enumerate(forms):
        rates = [rate for each, rate in terms if each == hole]
        subset, own = _best_of(
            np.array(list(product(*(options[rate] for rate in rates)))), hole, columns, form
        )
        options |= {rate: [column] for rate, column in zip(rates, subset, strict=True)}
        flows += own
    return flows


def _best_of(
    subsets: np.ndarray, hole: int, columns: Columns, form: WeakForm
) -> tuple[list[int], list[Flow]]:
    """The row of column numbers that explains the weak form best, and its flows."""
    matrices = (columns.values.T[subsets] @ form.transform.T).transpose(0, 2, 1)
    norms = np.linalg.norm(matrices, axis=1) + 1e-300
    amounts = np.linalg.pinv(matrices / norms[:, None]) @ form.target / norms
    best = np.argmin(np.linalg.norm(np.einsum("smk,sk->sm", matrices, amounts) - form.target, axis=1))
    pairs = zip(subsets[best].tolist(), amounts[best].tolist(), strict=True)
    return subsets[best].tolist(), [
        Flow(hole, columns.rates[i], amount, columns.inner[i]) for i, amount in pairs
    ]


def _smallest(values: np.ndarray, count: int) -> list[int]:
    """The places of the smallest finite values, in order."""
    places = np.argpartition(values, count)[:count] if len(values) > count else np.arange(len(values))
    places = places[np.argsort(values[places], kind="stable")]
    return places[values[places] < np.inf].tolist()
