"""Join a plate's blocks into one table of well, time, value and channel."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from statistics import mode

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._support.wording import count, some
from biosym._tables import account
from biosym._tables.cells import is_value, position_of, text_of
from biosym._tables.convert import as_series
from biosym._tables.numbers import numbers
from biosym._tables.plain.headers import spread
from biosym._tables.plain.stacking import copy_numbers
from biosym._tables.plain.widths import note_shorter, refuse_longer
from biosym._tables.plates.blocks import Block
from biosym._tables.plates.grids import grid_blocks
from biosym._tables.plates.well_columns import wells_as_columns
from biosym._tables.plates.well_rows import one_block_per_well, wells_as_rows, wells_in_strips
from biosym._tables.sheet import Sheet
from biosym._tables.times import Ambiguous
from biosym._tables.wells import well_position

_CHANNEL = re.compile(r"channel|wavelength|filter|signal|measurement|label", re.IGNORECASE)
_CLOCK = re.compile(r"\d:\d\d|\d ?(?:h|min|s|sec)\b")
_MOST_CHANNELS = 24
_OWN_COLUMNS = ("well", "time", "cycle", "value", "channel", "temperature")


def find_blocks(sheet: Sheet) -> list[Block]:
    """Every block of wells in the sheet, the instrument's own results and its layout included."""
    if sheet.options.wide is False:
        return []
    if sheet.options.header is not None:
        grids = grid_blocks(replace(sheet, notes=[]), ())
        return [grid for grid in grids if sheet.options.header in (sheet.lines[row] for row in grid.rows)]
    blocks = [*wells_as_columns(sheet), *wells_as_rows(sheet), *one_block_per_well(sheet)]
    blocks = blocks or [*wells_in_strips(sheet)]
    grids = grid_blocks(sheet, rows_of(block for block in blocks if "time" in block.series))
    gridded = rows_of(grids)
    blocks = [block for block in blocks if "time" in block.series or gridded.isdisjoint(block.rows)]
    return sorted(blocks + grids, key=lambda block: block.rows[0])


def rows_of(blocks: Iterable[Block]) -> set[int]:
    return {row for block in blocks for row in block.rows}


def is_map(blocks: list[Block]) -> bool:
    """Whether grids repeat a few values, as doses do and readings do not."""
    values = [cell for block in blocks for cell in block.cells.ravel() if is_value(cell)]
    return 3 * len(set(values)) <= len(values)


def _check_left(sheet: Sheet, found: list[Block], blocks: list[Block]) -> None:
    left = account.skipped_blocks(sheet, rows_of(found))
    if blocks[0].is_series:
        # An instrument may work out a dozen results for each well.
        size = sum(max(block.cells.size, 12 * len(block.wells)) for block in blocks)
        skipped = len(account.numbers_in(sheet, chain(*left)))
    else:
        # Distinct numbers count here, so that a map of doses does not outweigh the readings.
        left = [rows for rows in left if not account.is_report(sheet, rows) or is_map(blocks)]
        size = len({cell for block in blocks for cell in block.cells.ravel()})
        skipped = len(set(account.numbers_in(sheet, chain(*left))))
    if skipped > size:
        raise account.too_much_left(sheet, rows_of(blocks), left)


def _check_channels(sheet: Sheet, channels: dict[str, list[Block]], among: list[int]) -> None:
    """Refuse what are probably the times of one channel. `among` are the rows skipped between the blocks."""
    firsts = [members[0] for members in channels.values()]
    titles = spread([block.title for block in firsts])
    most = 0 if firsts[0].is_series else max(Counter(titles).values())
    lines = {" ".join(sheet.texts(row)): row for row in among}
    timed = [row for text, row in lines.items() if _CLOCK.search(text)]
    plates = {title for title in titles if "plate" in title.lower()}
    if len(firsts) - len(plates) >= _MOST_CHANNELS or 3 <= most <= len(timed) + 1:
        unread = f", and the times on {sheet.place(timed)} were not understood" if timed else ""
        raise account.NotUnderstood(
            f"The same wells are read {len(firsts)} times on {sheet.place(rows_of(firsts))}{unread}. "
            "Write what each block is on the line above it, as in 'Time 10 min' or 'Plate 2'."
        )


