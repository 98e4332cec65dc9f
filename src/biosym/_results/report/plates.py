"""Where a batch's curves lay on their plates."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from biosym._tables.wells import well_name, well_position

_SHAPES = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48))

Positions = dict[tuple[int, int], int]


def plates_of(labels: Mapping[int, Mapping[str, Any]]) -> dict[str, Positions]:
    """For each plate and channel, the curve at each row and column. Empty if the labels are not wells."""
    keys: Sequence[str] = list(next(iter(labels.values())))
    wells = next((key for key in keys if all(well_name(each[key]) for each in labels.values())), None)
    if wells is None:
        return {}
    plates: dict[str, Positions] = {}
    for place, label in labels.items():
        name = ", ".join(f"{key} {label[key]}" for key in keys if key != wells)
        plates.setdefault(name[:1].upper() + name[1:], {})[well_position(well_name(label[wells]) or "")] = (
            place
        )
    # Labels such as C1 ... C40 are no wells, and a condition for each well makes no plates.
    collide = sum(map(len, plates.values())) < len(labels)
    sparse = any(len(plate) < np.prod(shape_of(plate)) / 16 for plate in plates.values())
    return {} if collide or sparse else plates


def shape_of(positions: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """The rows and columns of the smallest plate that holds them."""
    row, column = np.max(list(positions), axis=0)
    return next(shape for shape in _SHAPES if row < shape[0] and column <= shape[1])
