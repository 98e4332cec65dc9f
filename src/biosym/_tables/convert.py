"""Turn a column of cells into numbers, dates or labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biosym._tables import times
from biosym._tables.cells import (
    Reading,
    censored_text,
    decimal_marks,
    is_missing,
    parse_reading,
    tidy_text,
)
from biosym._tables.sheet import Options, count, some
from biosym._tables.times import Ambiguous
from biosym._tables.units import HOURS_PER, conversion, is_unit, split_unit, time_unit_in

_SAMPLE = 300
_DATE_NAME = re.compile(r"(.*[ _])?(date|datum|date ?time|timestamp)", re.IGNORECASE)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?")
_CHUNK = 4096
_FLOAT = re.compile(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?")
_INTEGER = re.compile(r"[-+]?\d{1,18}")
Objects = NDArray[np.object_]


@dataclass
class Column:
    """Numbers, with the censoring and stray words beside them; or else dates or labels in `other`."""

    numbers: NDArray[np.float64]
    censoring: NDArray[np.int8]
    # The text of each cell that should be a number or a date and is none, by position.
    strays: dict[int, str] = field(default_factory=dict)
    other: Any = None
    unit: str = ""
    is_duration: bool = False
    is_whole: bool = False
    notes: list[str] = field(default_factory=list)

    def stored(self) -> Any:
        """The column as a table holds it: censored readings and stray words stay text."""
        if self.other is not None:
            return self.other
        censored = np.flatnonzero(self.censoring)
        if not self.strays and not len(censored):
            return self.numbers.astype(np.int64) if self.is_whole else self.numbers
        mixed = self.numbers.astype(object)
        for side, unbounded in ((-1, "<LOD"), (1, "OVRFLW")):
            rows = censored[self.censoring[censored] == side]
            limits, codes = np.unique(self.numbers[rows], return_inverse=True)
            texts = [unbounded if np.isnan(limit) else censored_text(limit, side) for limit in limits]
            mixed[rows] = np.array(texts, dtype=object)[codes]
        mixed[list(self.strays)] = list(self.strays.values())
        return pd.Series(mixed, dtype=object)


def _other(values: Any, notes: list[str] | None = None) -> Column:
    return Column(np.empty(0), np.empty(0, np.int8), other=values, notes=notes or [])


def labels(cells: Objects) -> Column:
    # Labels mostly come in runs, and are mostly tidy as they are.
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
    heads = cells[starts] if len(starts) < len(cells) else cells
    if not _are_tidy(heads):
        codes, distinct = pd.factorize(heads)
        texts = np.array([*(tidy_text(_written(cell)) or None for cell in distinct), None], dtype=object)
        cells = np.repeat(texts[codes], np.diff(starts, append=len(cells)))
    return _other(pd.Series(cells, copy=False).array)


def _near_twins(distinct: Iterable[str], name: str) -> list[str]:
    """Point out labels like `treated` and `Treated`. They stay apart, since `Aa` and `aa` must."""
    spellings = defaultdict(list)
    for text in distinct:
        spellings[text.casefold().replace(" ", "").rstrip(".")].append(repr(text))
    twins = [" and ".join(texts) for texts in spellings.values() if len(texts) > 1]
    return [f"In {name!r}, these count as different labels: {some(twins, 3)}."] if twins else []


def _are_tidy(cells: Objects) -> bool:
    try:
        joined = "|".join(["", *cells, ""])
    except TypeError:
        return False
    flaws = ("||", "  ", " |", "| ") if " " in joined else ("||",)
    return joined.isascii() and joined.isprintable() and not any(flaw in joined for flaw in flaws)


def _written(cell: object) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def _sample(cells: Objects) -> list[object]:
    """Cells from the whole length, tidied, and none that is missing."""
    for step in (1 + len(cells) // _SAMPLE, 1):
        picked = cells[::step]
        present = picked[~pd.isna(picked) & (picked != "")][: 2 * _SAMPLE]
        tidied = (tidy_text(cell) if isinstance(cell, str) else cell for cell in present)
        sample = [cell for cell in tidied if not (isinstance(cell, str) and is_missing(cell))]
        if sample:
            break
    return sample


def _share(sample: list[object], test: Callable[[str], object]) -> float:
    return sum(bool(test(cell)) for cell in sample if isinstance(cell, str)) / max(len(sample), 1)


def _is_word(text: str) -> bool:
    if len(text) > 15 and text.isdecimal() and not text.endswith("000"):
        # A barcode, whose last digits a number would lose.
        return True
    reading = parse_reading(text)
    if reading is None:
        return not (times.is_duration(text) or times.is_date(text))
    # `over` and `sat` are ordinary labels too, and `5A` is a name more often than a current.
    return (np.isnan(reading.value) and text.isalpha() and text.islower()) or (
        reading.unit in tuple("ADHJKLSVW") and " " not in text
    )


def holds_values(cells: Objects) -> bool:
    """Whether at least half of what the column holds is numbers, times or dates."""
    sample = _sample(cells)
    return bool(sample) and _share(sample, _is_word) <= 0.5


def convert(cells: Objects, name: str, options: Options, marks: set[str], separator: str = "") -> Column:
    """Read a column as what most of its cells are. `marks` are the decimal marks proven elsewhere."""
    sample = _sample(cells)
    if _share(sample, _is_word) > 0.5 or (
        not sample and any(str(cell).lower() == "none" for cell in cells[:9])
    ):
        column = labels(cells)
        if len(cells) <= 100_000:
            column.notes = _near_twins(column.other.dropna().unique(), name)
        return column
    if _share(sample, times.is_date) >= 0.5:
        return _dates(cells, name, options)
    column = numbers(cells, name, options, marks, separator)
    return _serial_dates(column, name) or column


def _serial_dates(column: Column, name: str) -> Column | None:
    """Dates that have lost their format in a spreadsheet, and show as days since 1900."""
    if not _DATE_NAME.fullmatch(name) or column.strays:
        return None
    days = column.numbers
    if np.isnan(days).all() or np.any((days < 30_000) | (days > 70_000)):
        return None
    moments = np.datetime64("1899-12-30", "us") + np.round(days * 86_400).astype("timedelta64[s]")
    return _other(moments, [f"Read {name!r} as a spreadsheet's day numbers."])


def _dates(cells: Objects, name: str, options: Options) -> Column:
    if len(cells) > 10_000 and _share(_sample(cells), _ISO_DATE.fullmatch) == 1:
        with suppress(ValueError, TypeError):
            return _other(pd.to_datetime(cells, format="ISO8601", cache=False).to_numpy("datetime64[us]"))
    codes, distinct = pd.factorize(cells)
    texts = [tidy_text(_written(cell)) for cell in distinct]
    dated = [text for text in texts if times.is_date(text)]
    moments = dict(zip(dated, times.parse_dates(dated, options.day_first), strict=True))
    strays = {code: text for code, text in enumerate(texts) if not moments.get(text) and not is_missing(text)}
    if strays:
        values = np.array([*(moments.get(text) or strays.get(code) for code, text in enumerate(texts)), None])
        column = _other(pd.Series(values[codes], dtype=object))
        column.strays = {int(row): strays[codes[row]] for row in np.flatnonzero(np.isin(codes, list(strays)))}
        return column
    return _other(np.array([*map(moments.get, texts), None], dtype="datetime64[us]")[codes])


def _decimal_mark(sample: list[object], options: Options, marks: set[str], separator: str) -> str:
    """The column's decimal mark, or "" where `1,234` and `1.234` cannot be told."""
    if options.decimal:
        return options.decimal
    own = decimal_marks(sample)
    if len(own or marks) == 1:
        return min(own or marks)
    # Where fields end in semicolons, `500; 1.000; 2.000` is as likely to count thousands.
    may_group = (separator == ";" or bool(marks)) and _share(sample, _INTEGER.fullmatch)
    return "" if own or may_group or _share(sample, lambda text: "," in text) else "."


