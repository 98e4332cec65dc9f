"""Long lines of plain numbers, which stay unsplit so that pandas' compiled parser can read them."""

import io
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biosym._tables.cells import tidy_cells

_LONG = 300  # characters
_HEAD = 8  # cells, which may hold anything: a time, a temperature, a well, a sample's name


class NumberLine(Sequence[str]):
    """A row whose later cells are split off only if one of them is looked at."""

    def __init__(self, head: list[str], tail: str, separator: str) -> None:
        self.head, self.tail, self.separator = head, tail.rstrip(separator), separator
        self._length = _HEAD + self.tail.count(separator) + 1
        self.width = self._length + len(tail) - len(self.tail)

    @classmethod
    def of(cls, line: str, separator: str) -> "NumberLine | None":
        if len(line) < _LONG or separator == " " or '"' in line:
            return None
        *head, tail = line.removesuffix("\n").split(separator, _HEAD)
        others = tail.encode().translate(None, f"0123456789.,eE+-{separator}".encode())
        if len(head) < _HEAD or others or not tail.strip(separator):
            return None
        return cls(tidy_cells(head), tail, separator)

    @cached_property
    def _cells(self) -> list[str]:
        return self.head + self.tail.split(self.separator)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def __getitem__(self, at: Any) -> Any:
        last = at if isinstance(at, int) else (at.stop or 0) - 1
        return self.head[at] if 0 <= last < _HEAD else self._cells[at]


def parse_lines(lines: list[NumberLine], columns: Sequence[int], decimal: str) -> NDArray[np.float64] | None:
    """The numbers in these columns, or None if one of the cells needs a closer look."""
    separator, left = lines[0].separator, min(*columns, _HEAD)
    text = "\n".join(separator.join([*line.head[left:], line.tail]) for line in lines)
    fields = range(left, max(*map(len, lines), max(columns) + 1))
    try:
        frame = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=separator,
            names=fields,
            decimal=decimal,
            dtype=float,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except ValueError:
        return None
    return frame.to_numpy()[:, np.subtract(columns, left)]
