"""Find a plain table among titles, metadata, comments and footers."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

from biosym._errors import InputError
from biosym._tables.cells import Kind, fold, kind_of
from biosym._tables.sheet import Sheet

SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum|summe|mean|average|avg|mittelwert|median|sd|std|st\.? ?dev|std\.? ?dev|sem|se"
    r"|standard (deviation|error)|cv|%cv|min|max|minimum|maximum|count|n)\.?:?",
    re.IGNORECASE,
)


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
        self.kinds = [bytes(map(kind_of, row)) for row in sheet.rows]
        self.run = self._longest_run(first)
        tally: Counter[tuple[int, int]] = Counter()
        for kinds, repeats in Counter(self.kinds[row] for row in self.run).items():
            tally.update(dict.fromkeys(enumerate(kinds), repeats))
        columns = range(max((len(self.kinds[row]) for row in self.run), default=0))
        self.numeric = [c for c in columns if tally[c, Kind.VALUE] >= max(tally[c, Kind.WORD], 1)]
        self.used = [c for c in columns if 2 * (tally[c, Kind.VALUE] + tally[c, Kind.WORD]) >= len(self.run)]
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
        return max(
            filled,
            key=lambda run: sum(min(self.kinds[row].count(Kind.VALUE), 3) ** 3 for row in run),
            default=range(0),
        )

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
        return self.kinds[row][0] == Kind.WORD and self.sheet.text(row, 0).startswith(("#", "//", "```"))

    def is_heading(self, row: int) -> bool:
        """Whether the row is a lone text, where a row of data would have a number or be attached."""
        _, words, filled = self.tally(row)
        if filled > 1 or len(self.used) == 1 or Kind.WORD not in self.kinds[row]:
            return False
        return words == 1 or self.sheet.follows_gap(row)

    def same(self, row: int, other: int) -> bool:
        return [*map(fold, self.sheet.rows[row])] == [*map(fold, self.sheet.rows[other])]


def _find_header(rows: _Rows) -> int | None:
    """The row of names above the longest run, passing over repeats of it and over rows of stray words."""
    sheet, header, data_above = rows.sheet, None, False
    for row in range(rows.run.start, -1, -1):
        if rows.is_header(row):
            if header is not None and not rows.same(row, header):
                strays = data_above and rows.is_data(header - 1) and not sheet.follows_gap(header)
                if not strays or len(sheet.rows[row]) <= max(rows.numeric) or rows.tally(header - 1)[0] < 2:
                    continue
            header, data_above = row, False
        elif header is None and rows.tally(row)[1] and rows.tally(row)[0] and _stands_alone(rows, row):
            return row
        else:
            data_above |= rows.is_data(row)
    if header is not None and len(sheet.rows[header]) > min(rows.numeric):
        return header
    return None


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
    firsts = Counter(fold(sheet.texts(row)[0]) for row in body[-200:])
    for position in range(len(body) - 1, 0, -1):
        row = body[position]
        values, words, filled = rows.tally(row)
        first = sheet.texts(row)[0]
        # In a column of labels, `max` or `SD` is a label like any other.
        is_total = SUMMARY.fullmatch(first) and firsts[fold(first)] == 1 and (words or len(first) > 3)
        is_remark = (words and (filled < len(rows.used) or sheet.follows_gap(row))) or first.endswith(":")
        if is_total or (is_remark and values <= 1) or (not values and sheet.follows_gap(row)):
            end = position
        elif rows.is_data(row) and (values > 1 or row in rows.run):
            break
    return end


def _row_at(sheet: Sheet, line: int) -> int:
    if line not in sheet.lines:
        raise InputError(
            f"The header cannot be on {sheet.line_word} {line}, which is empty. They count from 1."
        )
    return sheet.lines.index(line)


def find_extent(sheet: Sheet) -> Extent:
    """The largest table, or the one under the header that the user named. Notes what it skips below."""
    asked = sheet.options.header
    header = _row_at(sheet, asked) if asked else None
    rows = _Rows(sheet, 0 if header is None else header + 1)
    if not rows.numeric:
        if asked is None:
            header = max(range(len(sheet.rows)), key=lambda row: len(sheet.texts(row)))
        return Extent(header, list(range(0 if header is None else header + 1, len(sheet.rows))), [])
    if asked is None:
        header = _find_header(rows)
    start = header + 1 if header is not None else 0 if asked == 0 else _first_data_row(rows)
    body: list[int] = []
    headings, comments, repeats = [], [], []
    lone = [row for row in range(start, len(sheet.rows)) if rows.is_heading(row) and not rows.is_comment(row)]
    is_lone = set(lone)
    heading = sheet.texts(header - 1)[0] if header and len(sheet.texts(header - 1)) == 1 else ""
    for row in range(start, len(sheet.rows)):
        if rows.is_data(row):
            pass
        elif rows.is_comment(row):
            comments.append(row)
            continue
        elif row in is_lone:
            heading = sheet.texts(row)[0]
            continue
        elif header is not None and rows.same(row, header):
            repeats.append(row)
            continue
        elif body and row > rows.run.start and _opens_table(rows, row, is_lone):
            break
        body.append(row)
        headings.append(heading)
    footer = _footer_start(rows, body)
    del body[footer:], headings[footer:]
    last = body[-1] if body else start - 1
    sheet.note_skipped([row for row in comments if row < last], "as comments")
    sheet.note_skipped([row for row in repeats if row < last], "where the header repeats")
    if len(set(headings)) > 1:
        sheet.note(
            f"Made the headings on {sheet.place(row for row in lone if row < last)} a column, 'block'."
        )
    else:
        sheet.note_skipped([row for row in lone if row < last], "as a heading")
        headings = []
    sheet.note_skipped(range(last + 1, len(sheet.rows)), "below the table")
    return Extent(header, body, rows.numeric, headings)


def _first_data_row(rows: _Rows) -> int:
    row = rows.run.start
    while row and rows.is_data(row - 1) and rows.tally(row - 1)[0] > 1:
        row -= 1
    return row


def _opens_table(rows: _Rows, row: int, lone: set[int]) -> bool:
    """Whether a row names the columns of another table, or starts remarks."""
    return rows.is_header(row) and (rows.sheet.follows_gap(row) or row - 1 in lone)