def are_plain_numbers(
    cells: Objects, decimal: str, options: Options, marks: set[str], separator: str
) -> bool:
    """Whether pandas, given this decimal mark, would read most of such cells as `convert` does."""
    sample = _sample(cells)
    plain = re.compile(rf"[-+]?[\d{decimal}]+(?:[eE][-+]?\d+)?")
    return (
        _share(sample, plain.fullmatch) > 0.5 and _decimal_mark(sample, options, marks, separator) == decimal
    )


def numbers(cells: Objects, name: str, options: Options, marks: set[str], separator: str = "") -> Column:
    """Read cells that are meant as numbers or durations."""
    sample = _sample(cells)
    decimal = _decimal_mark(sample, options, marks, separator)
    if len(cells) > 10_000 and (decimal != "." or _share(sample, _is_spelled) > 0.5):
        # Such columns take a step in Python for each text, so each distinct one is taken once.
        codes, distinct = pd.factorize(cells)
        plain = np.append(_plain_numbers(distinct, decimal, sample), np.nan)
        values, is_spelled = plain[codes], np.append(np.isnan(plain[:-1]), False)
        rows = np.flatnonzero(is_spelled[codes])
        codes, distinct = (np.cumsum(is_spelled) - 1)[codes[rows]], distinct[is_spelled[:-1]]
    else:
        values = _plain_numbers(cells, decimal, sample)
        rows = np.flatnonzero(np.isnan(values))
        codes, distinct = pd.factorize(cells[rows])
        rows, codes = rows[codes >= 0], codes[codes >= 0]
    column = Column(values, np.zeros(len(cells), np.int8))
    if len(rows):
        texts = [tidy_text(_written(cell)) for cell in distinct]
        proven = options.decimal or marks or decimal_marks(sample)
        _read_spelled(column, rows, codes, texts, name, options, decimal, bool(proven))
    column.is_whole = (
        not column.is_duration
        and all(_is_integer(cell, decimal) for cell in sample)
        and bool(np.all((values == np.trunc(values)) & (np.abs(values) < 2**53)))
    )
    return column


