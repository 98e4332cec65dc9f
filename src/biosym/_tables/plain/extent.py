"""Find a plain table among titles, metadata, comments and footers."""

import math
import re
from bisect import bisect
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache
from itertools import zip_longest

import numpy as np

from biosym._errors import InputError
from biosym._tables.account import NotUnderstood
from biosym._tables.cells import Kind, fold, kinds_of, parse_reading
from biosym._tables.sheet import Sheet
from biosym._tables.wells import well_name

SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum|summe|mean|average|avg|mittelwert|median|sd|std|st\.? ?dev|std\.? ?dev|sem|se"
    r"|standard (deviation|error)|cv|%cv|min|max|minimum|maximum|count|n)\.?:?",
    re.IGNORECASE,
)
_HEADING = "as remarks"
_RULE = re.compile(r"[-=_*:+ ]{3,}")


@dataclass
class Extent:
    """The rows of a sheet that make its table."""

    # The row of names, or the lowest of several; None where the first row is already data.
    header: int | None
    body: list[int]
    numeric: list[int]
    # The heading above each row of the body, where headings split it into blocks.
    headings: list[str] = field(default_factory=list)


class _Rows:
    """Says what each row is, given the columns that the longest run of numbers fills."""

    def __init__(self, sheet: Sheet, first: int) -> None:
        self.sheet = sheet
        self.kinds = [*map(kinds_of, sheet.rows)]
        self.run = self._longest_run(first)
        self.width = width = max((len(self.kinds[row]) for row in self.run), default=0)
        values, words = np.zeros((2, width), int)
        for kinds, repeats in Counter(self.kinds[row] for row in self.run).items():
            codes = np.frombuffer(kinds.ljust(width, b"\0"), np.uint8)
            values += repeats * (codes == Kind.VALUE)
            words += repeats * (codes == Kind.WORD)
        self.numeric: list[int] = np.flatnonzero(values >= np.maximum(words, 1)).tolist()
        self.used: list[int] = np.flatnonzero(2 * (values + words) >= len(self.run)).tolist()
        self._tally = cache(self._count)

    def _longest_run(self, first: int) -> range:
        runs, start = [range(0)], first
        for row in range(first, len(self.kinds) + 1):
            has_values = row < len(self.kinds) and Kind.VALUE in self.kinds[row]
            if not has_values or self.sheet.follows_gap(row):
                runs.append(range(start, row))
                start = row if has_values else row + 1
        filled = [run for run in runs if run]
        if self.sheet.options.header is not None:
            filled = filled[:1]
        # Metadata has one number to a row, so rows with more count for much more.
        scores = [min(kinds.count(Kind.VALUE), 3) ** 3 for kinds in self.kinds]
        return max(filled, key=lambda run: sum(scores[run.start : run.stop]), default=range(0))

    def _count(self, kinds: bytes) -> tuple[int, int, int]:
        within = [kinds[column] for column in self.numeric if column < len(kinds)]
        return within.count(Kind.VALUE), within.count(Kind.WORD), len(kinds) - kinds.count(Kind.EMPTY)

    def tally(self, row: int) -> tuple[int, int, int]:
        """The values and the words in the columns of numbers, and the cells filled in the whole row."""
        return self._tally(self.kinds[row])

    def is_data(self, row: int) -> bool:
        values, words, _ = self.tally(row)
        return values > 0 and words == 0

    def is_header(self, row: int) -> bool:
        values, words, filled = self.tally(row)
        if self.is_comment(row) and len(self.kinds[row]) <= max(self.numeric):
            return False
        return words > values and words >= min(2, len(self.numeric)) and filled >= min(2, len(self.used))

    def is_comment(self, row: int) -> bool:
        is_remark = self.sheet.text(row, 0).startswith(("#", "//", "```")) and self.kinds[row][0] == Kind.WORD
        return is_remark or all(map(_RULE.fullmatch, self.sheet.texts(row)))

    def is_heading(self, row: int) -> bool:
        """Whether the row is a lone text, where a row of data would have a number or be attached."""
        _, words, filled = self.tally(row)
        if filled > 1 or len(self.used) == 1 or Kind.WORD not in self.kinds[row]:
            return False
        return words == 1 or self.sheet.follows_gap(row)

    def same(self, row: int, other: int) -> bool:
        pairs = zip_longest(self.sheet.rows[row], self.sheet.rows[other], fillvalue="")
        return all(fold(a) == fold(b) for a, b in pairs)


