"""Tests of whether a formula, from any method, is a given law. They know nothing of the search."""

from biosym.benchmark._judge.recovery import solved
from biosym.benchmark._judge.srbench import equivalent

__all__ = ["equivalent", "solved"]