def _some_wells(block: Block, picked: list[int], title: str, without: str | None) -> Block:
    labels = {name: [cells[at] for at in picked] for name, cells in block.labels.items() if name != without}
    wells, cells, rows = [block.wells[at] for at in picked], block.cells[picked], block.cell_rows[picked]
    return replace(block, wells=wells, cells=cells, cell_rows=rows, title=title, labels=labels)


def _plates_and_wells(block: Block) -> Sequence[object]:
    plates = next((cells for name, cells in block.labels.items() if "plate" in name.lower()), None)
    return block.wells if plates is None else list(zip(plates, block.wells, strict=True))


def _split_repeated_wells(block: Block) -> list[Block]:
    """A well on several rows has a channel on each, unless a column says that they are different plates."""
    wells = _plates_and_wells(block)
    name = next((name for name in block.labels if _CHANNEL.search(name)), None)
    if len(set(wells)) == len(wells) and (name is None or len(set(block.labels[name])) > 1):
        return [block]
    pairs = {name: set(zip(wells, cells, strict=True)) for name, cells in block.labels.items()}
    name = name or next((name for name in pairs if len(pairs[name]) == len(wells)), None)
    titles = block.labels[name] if name else [block.title] * len(wells)
    groups: dict[tuple[object, str], list[int]] = {}
    for position, copy in enumerate(copy_numbers(zip(titles, wells, strict=True))):
        groups.setdefault((titles[position], copy), []).append(position)
    return [_some_wells(block, positions, text_of(title), name) for (title, _), positions in groups.items()]


def _into_channels(blocks: list[Block]) -> dict[str, list[Block]]:
    """Blocks continue a channel with further wells or later times. All else gets a channel of its own."""
    channels: dict[str, list[Block]] = {}
    latest: dict[str, dict[object, float]] = {}
    copies: Counter[str] = Counter()
    title = "signal"
    for block in blocks:
        axis = block.series.get("time", block.series.get("cycle", np.zeros(1)))
        title, wells, start = block.title or title, _plates_and_wells(block), float(axis[0])
        for copy in range(1, copies[title] + 2):
            name = title if copy == 1 else f"{title} {copy}"
            seen = latest.setdefault(name, {})
            if all(seen.get(well, -np.inf) < start for well in wells):
                break
        copies[title] = max(copies[title], copy)
        seen.update(dict.fromkeys(wells, float(axis[-1])))
        channels.setdefault(name, []).append(block)
    return channels


