"""Join a plate's blocks into one table of well, time, value and channel."""

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._tables.blocks import Block
from biosym._tables.cells import Cell, text_of
from biosym._tables.convert import Column, convert, numbers
from biosym._tables.grids import grid_blocks
from biosym._tables.kinetics import one_block_per_well, wells_as_columns, wells_as_rows
from biosym._tables.plain import first_places, note_strays, position_of
from biosym._tables.sheet import Sheet, count, some
from biosym._tables.times import Ambiguous
from biosym._tables.wells import well_position

_CHANNEL = re.compile(r"channel|wavelength|filter|signal|measurement|label", re.IGNORECASE)
_OWN_COLUMNS = ("well", "time", "cycle", "value", "channel", "temperature")


def find_blocks(sheet: Sheet) -> list[Block]:
    """The plate's readings. Beside kinetics, grids are the instrument's own results or its layout."""
    if sheet.options.wide is False or sheet.options.header is not None:
        return []
    blocks = [*wells_as_columns(sheet), *wells_as_rows(sheet), *one_block_per_well(sheet)]
    timed = [block for block in blocks if "time" in block.series]
    return sorted(timed or grid_blocks(sheet) or blocks, key=lambda block: block.rows[0])


def _some_wells(block: Block, positions: list[int], title: str, without: str | None) -> Block:
    return replace(
        block,
        wells=[block.wells[position] for position in positions],
        cells=block.cells[positions],
        row_of=lambda well, time: block.row_of(positions[well], time),
        title=title,
        labels={
            name: [cells[p] for p in positions] for name, cells in block.labels.items() if name != without
        },
    )


def _plates_and_wells(block: Block) -> list[tuple[Cell, str]]:
    plates = next((cells for name, cells in block.labels.items() if "plate" in name.lower()), None)
    return list(zip(plates or [""] * len(block.wells), block.wells, strict=True))


def _split_repeated_wells(block: Block) -> list[Block]:
    """A well on several rows has a channel on each, unless a column says that they are different plates."""
    wells = _plates_and_wells(block)
    name = next((name for name in block.labels if _CHANNEL.search(name)), None)
    if len(set(wells)) == len(wells) and (name is None or len(set(block.labels[name])) > 1):
        return [block]
    name = name or next(
        (
            name
            for name, cells in block.labels.items()
            if len(set(zip(wells, cells, strict=True))) == len(wells)
        ),
        None,
    )
    groups: dict[tuple[Cell, int], list[int]] = {}
    copies: Counter[object] = Counter()
    for position, well in enumerate(wells):
        title = block.labels[name][position] if name else block.title
        copies[title, well] += 1
        groups.setdefault((title, copies[title, well]), []).append(position)
    return [_some_wells(block, positions, text_of(title), name) for (title, _), positions in groups.items()]


def _into_channels(blocks: list[Block]) -> dict[str, list[Block]]:
    """Blocks continue a channel with further wells or later times. All else gets a channel of its own."""
    channels: dict[str, list[Block]] = {}
    latest: dict[str, dict[tuple[Cell, str], float]] = {}
    copies: Counter[str] = Counter()
    title = "signal"
    for block in blocks:
        axis = block.series.get("time", block.series.get("cycle", np.zeros(1)))
        title, wells = block.title or title, _plates_and_wells(block)
        for copy in range(1, copies[title] + 2):
            name = title if copy == 1 else f"{title} {copy}"
            seen = latest.setdefault(name, {})
            if all(seen.get(well, -np.inf) < axis[0] for well in wells):
                break
        copies[title] = max(copies[title], copy)
        seen.update(dict.fromkeys(wells, axis[-1]))
        channels.setdefault(name, []).append(block)
    return channels


