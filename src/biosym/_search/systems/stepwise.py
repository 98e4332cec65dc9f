"""Proposing whole systems: reactions are added, dropped and exchanged in the linearised likelihood.

A reaction is a rate with its column. It may be that of one hole, or go from one equation into another.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import combinations

import numpy as np

from biosym._search.systems.prior import REUSED, Prior
from biosym._search.systems.sketch import Flow
from biosym._search.systems.subsets import Columns
from biosym._search.systems.weak import Linearised

_CHECKED = 3  # of the moves that promise most
_CLIMBS = 3  # for each hole, each from the best so far with some of its reactions dropped
_MOST_CLIMBS = 10
_ALL_CUBES_UP_TO = 4  # variables

Chosen = tuple[int, ...]


class Stepwise:
    """Over mass action, and any other `columns`. `price` is the cost of a parameter."""

    def __init__(self, linear: Linearised, columns: Columns, prior: Prior, price: float) -> None:
        self._columns, self._size, equations = columns, linear.size, prior.frame.equations
        highest = 3 if linear.variables.shape[1] <= _ALL_CUBES_UP_TO else 2
        pool = {i for i, rate in enumerate(columns.rates) if rate.degree <= highest} | {
            *columns.current.values()
        }
        fixed = set(columns.current.values())
        self._reactions: list[
            tuple[int, int | None, int]
        ] = []  # the hole that gains, any that loses, the column
        costs: list[tuple[float, float]] = []
        for column in sorted(pool):
            rate = columns.rates[column]
            fee = price * (1 + len(rate.inner))
            for hole in range(len(prior.frame.holes)):
                gain, loss = prior.term(hole, rate)
                if min(gain, loss) <= prior.plain(hole, rate) < math.inf or column in fixed:
                    self._reactions.append((hole, None, column))
                    costs.append((gain + fee, loss + fee))
            for one, other in combinations(equations, 2):
                either = [equations[each] in rate.factors for each in (other, one)]
                if any(either) and not rate.signed:
                    cost = min(prior.plain(one, rate), prior.plain(other, rate)) + REUSED + fee + 1.0
                    self._reactions.append((one, other, column))
                    costs.append((cost if either[0] else math.inf, cost if either[1] else math.inf))
        self._costs, places = np.array(costs).T, {column: place for place, column in enumerate(sorted(pool))}
        basis, values = linear.adjustable(), columns.values[:, sorted(pool)]
        effects = [(each @ values).T for each in linear.responses]
        effects = [each - (each @ basis) @ basis.T for each in effects]
        rows = np.array([effects[gain][places[column]] for gain, _, column in self._reactions])
        for row, (_, loser, column) in zip(rows, self._reactions, strict=True):
            if loser is not None:
                row -= effects[loser][places[column]]
        self._norms = np.linalg.norm(rows, axis=1)
        self._costs[:, ~(self._norms > 0)] = np.inf
        self._rows = np.nan_to_num(rows / self._norms[:, None])
        target = linear.residuals + sum(a @ b for a, b in zip(linear.responses, linear.values, strict=True))
        target -= basis @ (basis.T @ target)
        self._along, self._whole, self._least = self._rows @ target, float(target @ target), linear.leftover
        self._overlaps = cache(lambda reaction: self._rows @ self._rows[reaction])
        self._scores: dict[Chosen, tuple[float, np.ndarray]] = {}
        self.work = sum(each.size for each in linear.responses) * len(pool) // 2 + 20 * rows.size

    def search(self, system: Sequence[Flow], random: np.random.Generator) -> list[list[Flow]]:
        """The systems that were met on the way from this one, best first."""
        own = {(flow.hole, None, self._columns.current.get(flow.rate)) for flow in system}
        start = tuple(place for place, each in enumerate(self._reactions) if each in own)
        holes = sorted({hole for hole, _, _ in self._reactions})
        best = self._climb(start)
        for _ in range(min(_CLIMBS * len(holes), _MOST_CLIMBS)):
            hole, whole = random.choice(holes), random.random() < 0.5
            dropped = [hole in self._reactions[i][:2] if whole else random.random() < 0.3 for i in best]
            kept = tuple(i for i, drop in zip(best, dropped, strict=True) if not drop)
            # The first step may not undo the change.
            barred = [i for i in best if i not in kept and random.random() < 0.5]
            best = min(best, self._climb(self._climb(kept, barred)), key=self._score)
        self.work += self._overlaps.cache_info().currsize * self._rows.size
        return [self._flows(each) for each in sorted(self._scores, key=self._score)[:60]]

    def _flows(self, chosen: Chosen) -> list[Flow]:
        flows, columns = [], self._columns
        for place, amount in zip(chosen, self._scores[chosen][1] / self._norms[list(chosen)], strict=True):
            gain, loser, column = self._reactions[place]
            flows.append(Flow(gain, columns.rates[column], amount, columns.inner[column]))
            if loser is not None:
                flows.append(Flow(loser, columns.rates[column], -amount, columns.inner[column]))
        return flows

    def _misfit(self, loss: np.ndarray) -> np.ndarray:
        return np.asarray(self._size / 2 * np.log(np.maximum(loss, 1e-13 * self._whole) + self._least))

    def _gram(self, chosen: Chosen) -> tuple[np.ndarray, np.ndarray]:
        """The overlaps of the chosen with all, and the inverse of those among themselves."""
        overlaps = np.array([self._overlaps(each) for each in chosen]).reshape(len(chosen), len(self._rows))
        return overlaps, np.linalg.inv(overlaps[:, chosen] + 1e-12 * np.eye(len(chosen)))

    def _score(self, chosen: Chosen) -> float:
        if chosen not in self._scores:
            along = self._along[list(chosen)]
            amounts = self._gram(chosen)[1] @ along
            cost = self._costs[(amounts < 0) * 1, chosen].sum()
            self._scores[chosen] = float(self._misfit(self._whole - amounts @ along) + cost), amounts
            self.work += 200_000
        return self._scores[chosen][0]

    def _climb(self, chosen: Chosen, barred: Sequence[int] = ()) -> Chosen:
        while True:
            best = min([chosen, *self._moves(chosen, barred)], key=self._score)
            if best == chosen:
                return chosen
            chosen = best

    def _moves(self, chosen: Chosen, barred: Sequence[int]) -> list[Chosen]:
        """The most promising. Row t is for dropping reaction t, or at last none; a column is for adding one."""
        (overlaps, inverse), along = self._gram(chosen), self._along[list(chosen)]
        amounts, shares, sharp = inverse @ along, inverse @ overlaps, np.abs(np.diag(inverse))
        losses = self._whole - amounts @ along + np.append(amounts**2 / sharp, 0.0)
        freed = np.vstack([shares / sharp[:, None], np.zeros(len(self._rows))])
        pulls = self._along - amounts @ overlaps + np.append(amounts, 0.0)[:, None] * freed
        room = 1 - np.sum(overlaps * shares, axis=0) + freed**2 * np.append(sharp, 0.0)[:, None]
        gains = pulls**2 / np.where(room > 1e-10, room, np.inf)
        # Few can be among the best, and only those are worth a logarithm.
        rough = np.where(pulls > 0, *self._costs) - gains * (self._size / 2 / (losses + self._least))[:, None]
        rough[:, [*chosen, *barred]] = np.inf
        rows, added = np.arange(len(losses)), rough.argmin(axis=1)
        cost = np.where(
            rough[rows, added] < np.inf, self._costs[1 * (pulls[rows, added] <= 0), added], np.inf
        )
        saved = np.append(np.minimum(self._costs[(amounts < 0) * 1, chosen], 1e9), 0.0)
        scores = np.append(
            self._misfit(losses - gains[rows, added]) + cost - saved, self._misfit(losses) - saved
        )
        self.work += 500_000 + 60 * rough.size
        moves = []
        for only_drops, dropped in (
            divmod(flat, len(rows)) for flat in np.argsort(scores)[:_CHECKED].tolist()
        ):
            kept = [each for place, each in enumerate(chosen) if place != dropped]
            if not only_drops and cost[dropped] < np.inf and len(kept) < self._size // 2:
                kept.append(int(added[dropped]))
            moves.append(tuple(sorted(kept)))
        return moves