def _find_header(rows: _Rows) -> int | None:
    """The row of names above the longest run, passing over repeats of it and over rows of stray words."""
    header = None
    for row in range(rows.run.start, -1, -1):
        values, words, _ = rows.tally(row)
        if rows.is_header(row):
            if header is None or rows.same(row, header) or _is_row_under(rows, header, row):
                header = row
        elif header is None and words and values and _stands_alone(rows, row):
            header = row
            break
    return None if header is None or _is_foreign(rows, header) else header


def _is_foreign(rows: _Rows, header: int) -> bool:
    """Whether a row of words belongs to another block: it is too short, or ends many rows like it."""
    sheet, length = rows.sheet, len(rows.kinds[header])
    is_apart = any(map(sheet.follows_gap, range(header + 1, rows.run.start + 1)))
    are_words = [rows.is_header(row) and not sheet.follows_gap(row) for row in range(header + 1)[-4:]]
    is_other = 3 * length <= 2 * rows.width or are_words.count(True) == 4
    return length <= min(rows.numeric) or (is_apart and is_other)


def _is_row_under(rows: _Rows, row: int, header: int) -> bool:
    """Whether a row that looks like names is data with stray words, under the names in `header`."""
    sheet = rows.sheet
    if sheet.follows_gap(row) or len(sheet.rows[header]) <= max(rows.numeric):
        return False
    if row > header + 1:
        return rows.is_data(row - 1) and rows.is_data(header + 1)
    names, texts = sheet.texts(header), sheet.texts(row)
    if not len(set(names)) == len(texts) == len(rows.used) or len(rows.used) == len(rows.numeric):
        return False
    recurs = any(sheet.first_text(below) == texts[0] for below in rows.run[:200])
    return recurs or len(rows.numeric) == 1 or len(set(texts)) < len(texts)


def _stands_alone(rows: _Rows, row: int) -> bool:
    """Whether a row like `dose, 1, 2, 3` has nothing above it that could name the columns instead."""
    above = row - 1
    if above < 0 or rows.is_comment(above):
        return True
    reaches = len(rows.kinds[above]) > max(rows.numeric)
    return not reaches and (rows.sheet.follows_gap(row) or not rows.is_header(above))


def _footer_start(rows: _Rows, body: list[int]) -> int:
    """The position in the body from which rows are totals and remarks."""
    sheet, end = rows.sheet, len(body)
    firsts = Counter(fold(sheet.first_text(row)) for row in body[-200:])
    for position in range(len(body) - 1, 0, -1):
        row = body[position]
        values, words, _ = rows.tally(row)
        first = sheet.first_text(row)
        # In a column of labels, `max` or `SD` is a label like any other.
        is_total = SUMMARY.fullmatch(first) and firsts[fold(first)] == 1 and (words or len(first) > 3)
        is_short = len(sheet.rows[row]) <= max(rows.used, default=0)
        is_apart = sheet.follows_gap(row) and (words or (is_short and row not in rows.run))
        is_remark = is_apart or (words and is_short) or first.endswith(":")
        if is_total or (is_remark and values <= 1) or (not values and sheet.follows_gap(row)):
            end = position
        elif rows.is_data(row) and (values > 1 or row in rows.run):
            break
    return end


def _row_at(sheet: Sheet, line: int) -> int:
    if line not in sheet.lines:
        raise InputError(f"There is no header on {sheet.line_word} {line}: it is empty. They count from 1.")
    return sheet.lines.index(line)


def find_extent(sheet: Sheet) -> Extent:
    """The largest table, or the one under the header that the user named. Notes what it skips below."""
    asked = sheet.options.header
    header = _row_at(sheet, asked) if asked else None
    rows = _Rows(sheet, 0 if header is None else header + 1)
    # An export that stops after its header must not pass for a table of its metadata.
    ends_in_header = len(rows.run) < 4 and rows.kinds[-1].count(Kind.WORD) > 2 * len(rows.used) + 1
    if not rows.numeric or (ends_in_header and asked is None):
        if asked is None:
            header = max(range(len(sheet.rows)), key=lambda row: len(sheet.texts(row)))
        return Extent(header, list(range(0 if header is None else header + 1, len(sheet.rows))), [])
    if asked is None:
        header = _find_header(rows)
    start = 0 if header is None else header + 1
    if header is None and asked is None:
        start = _first_data_row(rows)
    body, skipped = _walk_body(rows, header, start)
    del body[_footer_start(rows, body) :]
    last = body[-1] if body else start - 1
    skipped = {why: [row for row in found if row < last] for why, found in skipped.items()}
    headings = _headings(sheet, header, body, skipped[_HEADING])
    if headings:
        sheet.note(f"Made the headings on {sheet.place(skipped.pop(_HEADING))} a column, 'block'.")
    elif header is None and asked is None and (len(skipped[_HEADING]) > 1 or _are_wells(rows)):
        raise NotUnderstood(
            f"The numbers on {sheet.place(body)} seem to be a plate's, but have no names or times above them. "
            "Add those, or pass --header 0 (header=0 in Python) to read them as one table."
        )
    for why, found in skipped.items():
        sheet.note_skipped(found, why)
    sheet.note_skipped(range(last + 1, len(sheet.rows)), "below the table")
    return Extent(header, body, rows.numeric, headings)


