"""Starting values for a named law, drawn to suit the data."""

from __future__ import annotations

import math
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from biosym._expressions import Expr, evaluate
from biosym._model.catalogue.laws import INPUTS
from biosym._model.objective import Objective

if TYPE_CHECKING:
    from biosym._model.catalogue.variants import Variant

STARTS = 10
_MOST_PARAMETERS = 8
_MOST_CYCLES = 64
_FROM_THE_RESPONSE, _KEPT_ROWS = ("low", "high", "best", "wave"), 500


@cache
def _shares() -> np.ndarray:
    """Evenly spread draws from 0 to 1, in a different order for each parameter and each use."""
    even = np.tile((np.arange(STARTS) + 0.5) / STARTS, (2, _MOST_PARAMETERS, 1))
    return np.random.default_rng(0).permuted(even, axis=-1)


class Draws:
    """The values that the catalogue's starts are formulas in, drawn from one set of rows."""

    def __init__(self, objective: Objective) -> None:
        self._X, self._y = objective.X, objective.y
        self._drawn: dict[tuple[str, Expr], np.ndarray] = {}

    def starts(self, variant: Variant) -> np.ndarray:
        if len(self._X) <= _KEPT_ROWS and variant.needs.isdisjoint(_FROM_THE_RESPONSE):
            return _starts_at(variant, self._X.tobytes(), len(self._X))
        return self.drawn(variant)

    def drawn(self, variant: Variant) -> np.ndarray:
        arguments = dict(zip(variant.inputs, variant.conversion.arguments, strict=True))
        drawn = {
            name: self._draw(name, arguments.get(name, arguments["x"]), variant.form.inputs)
            for name in variant.needs
        }
        starts = np.ones((STARTS, len(variant.starts)))
        for place, start in enumerate(variant.starts):
            own = {name: each[place] for name, each in drawn.items()}
            starts[:, place] = start.value if start.is_number else evaluate(start, own)
        return starts

    def _draw(self, name: str, argument: Expr, inputs: tuple[str, ...]) -> np.ndarray:
        if (key := (name, argument)) not in self._drawn:
            x = evaluate(argument, dict(zip(inputs, self._X.T, strict=True)))
            self._drawn[key] = self._fresh(name, x) + np.zeros(_shares().shape[1:])
        return self._drawn[key]

    def _fresh(self, name: str, x: np.ndarray) -> np.ndarray | float:
        shares, uniform = _shares()
        if name in INPUTS:
            sizes = np.sort(np.abs(x[x != 0])) if x.any() else np.ones(1)
            by_rank = sizes[(shares * len(sizes)).astype(np.intp)]
            return np.where(np.arange(STARTS) % 2, by_rank, sizes[0] * (2 * sizes[-1] / sizes[0]) ** shares)
        if name == "at":
            return np.sort(x)[(shares * len(x)).astype(np.intp)]
        if name == "best":
            return x[self._y.argmax()]
        if name == "u":
            return uniform
        if name in ("low", "high"):
            return self._y.min() if name == "low" else self._y.max()
        span = float(x.max() - x.min()) or 1.0
        if name == "span":
            return span
        step = 1 + len(x) // 512
        x, y = x[::step], self._y[::step]
        waves = 2 * math.pi / span * np.arange(0.5, min(max(len(np.unique(x)) / 2, 1), _MOST_CYCLES), 0.25)
        return waves[np.abs(np.exp(1j * np.outer(waves, x)) @ (y - y.mean())).argmax()] * (
            0.95 + 0.1 * shares
        )


@lru_cache(maxsize=64)
def _starts_at(variant: Variant, inputs: bytes, rows: int) -> np.ndarray:
    """Kept, since the curves of a batch share their inputs."""
    return Draws(Objective(np.frombuffer(inputs).reshape(rows, -1), np.zeros(rows))).drawn(variant)
