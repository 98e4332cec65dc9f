"""Read a plate map, and add what it says to a plate's table."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._support.wording import count, some
from biosym._tables.cells import Objects, fold, text_of
from biosym._tables.columns import find_column
from biosym._tables.convert import as_series, holds_values
from biosym._tables.plates.grids import find_grids
from biosym._tables.sheet import Dialect, Sheet
from biosym._tables.wells import ROW_LETTERS, well_name, well_position

_RANGE = re.compile(r"([A-Za-z]+\d+) ?[-:–] ?([A-Za-z]+\d+)")
_ROLE_WORDS = re.compile(r"blank|blk\d*|control|ctrl|ctl|vehicle|untreated|empty|^(pos|neg)", re.IGNORECASE)


def map_from_grids(sheets: list[Sheet]) -> pd.DataFrame | None:
    """One column for each grid, named by its title, or else by its sheet."""
    grids = [
        (sheet, grid.title, dict(zip(grid.wells, grid.cells(sheet), strict=True)))
        for sheet in sheets
        for grid in find_grids(sheet, is_map=True)
    ]
    if not grids:
        return None
    wells = sorted({well for *_, cells in grids for well in cells if cells[well] != ""}, key=well_position)
    columns: dict[str, object] = {"well": wells}
    units: dict[str, str] = {}
    for sheet, title, cells in grids:
        name = title or (sheet.name if len(sheets) > 1 else None) or "condition"
        name = f"{name} {len(columns)}" if name in columns else name
        texts = [cells.get(well, "") for well in wells]
        columns[name] = as_series(texts, name, sheet.dialect, units, f"the plate map's {name!r}")
    layout = pd.DataFrame(columns)
    layout.attrs["units"] = units
    return layout


def _wells_in(text: str) -> list[str] | None:
    """The wells in `A1`, `A1:B6` or `A1, C3`."""
    wells = []
    is_one = well_name(text) and not _RANGE.fullmatch(text)
    parts = [text] if is_one else re.split(r" ?[,;] ?", text)
    for part in parts:
        span = _RANGE.fullmatch(part)
        corners = [well_name(corner) for corner in (span.groups() if span else [part])]
        if None in corners:
            return None
        rows, columns = zip(*(well_position(str(corner)) for corner in corners), strict=True)
        for row in range(min(rows), max(rows) + 1):
            wells += [f"{ROW_LETTERS[row]}{column}" for column in range(min(columns), max(columns) + 1)]
    return wells


def _well_texts(table: pd.DataFrame, what: str) -> tuple[pd.Series, list[Hashable]]:
    """What names each row's well, and the columns that it comes from."""
    by_name = {fold(label).replace("_", "").removeprefix("well"): label for label in reversed(table.columns)}
    for name in ("", "s", "position", "positions", "pos", "id", "name"):
        if name in by_name and (name in ("", "s") or "well" in fold(by_name[name]) or name.startswith("pos")):
            return table[by_name[name]], [by_name[name]]
    column = by_name.get("column", by_name.get("col"))
    if "row" in by_name and column is not None:
        letters = table[by_name["row"]].map(lambda row: dict(enumerate(ROW_LETTERS, 1)).get(row, row))
        return letters + table[column].map(text_of), [by_name["row"], column]
    for label in table.columns:
        if len(table) and all(map(well_name, table[label].head(50))):
            return table[label], [label]
    raise InputError(
        f"The {what} has no column of wells, only {some(table.columns, 10)}. "
        "Name one 'well', or lay it out as a grid with 1, 2, 3 across and A, B, C down."
    )


def _canonical(well: object) -> str:
    return well_name(well) or text_of(well)


def wells_of(table: pd.DataFrame) -> Objects:
    """Each row's well, spelled as `A1`."""
    codes, distinct = pd.factorize(_well_texts(table, "table")[0], use_na_sentinel=False)
    return np.array([*map(_canonical, distinct)], dtype=object)[codes]


def _one_row_per_well(layout: pd.DataFrame, plate: list[Hashable]) -> pd.DataFrame:
    texts, sources = _well_texts(layout, "plate map")
    wells = texts.dropna().map(lambda text: _wells_in(str(text)) or [_canonical(text)]).explode()
    rows = layout.drop(columns=sources).loc[wells.index].assign(well=wells.to_numpy())
    # Ranges may overlap, with the compound given by row and the dose by column.
    grouped = rows.groupby([*plate, "well"], sort=False)
    clashes = grouped.nunique().gt(1).stack()
    if clashes.any():
        *key, label = clashes.index[clashes][0]
        raise InputError(f"The plate map gives well {key[-1]} more than one {label!r}. Keep one.")
    return grouped.first().reset_index()


def _separate_roles(layout: pd.DataFrame, units: dict[str, str]) -> pd.DataFrame:
    """Move words like `blank` out of columns of doses, so that those stay numbers."""
    words = pd.Series(None, index=layout.index, dtype=object)
    for label in layout.columns.drop("well"):
        cells = layout[label]
        is_role = np.array([isinstance(cell, str) and bool(_ROLE_WORDS.search(cell)) for cell in cells], bool)
        others = cells.mask(is_role).to_numpy(object, na_value="")
        if is_role.any() and holds_values(others):
            words = words.mask(is_role, cells)
            layout[label] = as_series(list(others), label, Dialect(), units, f"the plate map's {label!r}")
    if words.notna().any():
        layout["content" if "role" in layout else "role"] = words
    return layout


def join_layout(table: pd.DataFrame, layout: pd.DataFrame) -> tuple[pd.DataFrame, list[Hashable]]:
    """The table with the map's columns, and the names of those."""
    attrs, notes = table.attrs, table.attrs["notes"]
    attrs["units"] |= layout.attrs.get("units", {})
    layout = layout.reset_index(drop=True)
    layout.attrs = {}
    plate = [label for label in table if fold(label) == "plate" and "plate" in map(fold, layout)]
    layout = layout.rename(columns={find_column(layout, "plate"): plate[0]} if plate else {})
    layout = _separate_roles(_one_row_per_well(layout, plate), attrs["units"])
    layout.columns = [f"{c} (map)" if c in table and c not in ("well", *plate) else c for c in layout.columns]
    keys = table[plate].assign(well=wells_of(table))
    layout = layout.astype(dict.fromkeys(keys, object))
    matched = keys.astype(object).merge(layout, how="left", indicator="_found")
    is_mapped = (matched.pop("_found") == "both").to_numpy()
    if not is_mapped.any():
        ours, theirs = some(layout["well"], 3), some(keys["well"].unique(), 3)
        raise InputError(f"The plate map's wells ({ours}) are not those of the file ({theirs}).")
    added = [label for label in layout if label not in keys]
    notes.append(f"The plate map adds {some(map(repr, added), 10)}.")
    if unmapped := list(keys["well"][~is_mapped].unique()):
        notes.append(f"The plate map leaves out {count(len(unmapped), 'well')}: {some(unmapped)}.")
    if unread := sorted(set(layout["well"]) - set(keys["well"])):
        notes.append(f"The file lacks {count(len(unread), 'well')} of the plate map: {some(unread)}.")
    joined = pd.concat([table, matched[added]], axis=1)
    joined.attrs = attrs
    return joined, added
