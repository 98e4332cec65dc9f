"""Tests of whether a formula, from any method, is a given law. They know nothing of the search."""

from biosym.symbolic._recovery import solved
from biosym.symbolic._srbench import equivalent

__all__ = ["equivalent", "solved"]
