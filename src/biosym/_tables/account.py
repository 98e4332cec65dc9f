"""Account for a file's numbers: what a reading leaves unexplained shows that it is the wrong one."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise

from biosym._errors import InputError
from biosym._tables.cells import Cell, Kind, is_value, kinds_of, parse_reading
from biosym._tables.sheet import Sheet
from biosym._tables.wells import well_name

_STATISTIC = re.compile(r"mean|average|std|\bsd\b|\bcv\b", re.IGNORECASE)


class NotUnderstood(InputError):
    """The file has a structure that this reading of it does not explain."""


def numbers_in(sheet: Sheet, rows: Iterable[int]) -> list[Cell]:
    """The values on these rows. One that stands alone is a setting, unless it is a well's."""
    found: list[Cell] = []
    for row in rows:
        cells = sheet.rows[row]
        values = [cell for cell, kind in zip(cells, kinds_of(cells), strict=True) if kind == Kind.VALUE]
        if len(values) > 1 or (values and any(map(well_name, cells))):
            found += values
    return found


def skipped_blocks(sheet: Sheet, used: Collection[int]) -> list[list[int]]:
    """The stretches of rows with numbers that a reading did not use."""
    blocks: list[list[int]] = []
    for row in range(len(sheet.rows)):
        if row not in used and numbers_in(sheet, [row]):
            if not blocks or blocks[-1][-1] < row - 1:
                blocks.append([])
            blocks[-1].append(row)
    return blocks


def is_report(sheet: Sheet, block: list[int]) -> bool:
    """Whether a block is headed by statistics, as the results that an instrument works out are."""
    return block[0] > 0 and any(map(_STATISTIC.search, sheet.texts(block[0] - 1)))


def too_much_left(sheet: Sheet, read: Collection[int], blocks: list[list[int]]) -> NotUnderstood:
    left = sheet.place(row for block in blocks for row in block)
    return NotUnderstood(
        f"Only {sheet.place(read)} could be read, but most of the numbers are on {left}. Choose a table or "
        "grid by its first line with --header (header= in Python), or delete the others."
    )


def are_readings(names: Sequence[str]) -> bool:
    """Whether names are rather a row of readings. Doses and times are in order, repeat, or are round."""
    readings = [parse_reading(name) for name in names if is_value(name)]
    values = [reading.value for reading in readings if reading and not reading.unit]
    values = [value for value in values if value]
    if len(values) < 3 or 2 * len(set(values)) <= len(values):
        return False
    rises = [after > before for before, after in pairwise(values)]
    turns = sum(before != after for before, after in pairwise(rises))
    unround = [value for value in values if float(f"{value:.2g}") != value]
    # Whole numbers, such as three wavelengths, need more to go by.
    fewest = 1 if any(value % 1 for value in unround) else 3
    return turns >= max(fewest, len(values) // 3) and 2 * len(unround) > len(values)
