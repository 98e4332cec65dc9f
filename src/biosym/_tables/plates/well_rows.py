"""Find blocks with a well in each row, and times across."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

import numpy as np

from biosym._support.wording import count, some
from biosym._tables.cells import Cell, Kind, is_value, kind_of, kinds_of, text_of
from biosym._tables.plain.headers import spread
from biosym._tables.plates import blocks
from biosym._tables.plates.blocks import Axis, Block, axis_kind, measurements, set_axis
from biosym._tables.plates.margins import stamps_on, title_above
from biosym._tables.sheet import Sheet
from biosym._tables.wells import is_plate, row_number, well_name

# A column's name that ends in its time: `Raw Data (600) 2 - 0 h 15 min`, `OD t=2h`.
_TIMED_NAME = re.compile(
    r"(?P<title>.*?)(?: \d+ -|[ _@,]|(?<![a-z])t ?=?) ?"
    r"(?P<time>(?:\d+(?:[.,]\d+)? ?(?:h|hrs?|min|s|sec) ?)+|\d+:\d\d:\d\d)",
    re.IGNORECASE,
)
# How far above the first well its times may stand, and how far from the left its name.
_HEADER_REACH = 8
_WELL_REACH = 5


def _well_runs(sheet: Sheet, worded: list[int], named_by: range) -> Iterator[dict[int, str]]:
    """Stretches of rows with a well in these columns: as one cell, or as a letter and a number."""
    run: dict[int, str] = {}
    column, last = named_by.start, 0
    for row in worded:
        cell = sheet.text(row, column)
        if len(named_by) == 2:
            cell = f"{cell} {sheet.text(row, column + 1)}" if row_number(cell) is not None else ""
        if well := well_name(cell):
            # One remark between two wells does not end the block.
            if run and row - last > 1 and not (row - last == 2 and len(sheet.texts(row - 1)) == 1):
                yield run
                run = {}
            run[row], last = well, row
    yield run


def _header_series(sheet: Sheet, row: int, first: int) -> tuple[str, dict[int, Cell], dict[int, str]]:
    """A row above the wells: its name, its values by column, and any titles that come with them."""
    cells = sheet.rows[row]
    kinds = list(enumerate(kinds_of(cells)))[first:]
    values = {column: cells[column] for column, kind in kinds if kind == Kind.VALUE}
    texts = {column: cell for column, _ in kinds if isinstance(cell := cells[column], str)}
    timed = {c: match for c, text in texts.items() if (match := _TIMED_NAME.fullmatch(text))}
    if len(timed) > len(values):
        titles = {column: match["title"] for column, match in timed.items()}
        return "", {column: match["time"].strip() for column, match in timed.items()}, titles
    name = next((text_of(cell) for cell in reversed(cells[: min(values, default=0)]) if cell != ""), "")
    return name, values, {}


def _counts_from_start(sheet: Sheet, cells: list[Cell]) -> bool:
    """Whether bare numbers under no name rise evenly from the start, as times do and doses seldom do."""
    values = measurements(sheet, "time", cells)
    steps = np.diff(values)
    is_even = len(values) > 3 and steps.min() > 0.5 * steps.max() and values[0] != 1
    return bool(steps.min() > 0 and (sheet.options.time_unit or (is_even and 0 <= values[0] <= steps[0])))


def _row_blocks(sheet: Sheet, run: dict[int, str], named_by: range, floor: int) -> Iterator[Block]:
    rows = list(run)
    above = range(rows[0] - 1, max(floor, rows[0] - _HEADER_REACH) - 1, -1)
    series = {row: _header_series(sheet, row, named_by.stop) for row in above}
    kinds = {
        row: axis_kind(name, [*each.values()]) for row, (name, each, _) in series.items() if len(each) > 1
    }
    axis = max(kinds, key=kinds.__getitem__, default=None)
    if axis is None:
        return
    name, values, titles = series[axis]
    kind = kinds[axis]
    if not kind and name.lower() in ("", "well", "wells") and _counts_from_start(sheet, [*values.values()]):
        kind = Axis.BARE
    read = [column for column in values if any(sheet.cell(row, column) != "" for row in rows)]
    if not kind or 2 * len(read) < len(sheet.rows[rows[0]]) - min(values) or len(read) < 2:
        return
    if unread := len(values) - len(read):
        sheet.note(f"Left out {count(unread, 'time')} with no readings ({sheet.place([axis])}).")
    top = axis
    while top - 1 in above and not sheet.follows_gap(top) and len(sheet.texts(top - 1)) > 1:
        top -= 1
    head = range(top, rows[0])
    title, title_rows = title_above(sheet, top, floor)
    for row in head:
        # A row of words over the times, such as `Raw Data (600)`, names the channel of each column.
        if not titles and kind_of(sheet.cell(row, read[0])) == Kind.WORD:
            titles = dict(enumerate(spread([sheet.text(row, column) for column in range(read[-1] + 1)])))
    labels = _well_labels(sheet, rows, head, [c for c in range(min(values)) if c not in named_by])
    untimed = set(range(min(values), max(len(sheet.rows[row]) for row in rows))).difference(values)
    _note_left_out(sheet, axis, rows, sorted(untimed))
    for columns in _split_channels(read, values, titles):
        used = [*head, *rows, *title_rows]
        block = Block([*run.values()], sheet.block(rows, columns), np.array(rows)[:, None], used)
        block.title, block.labels = titles.get(columns[0]) or title, labels
        set_axis(sheet, block, name, [values[column] for column in columns], kind)
        for row in head:
            cells = [sheet.cell(row, column) for column in columns]
            if blocks.is_temperature(series[row][0], cells[0]):
                block.series["temperature"] = measurements(sheet, "temperature", cells)
        yield block


def _note_left_out(sheet: Sheet, axis: int, rows: list[int], columns: list[int]) -> None:
    filled = [column for column in columns if any(sheet.cell(row, column) != "" for row in rows)]
    if names := [repr(sheet.text(axis, column) or f"column {column + 1}") for column in filled]:
        sheet.note(f"Left out what stands under {some(names)}, where {sheet.place([axis])} gives no time.")


def _split_channels(columns: list[int], times: dict[int, Cell], titles: dict[int, str]) -> list[list[int]]:
    """Group the columns by title, starting afresh where the first time comes round again."""
    groups: dict[str, list[list[int]]] = {}
    for column in columns:
        parts = groups.setdefault(titles.get(column, ""), [[]])
        if len(parts[-1]) > 1 and times[column] == times[parts[-1][0]]:
            parts.append([])
        parts[-1].append(column)
    return [part for parts in groups.values() for part in parts]


def _well_labels(sheet: Sheet, rows: list[int], head: range, columns: list[int]) -> dict[str, list[Cell]]:
    labels = {}
    for column in columns:
        cells = [sheet.cell(row, column) for row in rows]
        name = next(filter(None, (sheet.text(row, column) for row in head)), f"column {column + 1}")
        if any(cell != "" for cell in cells):
            labels[name] = cells
    return labels


def wells_as_rows(sheet: Sheet) -> Iterator[Block]:
    runs = []
    for column in range(_WELL_REACH):
        cells = enumerate(cells[column] if column < len(cells) else "" for cells in sheet.rows)
        worded = [row for row, cell in cells if isinstance(cell, str) and cell[:1].isalpha()]
        for at in (range(column, column + 1), range(column, column + 2)):
            runs += [(run, at) for run in _well_runs(sheet, worded, at) if is_plate([*run.values()])]
    # Names of plates and samples can look like wells too, but there are fewer of them.
    runs.sort(key=lambda found: (min(found[0]), -len(set(found[0].values()))))
    floor = 0
    for run, named_by in runs:
        if min(run) >= floor:
            yield from _row_blocks(sheet, run, named_by, floor)
            floor = max(run) + 1


def wells_in_strips(sheet: Sheet) -> Iterator[Block]:
    """Wells that are each followed by their readings, under a list of times with one on each line."""
    runs: list[list[int]] = [[]]
    for row, cells in enumerate(sheet.rows):
        if len(cells) - cells.count("") == 1 and "time" in dict(stamps_on(sheet, row)):
            if sheet.follows_gap(row) or row - 1 not in runs[-1][-1:]:
                runs.append([])
            runs[-1].append(row)
    if len(timed := max(runs, key=len)) < 2:
        return
    strips = [
        (well, row, column + 1)
        for row in range(timed[-1] + 1, len(sheet.rows))
        for column, well in enumerate(map(well_name, sheet.rows[row]))
        if well and is_value(sheet.cell(row, column + 1))
    ]
    parts = [sheet.rows[row][first : first + len(timed) + 1] for _, row, first in strips]
    counts = {len([*takewhile(lambda cell: cell != "" and not well_name(cell), each)]) for each in parts}
    if counts != {len(timed)} or not is_plate(wells := [well for well, _, _ in strips]):
        return
    rows = [row for _, row, _ in strips]
    readings = np.array([each[: len(timed)] for each in parts], object)
    block = Block(wells, readings, np.array(rows)[:, None], [*timed, *rows])
    # The time since the start stands after the time of day.
    stamps = [dict(reversed(stamps_on(sheet, row))) for row in timed]
    set_axis(sheet, block, "time", [each["time"] for each in stamps], Axis.NAMED)
    if "temperature" in stamps[0]:
        temperatures = [each.get("temperature", "") for each in stamps]
        block.series["temperature"] = measurements(sheet, "temperature", temperatures)
    yield block


def one_block_per_well(sheet: Sheet) -> Iterator[Block]:
    """Wells that each head a few rows of their own: the times, several reads, and the mean of those."""
    starts = [row for row, cells in enumerate(sheet.rows[:-2]) if well_name(cells[0])]
    title, floor = "", 0
    for start, end in pairwise([*starts, len(sheet.rows)]):
        named = {sheet.text(row, 0): row for row in reversed(range(start + 1, min(end, start + 6)))}
        axes = (row for name, row in named.items() if axis_kind(name, sheet.rows[row][1:]) == Axis.NAMED)
        mean = named.get("Mean")
        if mean is None or (axis := next(axes, None)) is None:
            continue
        columns = list(range(1, min(len(sheet.rows[axis]), len(sheet.rows[mean]))))
        well = str(well_name(sheet.rows[start][0]))
        block = Block([well], sheet.block([mean], columns), np.array(mean), [start, axis, mean])
        block.title = title = title_above(sheet, start, floor)[0] or title
        set_axis(sheet, block, sheet.text(axis, 0), sheet.rows[axis][1 : len(columns) + 1], Axis.NAMED)
        for row in (row for name, row in named.items() if blocks.TEMPERATURE.fullmatch(name)):
            block.series["temperature"] = measurements(sheet, "temperature", sheet.block([row], columns)[0])
            block.rows.append(row)
        sheet.note("Took the mean of each well's several reads.")
        floor = mean + 1
        yield block
