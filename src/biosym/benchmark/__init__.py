"""The yardstick: run methods on the same problems, judge their formulas, and compare them.

For example, `print(report(run(laws("benchmarks/laws.json"), ["biosym", "operon"], time_limit=2)))`.
"""

from biosym.benchmark._diagnosis import diagnose
from biosym.benchmark._methods import METHODS
from biosym.benchmark._problem import Problem
from biosym.benchmark._real_curves import real_curves, real_curves_report, real_curves_summary
from biosym.benchmark._report import compare, describe, plot_recovery, report, summary
from biosym.benchmark._runner import load, run
from biosym.benchmark._scoring import judge
from biosym.benchmark._suites import builtin, feynman, laws, sampled, strogatz, suite, tables

__all__ = [
    "METHODS",
    "Problem",
    "builtin",
    "compare",
    "describe",
    "diagnose",
    "feynman",
    "judge",
    "laws",
    "load",
    "plot_recovery",
    "real_curves",
    "real_curves_report",
    "real_curves_summary",
    "report",
    "run",
    "sampled",
    "strogatz",
    "suite",
    "summary",
    "tables",
]
