"""The yardstick: run methods on the same problems, judge their formulas, and compare them."""

from biosym.benchmark._problem import Problem
from biosym.benchmark._suites import builtin, feynman, laws, strogatz, tables

__all__ = ["Problem", "builtin", "feynman", "laws", "strogatz", "tables"]