def _is_spelled(text: str) -> bool:
    return not _FLOAT.fullmatch(text)


def _is_integer(cell: object, decimal: str) -> bool:
    return not isinstance(cell, str) or (decimal or ".") not in cell


def _plain_numbers(cells: Objects, decimal: str, sample: list[object]) -> NDArray[np.float64]:
    """The cells that need no interpreting, all at once, and NaN for the rest."""
    if decimal != ".":
        swap = str.maketrans(".,", "?." if decimal else "??")
        cells = np.array(
            [cell.translate(swap) if isinstance(cell, str) else cell for cell in cells], dtype=object
        )
    # Python's float is exact and twice as quick as pandas, but stops at the first text that is no number.
    spelled = {cell for cell in sample if isinstance(cell, str) and _is_spelled(cell)}
    is_plain = np.ones(len(cells), bool)
    if spelled:
        is_plain = ~np.fromiter(map(spelled.__contains__, cells), bool, len(cells))
    values = np.full(len(cells), np.nan)
    for start in range(0, len(cells), _CHUNK):
        rows = start + np.flatnonzero(is_plain[start : start + _CHUNK])
        try:
            values[rows] = cells[rows].astype(np.float64)
        except ValueError:
            rows = rows[pd.notna(pd.to_numeric(cells[rows], errors="coerce"))]
            with suppress(ValueError):
                values[rows] = cells[rows].astype(np.float64)
    return values


