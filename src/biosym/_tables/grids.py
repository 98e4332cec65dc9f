"""Find grids shaped like the plate: numbers across, letters down."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

import numpy as np

from biosym._tables.blocks import (
    CYCLE,
    TEMPERATURE,
    Block,
    axis_kind,
    measurements,
    set_axis,
    title_above,
)
from biosym._tables.cells import Cell, Kind, Objects, kind_of, kinds_of
from biosym._tables.sheet import Sheet
from biosym._tables.wells import ROW_LETTERS, row_number

_NUMBERS: dict[Cell, int] = {
    spelling: n for n in range(1, 49) for spelling in (float(n), str(n), f"{n:02}", f"{n}.0", f"{n},0")
}
_HEIGHTS = {12: 8, 24: 16, 48: 32}
_STAMP = re.compile(
    r"(?:(?P<name>(?:time|cycle|reading|t)\b.*?)[ :=(]+)?"
    r"(?P<time>(?:\d+(?:[.,]\d+)? ?(?:h|hrs?|hours?|min|s|sec|d|days?) ?)+|\d+:\d\d(?::\d\d)?)\)?",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"(?P<name>.*?)[ :=]+(?P<time>\d+(?:[.,]\d+)?)")


@dataclass
class Grid:
    # The plate's column for each of the sheet's.
    columns: dict[int, int]
    # All the rows that it uses, with the header first where there is one.
    rows: list[int] = field(default_factory=list)
    title: str = ""
    # Named values that stand beside or above the grid, such as its time.
    stamps: list[tuple[str, Cell]] = field(default_factory=list)
    # The plate's row for each of the sheet's.
    letters: dict[int, int] = field(default_factory=dict)

    def add(self, row: int, letter: int) -> None:
        self.rows.append(row)
        self.letters[row] = letter

    @property
    def wells(self) -> list[str]:
        return _wells(tuple(self.letters.values()), tuple(self.columns.values()))

    def cells(self, sheet: Sheet) -> Objects:
        """One for each of the wells."""
        return sheet.block(list(self.letters), list(self.columns)).ravel()


@lru_cache(maxsize=16)
def _wells(letters: tuple[int, ...], numbers: tuple[int, ...]) -> list[str]:
    return [f"{ROW_LETTERS[letter]}{number}" for letter in letters for number in numbers]


def _numbered_runs(cells: Sequence[Cell]) -> Iterator[dict[int, int]]:
    """Stretches that count up or down like 1, 2, 3, as the plate's column for each of the sheet's."""
    numbered = [(column, _NUMBERS[cell]) for column, cell in enumerate(cells[:400]) if cell in _NUMBERS]
    for step, shortest in ((1, 3), (-1, 12)) if len(numbered) >= 3 else ():
        runs: list[dict[int, int]] = []
        for column, number in numbered:
            if not runs or runs[-1].get(column - 1) != number - step:
                runs.append({})
            runs[-1][column] = number
        if step == 1 and max(map(len, runs)) >= 5:
            runs = _join_rising(runs)
        yield from (run for run in runs if len(run) >= shortest)


def _join_rising(runs: list[dict[int, int]]) -> list[dict[int, int]]:
    """Join the parts of a header from which some of the plate's columns are left out."""
    joined = runs[:1]
    for run in runs[1:]:
        if min(run) - max(joined[-1]) <= 2 and min(run.values()) > max(joined[-1].values()):
            joined[-1] |= run
        else:
            joined.append(run)
    return joined


