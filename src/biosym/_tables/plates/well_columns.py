"""Find blocks with a well in each column, and times down."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from biosym._support.wording import count, some
from biosym._tables.cells import Cell, is_value
from biosym._tables.plain.headers import spread
from biosym._tables.plain.stacking import copy_numbers
from biosym._tables.plates import blocks
from biosym._tables.plates.blocks import Axis, Block, axis_kind, measurements, set_axis
from biosym._tables.plates.margins import title_above
from biosym._tables.sheet import Sheet
from biosym._tables.units import unit_in_cell
from biosym._tables.wells import is_plate, well_name


def _well_columns(cells: Sequence[Cell]) -> dict[int, str]:
    # Probing a few cells spares the rows of numbers a full scan.
    probes = cells[len(cells) // 6 :: 1 + len(cells) // 7]
    if not any(isinstance(cell, str) and cell[:1].isalpha() and well_name(cell) for cell in probes):
        return {}
    wells = {column: well for column, cell in enumerate(cells) if (well := well_name(cell))}
    return wells if is_plate(list(wells.values())) else {}


def _split_at_repeats(wells: dict[int, str]) -> list[dict[int, str]]:
    """Channels that stand side by side, or interleaved: the nth copy of each well goes to the nth part."""
    parts: dict[str, dict[int, str]] = {}
    for (column, well), copy in zip(wells.items(), copy_numbers([*wells.values()]), strict=True):
        parts.setdefault(copy, {})[column] = well
    return [*parts.values()]


def _column_name(sheet: Sheet, header: int, column: int, end: int) -> str:
    name, below = sheet.text(header, column), sheet.text(header + 1, column) if header + 1 < end else ""
    if below and not is_value(below):
        return f"{name} ({unit})" if (unit := unit_in_cell(below)) else f"{name} {below}".strip()
    return name or (sheet.text(header - 1, column) if header and not sheet.follows_gap(header) else "")


def _timed_rows(sheet: Sheet, start: int, end: int, axis: int, columns: list[int]) -> list[int]:
    """The rows that carry a time, passing over remarks until something else starts."""
    rows: list[int] = []
    for row in range(start, end):
        if is_value(sheet.cell(row, axis)):
            is_detached = bool(rows) and (row - rows[-1] > 1 or sheet.follows_gap(row))
            if not is_detached or len(sheet.rows[row]) > columns[len(columns) * 3 // 4]:
                rows.append(row)
        elif row - max([start, *rows[-1:]]) > 3 or (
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
    kinds = {at: axis_kind(names[at], [sheet.cell(row, at) for row in below]) for at in beside}
    axis = max(kinds, key=kinds.__getitem__, default=-1)
    kind = kinds.get(axis, Axis.NONE)
    if kind:
        timed = _timed_rows(sheet, header + 1, end, axis, columns)
    else:
        counts = {row: sum(map(is_value, sheet.block([row], columns)[0])) for row in below[:3]}
        timed = [row for row in counts if 2 * counts[row] > len(wells)]
        if len(timed) != 1 or len(columns) < 6:
            return
    unread = {row for row in timed if all(sheet.cell(row, column) == "" for column in columns)}
    read = [row for row in timed if row not in unread]
    if unread and read:
        sheet.note(f"Left out {count(len(unread), 'time')} with no readings ({sheet.place(unread)}).")
    first = min(timed, default=header)
    temperatures = [c for c in beside if blocks.is_temperature(sheet.text(header, c), sheet.cell(first, c))]
    others = [c for c in beside if c not in temperatures and (not kind or names[c] != names[axis])]
    divider = _divider(sheet, read, axis, [column for column in others if not kinds[column]])
    if ignored := [c for c in others if c != divider and any(sheet.cell(row, c) != "" for row in read)]:
        listed = some(repr(names[column] or f"column {column + 1}") for column in ignored)
        sheet.note(f"Left out {listed}, beside the wells.")
    groups: dict[Cell, list[int]] = {}
    for row in read:
        groups.setdefault(sheet.cell(row, divider), []).append(row)
    for label, rows in groups.items():
        used = [header, *rows, *unread]
        block = Block([*wells.values()], sheet.block(rows, columns).T, np.array(rows), used)
        if divider >= 0:
            block.labels[names[divider] or "channel"] = [label] * len(wells)
        if kind:
            set_axis(sheet, block, names[axis], [sheet.cell(row, axis) for row in rows], kind)
        if temperatures:
            cells = [sheet.cell(row, temperatures[0]) for row in rows]
            block.series["temperature"] = measurements(sheet, "temperature", cells)
            block.title = blocks.channel_of_temperature(sheet.text(header, temperatures[0]))
        yield block


def _divider(sheet: Sheet, rows: list[int], axis: int, columns: list[int]) -> int:
    """The column that says which plate or channel a row is, where the same times come several times; or -1."""
    times = [sheet.cell(row, axis) for row in rows]
    if len(set(times)) == len(times):
        return -1
    for column in columns:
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
                if has_titles:
                    block.rows.append(header - 1)
                elif block.title == title:
                    block.rows += title_rows
                floor = max(floor, max(block.rows) + 1)
                yield block
