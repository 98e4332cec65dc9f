"""How far apart two equations are: in their values, and as trees."""

import math
from typing import Any

import numpy as np

from biosym._errors import InputError
from biosym._expressions import Expr, to_text
from biosym.sampling._equation import as_equation


def prediction_distance(first: Any, second: Any, X: Any) -> float:
    """The mean squared difference on the rows of X, which is as for `Equation.evaluate`.

    A row where both are undefined counts as no difference. One where only one is makes it infinite.
    """
    a, b = (as_equation(each).evaluate(X) for each in (first, second))
    if not a.size:
        raise InputError("X has no rows to compare the equations on.")
    defined = np.isfinite(a)
    if (defined != np.isfinite(b)).any():
        return math.inf
    with np.errstate(over="ignore"):
        return float(np.sum((a[defined] - b[defined]) ** 2) / a.size)


def normalized_tree_distance(first: Any, second: Any) -> float:
    """2d/(m + n + d), where d insertions, deletions and renamings turn a tree of m nodes into one of n.

    This normalisation (Li and Zhang 2011) lies between 0 and 1, and is still a metric.
    """
    from apted import APTED
    from apted.helpers import Tree

    def labelled(node: Expr) -> Any:
        return Tree(node.op if node.args else to_text(node), *map(labelled, node.args))

    a, b = as_equation(first).expr, as_equation(second).expr
    edits = APTED(labelled(a), labelled(b)).compute_edit_distance()
    return float(2 * edits / (a.size() + b.size() + edits))