def _lettered(sheet: Sheet, header: int, columns: dict[int, int], is_map: bool) -> list[Grid]:
    """The grids under a header. A letter may have several lines, one for each channel."""
    left, right = min(columns), max(columns) + 1
    beside = [*range(left - 1, -1, -1), right]
    at = next((column for column in beside if row_number(sheet.cell(header + 1, column)) is not None), None)
    if at is None or row_number(sheet.cell(header, at)) is not None:
        return []
    corner = sheet.text(header, at) if at in (left - 1, right) else ""
    corner = "" if corner.lower() in ("<>", "row", "rows", "well", "wells") else corner
    # Among readings, `sample, 1, 2, 3` over A, B and C is a table of replicates.
    if len(columns) < 6 and (corner or columns[left] != 1) and not is_map:
        return []
    grids: dict[int, Grid] = {}
    letter, line = -1, 0
    for row in range(header + 1, len(sheet.rows)):
        number = row_number(sheet.cell(row, at))
        if number is not None and number < 6 and letter >= 25:
            # The largest plates go on from Z in lower case.
            number += 26
        if number is not None and number > letter:
            letter, line = number, 0
        elif (number == letter or sheet.cell(row, at) == "") and _is_further_line(
            sheet, row, header, columns
        ):
            line += 1
        else:
            break
        remark = sheet.text(row, right) if sheet.cell(header, right) == "" and at != right else ""
        grid = grids[line] = grids.get(line) or Grid(columns, [header], remark or corner)
        if remark != grid.title:
            grid.title = corner
        grid.add(row, letter)
    if not grids:
        return []
    height = len(grids[0].rows) - 1
    if height < 2 and len(columns) not in _HEIGHTS:
        return []
    # A line under only some letters, such as the columns' means, is no grid.
    return [grid for grid in grids.values() if 2 * (len(grid.rows) - 1) > height]


def _is_further_line(sheet: Sheet, row: int, header: int, columns: dict[int, int]) -> bool:
    is_header = all(sheet.cell(row, column) == sheet.cell(header, column) for column in columns)
    return not is_header and not sheet.follows_gap(row) and len(sheet.rows[row]) > min(columns)


def _unlettered(sheet: Sheet, header: int, columns: dict[int, int], margin: int) -> list[Grid]:
    """Grids with no letters, whose first row may have the time or temperature in the `margin` columns."""
    height = _HEIGHTS.get(len(columns))
    grids: list[Grid] = []
    start = -max(_HEIGHTS.values())
    for row in range(header + 1, len(sheet.rows) if height else 0):
        beside = {
            column: sheet.cell(row, column) for column in range(margin) if sheet.cell(row, column) != ""
        }
        if any(kind_of(cell) == Kind.WORD for cell in beside.values()):
            break
        is_past = sheet.lines[row] - start >= (height or 0)
        if beside and not is_past:
            return []
        if is_past and grids and not beside:
            break
        if is_past:
            start = sheet.lines[row]
            grids.append(
                Grid(columns, [header], stamps=[(sheet.text(header, c), cell) for c, cell in beside.items()])
            )
        grids[-1].add(row, sheet.lines[row] - start)
    return [grid for grid in grids if grid.stamps or len(grid.rows) - 1 == height]


def _bare(sheet: Sheet, taken: set[int]) -> Iterator[Grid]:
    """Numbers in exactly a plate's shape, with no header."""

    def shape(row: int) -> tuple[int, int] | None:
        cells = sheet.rows[row]
        if len(cells) < 12 or row in taken:
            return None
        first = next(c for c, cell in enumerate(cells) if cell != "")
        first += row_number(cells[first]) is not None
        return (first, len(cells) - first) if len(cells) - first in _HEIGHTS else None

    for found, group in groupby(range(len(sheet.rows)), shape):
        rows = list(group)
        if found is None or len(rows) % _HEIGHTS[found[1]] or (rows[0] and len(sheet.texts(rows[0] - 1)) > 5):
            continue
        first, height = found[0], _HEIGHTS[found[1]]
        if Kind.VALUE not in map(kind_of, sheet.rows[rows[0]]) or not all(
            map(sheet.follows_gap, rows[height::height])
        ):
            continue
        for start in range(0, len(rows), height):
            grid = Grid({first + n: n + 1 for n in range(found[1])})
            for letter, row in enumerate(rows[start : start + height]):
                grid.add(row, letter)
            yield grid


def _stamps_in(texts: list[str]) -> list[tuple[str, Cell]]:
    """The time, cycle or temperature in a line such as `Cycle 2 (0 h 15 min)` or `Time [s], 900`."""
    match = _STAMP.fullmatch(" ".join(texts))
    if match:
        return [("time", match["time"].strip())]
    match = _NUMBERED.fullmatch(" ".join(texts))
    if match and (
        CYCLE.fullmatch(match["name"])
        or TEMPERATURE.fullmatch(match["name"])
        or (match["name"].lower().startswith("t") and axis_kind(match["name"], [match["time"]]))
    ):
        return [(match["name"], match["time"])]
    return []


