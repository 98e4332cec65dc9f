"""A population, with what every strategy needs to move it on by a generation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from biosym.evolution._breeding import Breeder
from biosym.evolution._genome import Trees


class Pause(Exception):
    """The search must stop here, for now."""


@dataclass(eq=False)
class Population:
    """`members` are best first when a generation begins.

    `score` fills in scores, or raises `Pause`. `fresh` gives random trees, and `spent` the budget's share.
    """

    members: Trees
    breeder: Breeder
    score: Callable[[Trees], Trees]
    fresh: Callable[[int], Trees]
    spent: Callable[[], float]

    def offer(self, places: np.ndarray, children: Trees) -> np.ndarray:
        """Each child replaces the member at its place if it is better. Returns the rows of those that did."""
        members = self.members
        better = np.flatnonzero(self.score(children).scores < members.scores[places])
        if not len(better):
            return better
        # Rewritings of other members would soon make them all alike.
        own, new = curves(members.errors).tolist(), curves(children.errors[better]).tolist()
        kept = []
        for row, place, curve in zip(better.tolist(), places[better].tolist(), new, strict=True):
            if curve == own[place] or curve not in own:
                own[place] = curve
                kept.append(row)
        rows = np.array(kept, np.int64)
        members[places[rows]] = children[rows]
        return rows


def curves(errors: np.ndarray) -> np.ndarray:
    """The errors to about five digits, which tell different curves apart."""
    return errors.view(np.int64) >> 36