def _readings(sheet: Sheet, channel: str, blocks: list[Block], places: dict[str, str]) -> Column:
    cells = np.concatenate([block.cells.ravel() for block in blocks])
    starts = np.cumsum([0, *(block.cells.size for block in blocks)]).tolist()

    def place(position: int) -> str:
        index = bisect_right(starts, position) - 1
        well, time = divmod(position - starts[index], blocks[index].cells.shape[1])
        return f"{sheet.place([blocks[index].row_of(well, time)])}, well {blocks[index].wells[well]}"

    try:
        column = numbers(cells, channel, sheet.options, sheet.marks)
    except Ambiguous as doubt:
        raise InputError(f"On {place(position_of(cells, doubt.text))}: {doubt}") from None
    sheet.notes.extend(column.notes)
    places.update(first_places(column, place))
    note_strays(sheet, column, channel, place)
    column.is_whole = False
    return column


def _channel_table(sheet: Sheet, channel: str, blocks: list[Block], places: dict[str, str]) -> pd.DataFrame:
    wells = sorted({well for block in blocks for well in block.wells}, key=well_position)
    ranks = {well: rank for rank, well in enumerate(wells)}
    codes = np.concatenate(
        [np.repeat([ranks[well] for well in each.wells], each.cells.shape[1]) for each in blocks]
    )
    readings = _readings(sheet, channel, blocks, places)
    columns: dict[str, Any] = {"well": pd.Series(wells).array.take(codes), "value": readings.stored()}
    for name in dict.fromkeys(name for block in blocks for name in block.series):
        unknown = {id(each): np.full(each.cells.shape[1], np.nan) for each in blocks}
        columns[name] = np.concatenate(
            [np.tile(b.series.get(name, unknown[id(b)]), len(b.wells)) for b in blocks]
        )
    for name in dict.fromkeys(name for block in blocks for name in block.labels):
        cells = np.array(
            [cell for b in blocks for cell in b.labels.get(name, [""] * len(b.wells))], dtype=object
        )
        repeats = np.concatenate([np.full(len(block.wells), block.cells.shape[1]) for block in blocks])
        labels = pd.Series(convert(cells, name, sheet.options, sheet.marks).stored()).repeat(repeats)
        columns[f"{name} label" if name.lower() in _OWN_COLUMNS else name] = labels.reset_index(drop=True)
    has_reading = ~np.isnan(readings.numbers) | (readings.censoring != 0)
    empty = [wells[code] for code in np.flatnonzero(np.bincount(codes, has_reading) == 0)]
    if empty:
        sheet.note(f"In {channel!r}, {count(len(empty), 'well')} without readings: {some(empty)}.")
    table = pd.DataFrame(columns).assign(channel=channel)
    return table.take(np.argsort(codes, kind="stable"))


def plate_table(sheet: Sheet, blocks: list[Block]) -> pd.DataFrame:
    used = {row for block in blocks for row in block.rows}
    channels = _into_channels([part for block in blocks for part in _split_repeated_wells(block)])
    places: dict[str, str] = {}
    parts = [_channel_table(sheet, name, members, places) for name, members in channels.items()]
    table = pd.concat(parts, ignore_index=True)
    table = table[
        [*(name for name in _OWN_COLUMNS if name in table), *(n for n in table if n not in _OWN_COLUMNS)]
    ]
    unused = [row for row in range(len(sheet.rows)) if row not in used]
    first, last = min(used), max(used)
    sheet.note_skipped([row for row in unused if row < first], "above the plate")
    sheet.note_skipped([row for row in unused if first < row < last], "among the readings")
    sheet.note_skipped([row for row in unused if row > last], "below the plate")
    if len(channels) > 1:
        sheet.note(f"The plate has {len(channels)} channels: {some(map(repr, channels), 8)}.")
    has_hours = "time" in table and all(block.has_time_unit for block in blocks)
    table.attrs.update(units={"time": "h"} if has_hours else {}, places={"value": places}, origins={})
    table.attrs["shape"] = [
        f"channel {name!r}: {_extent(part)} ({sheet.place({row for block in members for row in block.rows})})"
        for (name, members), part in zip(channels.items(), parts, strict=True)
    ]
    return table


def _extent(part: pd.DataFrame) -> str:
    wells = part["well"].nunique()
    return count(wells, "well") + (f" at {count(len(part) // wells, 'time')}" if len(part) > wells else "")