def _read_margins(sheet: Sheet, grid: Grid, floor: int, left: int) -> None:
    """Take the grid's title and stamps from the rows above it."""
    top = grid.rows[0]
    if stamps := _stamps_in([grid.title]):
        grid.title, grid.stamps = "", grid.stamps + stamps
    while top > max(floor, grid.rows[0] - 3) and (stamps := _stamps_in(sheet.texts(top - 1))):
        top -= 1
        grid.stamps += stamps
        grid.rows.append(top)
    if not grid.title and left and top > floor and len(sheet.texts(top - 1)) <= 4:
        grid.title = sheet.text(top - 1, left - 1) or sheet.text(top - 1, left)
        grid.rows += [top - 1] * bool(grid.title)
    if not grid.title:
        grid.title, rows = title_above(sheet, top, floor)
        grid.rows += rows


def find_grids(sheet: Sheet, is_map: bool = False) -> list[Grid]:
    found: list[tuple[Grid, int]] = []
    taken: set[int] = set()
    for header in range(len(sheet.rows) - 1):
        runs = [] if header in taken else list(_numbered_runs(sheet.rows[header]))
        for columns in runs:
            grids = _lettered(sheet, header, columns, is_map)
            grids = grids or _unlettered(sheet, header, columns, min(runs[0]))
            found += [(grid, min(columns) if len(runs) > 1 else 0) for grid in grids]
            taken.update(row for grid in grids for row in grid.rows)
    found += [(grid, 0) for grid in _bare(sheet, taken)]
    found.sort(key=lambda item: item[0].rows[0])
    floor = 0
    for _, together in groupby(found, lambda item: item[0].rows[0]):
        beside = list(together)
        for grid, left in beside:
            _read_margins(sheet, grid, floor, left)
        floor = max(row for grid, _ in beside for row in grid.rows) + 1
    return [grid for grid, _ in found]


def _block(sheet: Sheet, grid: Grid, cells: Objects) -> Block:
    rows = np.repeat(list(grid.letters), len(grid.columns))
    block = Block(grid.wells, cells[:, None], rows[:, None], grid.rows, grid.title)
    for name, cell in grid.stamps:
        if TEMPERATURE.fullmatch(name):
            block.series["temperature"] = measurements(sheet, "temperature", [cell])
    return block


def _note_cells_beside(sheet: Sheet, grids: list[Grid]) -> None:
    """Report numbers in a grid's rows that no column number claims."""
    claimed: dict[int, set[int]] = {}
    for grid in grids:
        columns = set(grid.columns)
        for row in grid.letters:
            claimed[row] = claimed[row] | columns if row in claimed else columns
    stamps = Counter(min(grid.letters) for grid in grids for _ in grid.stamps)
    beside = {row: set(range(len(sheet.rows[row]))) - columns for row, columns in claimed.items()}
    rows = [
        row
        for row, columns in beside.items()
        if kinds_of([sheet.rows[row][c] for c in columns]).count(Kind.VALUE) > stamps[row]
    ]
    if rows:
        sheet.note(f"Left out numbers beside the grid, under no column of the plate ({sheet.place(rows)}).")


def grid_blocks(sheet: Sheet) -> list[Block]:
    """The grids of readings: one time each where they are stamped with times, else one channel each."""
    grids, blocks = [], []
    for grid in find_grids(sheet):
        kinds = kinds_of((cells := grid.cells(sheet)).tolist())
        if kinds.count(Kind.VALUE) > kinds.count(Kind.WORD):
            grids.append(grid)
            blocks.append(_block(sheet, grid, cells))
    _note_cells_beside(sheet, grids)
    stamps = [[(axis_kind(name, [cell]), name, cell) for name, cell in grid.stamps] for grid in grids]
    best = [max(each, key=itemgetter(0)) for each in stamps if each]
    if len(best) == len(grids) > 1 and all(kind for kind, _, _ in best):
        # Read together, since the later times show what the earlier ones mean.
        axis = Block([], np.empty(0, object), np.array(0), [grids[0].rows[0], grids[-1].rows[-1]])
        set_axis(sheet, axis, best[0][1], [cell for _, _, cell in best], best[0][0])
        for position, block in enumerate(blocks):
            block.series |= {name: values[position : position + 1] for name, values in axis.series.items()}
            block.has_time_unit = axis.has_time_unit
    return blocks
