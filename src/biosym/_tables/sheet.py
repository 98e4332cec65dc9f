"""The cells of a file, the user's choices for reading them, and the account of what was done."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from biosym._errors import InputError
from biosym._tables import limits
from biosym._tables.cells import Cell, decimal_marks, text_of
from biosym._tables.units import HOURS_PER


@dataclass(frozen=True)
class Options:
    """What settles a file that can be read in two ways. None leaves it to the file."""

    decimal: str | None = None
    day_first: bool | None = None
    time_unit: str | None = None
    header: int | None = None
    wide: bool | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.time_unit is not None and self.time_unit not in HOURS_PER:
            raise InputError(f"The time unit must be ms, s, min, h or d, not {self.time_unit!r}.")


@dataclass
class Sheet:
    """The rows that hold anything, each without its trailing empty cells."""

    rows: list[list[Cell]]
    # The line of the file on which each row starts.
    lines: list[int]
    options: Options
    # The name of a workbook's sheet, or None for a text file.
    name: str | None = None
    separator: str = ""
    # For a text file, the number of fields in each row, empty ones included.
    widths: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def cell(self, row: int, column: int) -> Cell:
        cells = self.rows[row]
        return cells[column] if 0 <= column < len(cells) else ""

    def text(self, row: int, column: int) -> str:
        return text_of(self.cell(row, column))

    def texts(self, row: int) -> list[str]:
        """The cells of a row that are not empty."""
        return [text_of(cell) for cell in self.rows[row] if cell != ""]

    def block(self, rows: Sequence[int], columns: Sequence[int]) -> NDArray[np.object_]:
        width = max(columns, default=-1) + 1
        limits.check(len(rows) * width, limits.MAX_SHEET_CELLS, "cells")
        padded = np.full((len(rows), width), "", dtype=object)
        for position, row in enumerate(rows):
            cells = self.rows[row][:width]
            padded[position, : len(cells)] = cells
        return padded[:, columns]

    def follows_gap(self, row: int) -> bool:
        return row == 0 or self.lines[row] - self.lines[row - 1] > self._line_step

    @cached_property
    def _line_step(self) -> int:
        # Some exports put an empty line after every line.
        return min(
            (below - above for above, below in zip(self.lines, self.lines[1:], strict=False)), default=1
        )

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that a sample of the rows proves."""
        sample = self.rows[:: 1 + sum(map(len, self.rows)) // 5000]
        return decimal_marks(chain.from_iterable(row[:500] for row in sample))

    @property
    def line_word(self) -> str:
        return "line" if self.name is None else "row"

    def place(self, rows: Iterable[int]) -> str:
        """`line 4`, or `lines 1-3, 9`."""
        spans: list[list[int]] = []
        for row in sorted(rows):
            if spans and spans[-1][1] == row - 1:
                spans[-1][1] = row
            else:
                spans.append([row, row])
        listed = ["-".join(str(self.lines[row]) for row in dict.fromkeys(span)) for span in spans]
        plural = "s" if len(spans) > 1 or spans[0][0] != spans[0][1] else ""
        return f"{self.line_word}{plural} {some(listed, 8)}"

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def note_skipped(self, rows: Sequence[int], why: str) -> None:
        if rows:
            start = ", ".join(self.texts(min(rows)))
            shown = start if len(start) <= 50 else start[:47] + "..."
            self.note(f"Skipped {self.place(rows)}, {why} ({'from ' * (len(rows) > 1)}{shown!r}).")


def some(items: Iterable[object], most: int = 5) -> str:
    """A list for a sentence, cut short where it is long."""
    listed = [str(item) for item in items]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
