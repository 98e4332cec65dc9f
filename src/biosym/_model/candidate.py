"""A formula that a search proposes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from biosym._expressions import Expr
from biosym._kernels.tokens import Programs

Breach = Callable[[Programs], np.ndarray]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fitted formula. `score` is its description length, which includes the cost of its `structure`.

    `state` is the strategy's own form of it, in plain values and msgspec structs, to resume from.
    """

    expr: Expr
    values: dict[str, float]
    loss: float
    structure: float
    score: float
    state: Any = None
