"""The readings of many curves, laid end to end. A worker is sent a part of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from biosym._model.observations import Data
from biosym._support.wording import count

_DESIGNS_KEPT = 64


class Curve(NamedTuple):
    """It moves by `change`, and the liveliest of its channel by `scale`. `fault` says why it cannot be read."""

    data: Data
    channel: int
    change: float
    scale: float
    fault: str


@dataclass(eq=False)
class Readings(Sequence[Curve]):
    """Curve c is the rows of `data` from `cuts[c]` to `cuts[c + 1]`, and had `left_out[c]` more."""

    data: Data
    cuts: np.ndarray
    left_out: np.ndarray
    channels: np.ndarray
    changes: np.ndarray
    scales: list[float]
    faults: Mapping[int, str]
    _designs: dict[tuple[bytes, bytes], Data] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.changes)

    def __getitem__(self, index: int) -> Curve:  # type: ignore[override]
        whole, missing = self.data, self.left_out[index]
        rows = slice(*self.cuts[index : index + 2].tolist())
        notes = (f"Left out {count(missing, 'reading')} with missing values or weight 0.",) if missing else ()
        weights = None if whole.weights is None or rows.start == rows.stop else whole.weights[rows]
        data = self._design(rows).with_readings(
            y=whole.y[rows],
            rows=whole.rows[rows],
            lines=None if whole.lines is None else whole.lines[rows],
            weights=None if weights is None else weights / weights.mean(),
            notes=notes,
        )
        channel = int(self.channels[index])
        return Curve(
            data, channel, float(self.changes[index]), self.scales[channel], self.faults.get(index, "")
        )

    def _design(self, rows: slice) -> Data:
        """Kept, since most curves share their inputs with many others."""
        key = self.data.X[rows].tobytes(), self.data.censoring[rows].tobytes()
        if (design := self._designs.get(key)) is None:
            if len(self._designs) >= _DESIGNS_KEPT:
                self._designs.clear()
            design = self._designs[key] = self.data.take(np.arange(rows.start, rows.stop))
        return design

    def part(self, first: int, stop: int) -> "Readings":
        cuts, curves = self.cuts[first : stop + 1], slice(first, stop)
        return replace(
            self,
            data=self.data.take(np.arange(cuts[0], cuts[-1])),
            cuts=cuts - cuts[0],
            left_out=self.left_out[curves],
            channels=self.channels[curves],
            changes=self.changes[curves],
            faults={
                index - first: self.faults[index] for index in range(first, stop) if index in self.faults
            },
            _designs={},
        )