def _channel_table(sheet: Sheet, channel: str, blocks: list[Block], places: dict[str, str]) -> pd.DataFrame:
    """One row for each reading, well by well, indexed by its line."""
    listed = pd.Series([well for block in blocks for well in block.wells], dtype=object)
    wells = sorted(listed.unique(), key=well_position)
    # How many readings each block has for each of its wells.
    lengths = np.repeat([block.cells.shape[1] for block in blocks], [len(block.wells) for block in blocks])
    codes = np.repeat(pd.Index(wells, dtype=object).get_indexer(listed).astype(np.int16), lengths)
    cells = np.concatenate([block.cells.ravel() for block in blocks])
    lines = np.array(sheet.lines)[np.concatenate([block.cell_rows.ravel() for block in blocks])]

    def place(position: int) -> str:
        return f"{sheet.line_word} {lines[position]}, well {wells[codes[position]]}"

    try:
        readings = replace(numbers(cells, channel, sheet.dialect), is_whole=False)
    except Ambiguous as doubt:
        raise InputError(f"On {place(position_of(cells, doubt.text))}: {doubt}") from None
    found = readings.locate(channel, lambda at: some(map(place, at), 3, "; "))
    places.update({text: f"{places[text]}; {at}" if text in places else at for text, at in found.items()})
    sheet.notes.extend(readings.notes)
    table = pd.DataFrame({"well": pd.Series(wells).array.take(codes), "value": readings.stored()}, copy=False)
    table["channel"] = channel
    for name in dict.fromkeys(name for block in blocks for name in block.series):
        parts = [np.broadcast_to(each.series.get(name, np.nan), each.cells.shape).ravel() for each in blocks]
        table[name] = np.concatenate(parts)
    for name in dict.fromkeys(name for block in blocks for name in block.labels):
        texts = [cell for block in blocks for cell in block.labels.get(name, [""] * len(block.wells))]
        labels = as_series(texts, name, sheet.dialect, {}, repr(name)).repeat(lengths)
        table[f"{name} label" if name.lower() in _OWN_COLUMNS else name] = labels.reset_index(drop=True)
    unread = np.bincount(codes[np.isnan(readings.numbers) & (readings.censoring == 0)], None, len(wells))
    if empty := [wells[code] for code in np.flatnonzero(unread == np.bincount(codes))]:
        sheet.note(f"In {channel!r}, {count(len(empty), 'well')} without readings: {some(empty)}.")
    table.index = lines
    return table.take(np.argsort(codes, kind="stable")) if (codes[1:] < codes[:-1]).any() else table


def _check_widths(sheet: Sheet, block: Block) -> None:
    """In a text file, a field too many or too few moves the readings after it into other wells or times."""
    rows = np.unique(block.cell_rows).tolist()
    widths = [sheet.widths[row] for row in rows]
    if min(widths) == max(widths):
        return
    usual = mode(widths)
    named = max((sheet.widths[row] for row in set(block.rows).difference(rows)), default=usual)
    refuse_longer(sheet, [row for row in rows if is_value(sheet.cell(row, usual))], max(usual, named))
    if shorter := [row for row in rows if sheet.widths[row] < min(usual, named)]:
        note_shorter(sheet, shorter)


def plate_table(sheet: Sheet, found: list[Block]) -> pd.DataFrame:
    """Beside kinetics, the other blocks are the instrument's own results or its layout."""
    blocks = [block for block in found if block.is_series] or found
    used = rows_of(blocks)
    unused = [row for row in range(len(sheet.rows)) if row not in used]
    first, last = min(used), max(used)
    among = [row for row in unused if first < row < last]
    channels = _into_channels([part for block in blocks for part in _split_repeated_wells(block)])
    if sheet.options.header is None:
        _check_channels(sheet, channels, among)
        _check_left(sheet, found, blocks)
    if sheet.widths:
        for block in blocks:
            _check_widths(sheet, block)
    places: dict[str, str] = {}
    table = pd.concat([_channel_table(sheet, name, members, places) for name, members in channels.items()])
    lines, own = sheet.placing(table.index), [name for name in _OWN_COLUMNS if name in table]
    table = table[[*own, *table.columns.drop(own)]].reset_index(drop=True)
    sheet.note_skipped([row for row in unused if row < first], "above the plate")
    sheet.note_skipped(among, "among the readings")
    sheet.note_skipped([row for row in unused if row > last], "below the plate")
    if len(channels) > 1:
        sheet.note(f"The plate has {len(channels)} channels: {some(map(repr, channels), 8)}.")
    has_hours = "time" in table and all(block.has_time_unit for block in blocks)
    units = {"time": "h"} if has_hours else {}
    shape = [f"channel {name!r}: {_extent(sheet, members)}" for name, members in channels.items()]
    table.attrs.update(units=units, places={"value": places}, origins={}, shape=shape, lines=lines)
    return table


def _extent(sheet: Sheet, blocks: list[Block]) -> str:
    wells = len(set[str]().union(*(block.wells for block in blocks)))
    readings = sum(block.cells.size for block in blocks)
    times = f" at {count(readings // wells, 'time')}" if readings > wells else ""
    return f"{count(wells, 'well')}{times} ({sheet.place(rows_of(blocks))})"