def _walk_body(rows: _Rows, header: int | None, start: int) -> tuple[list[int], dict[str, list[int]]]:
    """The rows up to the next table, and those among them that are no data, by the reason."""
    body: list[int] = []
    skipped: dict[str, list[int]] = defaultdict(list, {_HEADING: []})
    group = 0
    for row in range(start, len(rows.kinds)):
        if rows.kinds[row][0] != Kind.VALUE and _sums_up(rows, row, body, group):
            why, group = "as totals", len(body)
        elif row >= rows.run.stop and _is_wider(rows, row):
            break
        elif rows.is_data(row):
            why = ""
        elif rows.is_comment(row):
            why = "as comments"
        elif rows.is_heading(row):
            why = _HEADING
        elif header is not None and rows.same(row, header):
            why = "where the header repeats"
        elif body and row > rows.run.start and rows.is_header(row) and _is_set_off(rows, row):
            break
        else:
            why = ""
        (skipped[why] if why else body).append(row)
    return body, skipped


def _are_wells(rows: _Rows) -> bool:
    return len(rows.numeric) > 2 and all(any(map(well_name, rows.sheet.rows[row])) for row in rows.run[-9:])


def _is_wider(rows: _Rows, row: int) -> bool:
    """Whether a block with twice the table's columns starts here."""
    return rows.sheet.follows_gap(row) and max(map(len, rows.kinds[row : row + 2])) > 2 * rows.width


def _sums_up(rows: _Rows, row: int, body: list[int], group: int) -> bool:
    """Whether a row is the total or mean of the body from `group` on. `total` may also be a true label."""
    sheet = rows.sheet
    if not body or not SUMMARY.fullmatch(sheet.first_text(row)) or not rows.tally(row)[0]:
        return False
    if rows.tally(row)[1]:
        return True
    label = sheet.first_text(row).lower()
    is_sum = "total" in label or "sum" in label
    if not 2 <= len(body) - group <= 1000 or not (is_sum or label.startswith(("mean", "av"))):
        return False
    for column in (column for column in rows.numeric if sheet.cell(row, column) != ""):
        readings = [parse_reading(sheet.text(each, column)) for each in [*body[group:], row]]
        *parts, whole = (reading.value if reading else math.nan for reading in readings)
        if not math.isclose(whole, sum(parts) / (1 if is_sum else len(parts)), rel_tol=1e-3):
            return False
    return True


def _headings(sheet: Sheet, header: int | None, body: list[int], found: list[int]) -> list[str]:
    """The heading over each row of the body, or nothing unless every row has one and they differ."""
    above = [header - 1] if header and len(sheet.texts(header - 1)) == 1 else []
    rows = [*above, *found]
    if not found or rows[0] > body[0]:
        return []
    headings = [sheet.first_text(rows[bisect(rows, row) - 1]) for row in body]
    return headings if len(set(headings)) > 1 else []


def _first_data_row(rows: _Rows) -> int:
    row = rows.run.start
    while row and rows.is_data(row - 1) and rows.tally(row - 1)[0] > 1:
        row -= 1
    return row


def _is_set_off(rows: _Rows, row: int) -> bool:
    """Whether a row of words starts another table: it stands apart, or what follows has another shape."""
    if rows.sheet.follows_gap(row) or rows.is_heading(row - 1):
        return True
    texts, below = rows.sheet.texts(row), b"".join(rows.kinds[row + 1 : row + 2])
    are_names = Kind.VALUE not in rows.kinds[row] and len(set(texts)) == len(texts) and rows.tally(row)[1] > 2
    return are_names and below not in rows.kinds[rows.run.start : rows.run.stop]
