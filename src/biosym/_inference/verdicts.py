"""Which forms the data leave standing, and the one-sentence verdict on them."""

from collections.abc import Sequence

import numpy as np

from biosym._support.wording import count

RIVAL_NATS = 3.0  # odds of 20 to 1
_PRIOR_SHARE = 0.8


class Verdict(str):
    """Equals its `kind`, such as "decisive", and prints as a sentence."""

    sentence: str

    def __new__(cls, kind: str, sentence: str = "") -> "Verdict":
        verdict = super().__new__(cls, kind)
        verdict.sentence = sentence
        return verdict

    @property
    def kind(self) -> str:
        return self[:]

    def __str__(self) -> str:
        return self.sentence

    def __repr__(self) -> str:
        return f"{self.kind}: {self.sentence}"


def rival_weights(scores: Sequence[float]) -> np.ndarray:
    """Each distinct form's share of the belief, from description lengths in nats."""
    weights = np.exp(np.min(scores) - np.asarray(scores))
    return weights / weights.sum()


def still_standing(scores: Sequence[float], structures: Sequence[float]) -> np.ndarray:
    """Which forms the data cannot rule out beside the best, given each one's score and the prior cost in it.

    Being unfamiliar counts only in part here: a prior may choose between forms, but should not rule one out.
    """
    best = int(np.argmin(scores))
    strangeness = np.maximum(np.asarray(structures) - structures[best], 0.0)
    return np.asarray(scores) - scores[best] - (1 - _PRIOR_SHARE) * strangeness < RIVAL_NATS


def among_rivals(best: str, others: Sequence[str]) -> Verdict:
    """The verdict on a law that fits, given the names or formulas of its rivals."""
    if not others:
        return Verdict("decisive", f"The data favour {best} over every other form that was tried.")
    more = f" or {count(len(others) - 1, 'other form')}" if len(others) > 1 else ""
    return Verdict("ambiguous", f"The data favour {best}, but cannot rule out {others[0]}{more}.")