def _read_spelled(
    column: Column,
    rows: NDArray[np.intp],
    codes: NDArray[np.intp],
    texts: list[str],
    name: str,
    options: Options,
    decimal: str,
    proven: bool,
) -> None:
    """Fill in the cells that are no plain numbers. `texts[codes[i]]` stands in `rows[i]`."""
    values, censoring = np.full(len(texts), np.nan), np.zeros(len(texts), np.int8)
    readings = {code: reading for code, text in enumerate(texts) if (reading := parse_reading(text))}
    for code, reading in readings.items():
        if reading.doubtful and (not decimal or (reading.doubtful == "," and not proven)):
            raise Ambiguous(
                texts[code],
                f"may mean {reading.value:g} or {reading.value * 1000:.0f}. Give the file's decimal mark "
                "with --decimal , or --decimal . (decimal= in Python)",
            )
        if reading.doubtful not in ("", decimal) and not column.notes:
            column.notes.append(f"In {name!r}, read {texts[code]} as {reading.under(decimal):.0f}.")
        values[code], censoring[code] = reading.under(decimal), reading.censoring
    clocks = [code for code, text in enumerate(texts) if code not in readings and times.is_duration(text)]
    # Zero is the same in any unit.
    bare = int(np.count_nonzero(np.abs(column.numbers) > 0))
    repeats = np.bincount(codes)
    if clocks and repeats[clocks].sum() > bare:
        column.is_duration, column.unit = True, time_unit_in(name) or "h"
        hours = times.parse_durations([texts[code] for code in clocks], name, options.time_unit)
        values[clocks] = np.array(hours) / HOURS_PER[column.unit]
        if bare:
            number = column.numbers[np.flatnonzero(np.nan_to_num(column.numbers))[0]]
            raise Ambiguous(
                f"{number:.15g}", f"has no unit, among times like {texts[clocks[0]]}. Retype it so"
            )
    else:
        clocks = []
    unconverted = _to_one_unit(column, values, readings, name, bare)
    understood = (set(readings) - unconverted) | set(clocks)
    missing = [code for code, text in enumerate(texts) if code not in understood and is_missing(text)]
    stray = np.ones(len(texts), bool)
    stray[[*understood, *missing]] = False
    values[stray], censoring[stray] = np.nan, 0
    column.numbers[rows] = values[codes]
    if censoring.any():
        column.censoring[rows] = censoring[codes]
    if stray.any():
        column.strays = {int(rows[at]): texts[codes[at]] for at in np.flatnonzero(stray[codes])}
    if spelled := [code for code in missing if texts[code]]:
        cells = count(int(repeats[spelled].sum()), "cell")
        column.notes.append(f"In {name!r}, read {cells} as missing: {some(texts[code] for code in spelled)}.")
    _bound_off_scale(column, name, [texts[code] for code in np.flatnonzero(censoring)])


def _to_one_unit(
    column: Column, values: NDArray[np.float64], readings: dict[int, Reading], name: str, bare: int
) -> set[int]:
    """Convert numbers that carry a unit, like `10 nM`, in place. Returns those that cannot be."""
    united = {code: reading.unit for code, reading in readings.items() if reading.unit}
    if not united:
        return set()
    stated = split_unit(name)[1] if is_unit(split_unit(name)[1]) else ""
    if bare > len(united) and not stated:
        # The unit of the bare numbers is unknown, so these cannot be put beside them.
        return set(united)
    column.unit = column.unit or stated or Counter(united.values()).most_common(1)[0][0]
    factors = {code: conversion(unit, column.unit) for code, unit in united.items()}
    if bare and not stated and set(factors.values()) != {1.0}:
        return set(united)
    for code, factor in factors.items():
        values[code] = float(f"{values[code] * (factor or np.nan):.15g}")
    column.notes.append(f"Read {name!r} in {column.unit}, from the units in its cells.")
    return {code for code, factor in factors.items() if factor is None}


def _bound_off_scale(column: Column, name: str, spellings: list[str]) -> None:
    """Give readings like OVRFLW the one limit that is certain: they lie beyond all that was measured."""
    if not spellings:
        return
    readings = count(int(np.count_nonzero(column.censoring)), "reading")
    sentence = f"In {name!r}, {readings} censored: {some(spellings)}"
    for side in (1, -1):
        unbounded = (column.censoring == side) & np.isnan(column.numbers)
        if not unbounded.any():
            continue
        known = column.numbers[(column.censoring == 0) & np.isfinite(column.numbers)]
        known = known if side > 0 else known[known > 0]
        if len(known):
            column.numbers[unbounded] = limit = known.max() if side > 0 else known.min()
            sentence += (
                f"; taken as {censored_text(limit, side)}, the {'highest' if side > 0 else 'lowest'} measured"
            )
    column.notes.append(sentence + ".")
