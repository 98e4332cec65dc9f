"""Find blocks of well names against a time axis, with the wells as columns or as rows."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from biosym._tables.blocks import (
    TEMPERATURE,
    Axis,
    Block,
    axis_kind,
    channel_of_temperature,
    is_temperature,
    measurements,
    set_axis,
    title_above,
)
from biosym._tables.cells import Cell, Kind, kind_of, text_of
from biosym._tables.headers import spread
from biosym._tables.sheet import Sheet, count, some
from biosym._tables.units import unit_in_cell
from biosym._tables.wells import row_number, well_name, well_position

# A column's name that ends in its time: `Raw Data (600) 2 - 0 h 15 min`, `OD t=2h`.
_TIMED_NAME = re.compile(
    r"(?P<title>.*?)(?: \d+ -|[ _@,]|(?<![a-z])t ?=?) ?"
    r"(?P<time>(?:\d+(?:[.,]\d+)? ?(?:h|hrs?|min|s|sec) ?)+|\d+:\d\d:\d\d)",
    re.IGNORECASE,
)
# How far above the first well its times may stand, and how far from the left its name.
_HEADER_REACH = 8
_WELL_REACH = 5


def _is_plate(wells: list[str]) -> bool:
    """A few names like `N2` and `O2`, or `S1` to `S9`, need not be wells."""
    rows = [well_position(well)[0] for well in set(wells)]
    return (len(rows) >= 3 and max(rows) < 8) or (len(rows) >= 6 and min(rows) < 16)


def _is_value(cell: Cell) -> bool:
    return kind_of(cell) == Kind.VALUE


def _well_columns(cells: list[Cell]) -> dict[int, str]:
    # Probing a few cells spares the rows of numbers a full scan.
    if len(cells) < 3 or not any(well_name(cells[len(cells) * part // 6]) for part in range(1, 6)):
        return {}
    wells = {column: well for column, cell in enumerate(cells) if (well := well_name(cell))}
    return wells if _is_plate(list(wells.values())) else {}


def _split_at_repeats(wells: dict[int, str]) -> list[dict[int, str]]:
    """Channels that stand side by side, or interleaved: the nth copy of each well goes to the nth part."""
    parts: list[dict[int, str]] = []
    copies: dict[str, int] = {}
    for column, well in wells.items():
        copies[well] = copies.get(well, -1) + 1
        if copies[well] == len(parts):
            parts.append({})
        parts[copies[well]][column] = well
    return parts


def _column_name(sheet: Sheet, header: int, column: int, end: int) -> str:
    name, below = sheet.text(header, column), sheet.text(header + 1, column) if header + 1 < end else ""
    if below and not _is_value(below):
        return f"{name} ({unit})" if (unit := unit_in_cell(below)) else f"{name} {below}".strip()
    return name or (sheet.text(header - 1, column) if header and not sheet.follows_gap(header) else "")


def _timed_rows(sheet: Sheet, start: int, end: int, axis: int, columns: list[int]) -> list[int]:
    """The rows that carry a time, passing over remarks until something else starts."""
    rows: list[int] = []
    for row in range(start, end):
        if _is_value(sheet.cell(row, axis)):
            is_detached = bool(rows) and (row - rows[-1] > 1 or sheet.follows_gap(row))
            if not is_detached or len(sheet.rows[row]) > columns[len(columns) * 3 // 4]:
                rows.append(row)
        elif row - (rows[-1] if rows else start) > 3 or (
            rows and sheet.follows_gap(row) and len(sheet.texts(row)) > 2
        ):
            break
    return rows


def _column_blocks(
    sheet: Sheet, header: int, end: int, wells: dict[int, str], beside: list[int]
) -> Iterator[Block]:
    columns = list(wells)
    # The nearest column on the left serves a block that stands beside others.
    beside = sorted(beside, key=lambda column: (column > columns[0], abs(column - columns[0])))
    names = {column: _column_name(sheet, header, column, end) for column in beside}
    below = range(header + 1, min(end, header + 12))
    kinds = {
        column: axis_kind(names[column], [sheet.cell(row, column) for row in below]) for column in beside
    }
    axis = max(kinds, key=kinds.__getitem__, default=-1)
    kind = kinds.get(axis, Axis.NONE)
    if kind:
        timed = _timed_rows(sheet, header + 1, end, axis, columns)
    else:
        timed = [
            row for row in below[:3] if 2 * sum(_is_value(sheet.cell(row, c)) for c in columns) > len(columns)
        ]
        if len(timed) != 1 or len(columns) < 6:
            return
    unread = {row for row in timed if all(sheet.cell(row, column) == "" for column in columns)}
    read = [row for row in timed if row not in unread]
    if unread and read:
        sheet.note(f"Left out {count(len(unread), 'time')} with no readings ({sheet.place(unread)}).")
    temperatures = [
        c for c in beside if is_temperature(sheet.text(header, c), sheet.cell(min(timed, default=header), c))
    ]
    others = [c for c in beside if c not in temperatures and (not kind or names[c] != names[axis])]
    divider = _divider(sheet, read, axis, [column for column in others if not kinds[column]])
    if ignored := [c for c in others if c != divider and any(sheet.cell(row, c) != "" for row in read)]:
        sheet.note(
            f"Left out {some(repr(names[c] or f'column {c + 1}') for c in ignored)}, beside the wells."
        )
    groups: dict[Cell, list[int]] = {}
    for row in read:
        groups.setdefault(sheet.cell(row, divider), []).append(row)
    for label, rows in groups.items():
        block = Block(
            [*wells.values()],
            sheet.block(rows, columns).T,
            partial(_row_by_time, rows),
            [header, *rows, *unread],
        )
        if divider >= 0:
            block.labels[names[divider] or "channel"] = [label] * len(wells)
        if kind:
            set_axis(sheet, block, names[axis], [sheet.cell(row, axis) for row in rows], kind)
        for column in temperatures[:1]:
            block.series["temperature"] = measurements(
                sheet, "temperature", [sheet.cell(row, column) for row in rows]
            )
            block.title = channel_of_temperature(sheet.text(header, column))
        yield block


def _row_by_time(rows: list[int], well: int, time: int) -> int:
    return rows[time]


def _divider(sheet: Sheet, rows: list[int], axis: int, columns: list[int]) -> int:
    """The column that says which plate or channel a row is, where the same times come several times; or -1."""
    times = [sheet.cell(row, axis) for row in rows]
    for column in columns if len(set(times)) < len(times) else []:
        labels = [sheet.cell(row, column) for row in rows]
        if len(set(labels)) < len(set(zip(labels, times, strict=True))) == len(rows):
            return column
    return -1


def wells_as_columns(sheet: Sheet) -> Iterator[Block]:
    headers = {row: wells for row, cells in enumerate(sheet.rows) if (wells := _well_columns(cells))}
    floor = 0
    for header, end in pairwise([*headers, len(sheet.rows)]):
        width = len(sheet.rows[header])
        beside = [column for column in range(width) if column not in headers[header]]
        parts = _split_at_repeats(headers[header])
        title, title_rows = title_above(sheet, header, floor)
        has_titles = len(parts) > 1 and header > floor
        above = spread([sheet.text(header - 1, column) if has_titles else "" for column in range(width)])
        for wells in parts:
            for block in _column_blocks(sheet, header, end, wells, beside):
                block.title = block.title or above[min(wells)] or title
                block.rows += [header - 1] if has_titles else title_rows if block.title == title else []
                floor = max(floor, max(block.rows) + 1)
                yield block


def _well_runs(sheet: Sheet, named_by: range) -> Iterator[dict[int, str]]:
    """Stretches of rows with a well in these columns: as one cell, or as a letter and a number."""
    run: dict[int, str] = {}
    column, last = named_by.start, 0
    for row, cells in enumerate(sheet.rows):
        if len(cells) < named_by.stop or not isinstance(cell := cells[column], str) or not cell[:1].isalpha():
            continue
        if len(named_by) == 2:
            cell = f"{cell} {text_of(cells[column + 1])}" if row_number(cell) is not None else ""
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
    values = {column: cells[column] for column in range(first, len(cells)) if _is_value(cells[column])}
    timed = {
        c: match for c in range(first, len(cells)) if (match := _TIMED_NAME.fullmatch(text_of(cells[c])))
    }
    if len(timed) > len(values):
        return (
            "",
            {c: match["time"].strip() for c, match in timed.items()},
            {c: m["title"] for c, m in timed.items()},
        )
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
        row: axis_kind(name, [*values.values()])
        for row, (name, values, _) in series.items()
        if len(values) > 1
    }
    axis = max(kinds, key=kinds.__getitem__, default=None)
    if axis is None:
        return
    name, values, titles = series[axis]
    kind = kinds[axis]
    if not kind and name.lower() in ("", "well", "wells") and _counts_from_start(sheet, [*values.values()]):
        kind = Axis.BARE
    filled = sheet.block(rows, list(values))
    read = [column for column, has_any in zip(values, (filled != "").any(axis=0), strict=True) if has_any]
    if not kind or 2 * len(read) < len(sheet.rows[rows[0]]) - min(values) or len(read) < 2:
        return
    if len(read) < len(values):
        sheet.note(
            f"Left out {count(len(values) - len(read), 'time')} with no readings ({sheet.place([axis])})."
        )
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
    if any(len(sheet.rows[row]) > max(values) + 1 for row in rows):
        sheet.note("Left out the cells to the right of the last time.")
    for columns in _split_channels(read, values, titles):
        used = [*head, *rows, *title_rows]
        block = Block([*run.values()], sheet.block(rows, columns), lambda well, time: rows[well], used)
        block.title, block.labels = titles.get(columns[0]) or title, labels
        set_axis(sheet, block, name, [values[column] for column in columns], kind)
        for row in head:
            cells = [sheet.cell(row, column) for column in columns]
            if is_temperature(series[row][0], cells[0]):
                block.series["temperature"] = measurements(sheet, "temperature", cells)
        yield block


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
    places = [range(column, column + cells) for column in range(_WELL_REACH) for cells in (1, 2)]
    runs = [(run, at) for at in places for run in _well_runs(sheet, at) if _is_plate([*run.values()])]
    # Names of plates and samples can look like wells too, but there are fewer of them.
    runs.sort(key=lambda found: (min(found[0]), -len(set(found[0].values()))))
    floor = 0
    for run, named_by in runs:
        if min(run) >= floor:
            yield from _row_blocks(sheet, run, named_by, floor)
            floor = max(run) + 1


def one_block_per_well(sheet: Sheet) -> Iterator[Block]:
    """Wells that each head a few rows of their own: the times, several reads, and the mean of those."""
    starts = [
        row for row, cells in enumerate(sheet.rows) if well_name(cells[0]) and row + 2 < len(sheet.rows)
    ]
    title, floor = "", 0
    for start, end in pairwise([*starts, len(sheet.rows)]):
        named = {sheet.text(row, 0): row for row in reversed(range(start + 1, min(end, start + 6)))}
        axis = next(
            (row for name, row in named.items() if axis_kind(name, sheet.rows[row][1:]) == Axis.NAMED), None
        )
        mean = named.get("Mean")
        if axis is None or mean is None:
            continue
        columns = list(range(1, min(len(sheet.rows[axis]), len(sheet.rows[mean]))))
        well = str(well_name(sheet.rows[start][0]))
        block = Block([well], sheet.block([mean], columns), lambda *_, row=mean: row, [start, axis, mean])
        block.title = title = title_above(sheet, start, floor)[0] or title
        set_axis(sheet, block, sheet.text(axis, 0), sheet.rows[axis][1 : len(columns) + 1], Axis.NAMED)
        for row in (row for name, row in named.items() if TEMPERATURE.fullmatch(name)):
            block.series["temperature"] = measurements(sheet, "temperature", sheet.block([row], columns)[0])
            block.rows.append(row)
        sheet.note("Took the mean of each well's several reads.")
        floor = mean + 1
        yield block
