"""Lines of a text file that have more or fewer fields than their header."""

from collections.abc import Iterable

from biosym._errors import InputError
from biosym._tables.cells import is_value
from biosym._tables.plain.extent import Extent
from biosym._tables.plain.headers import Header
from biosym._tables.sheet import Sheet


def check_widths(sheet: Sheet, extent: Extent, header: Header) -> None:
    """Refuse rows whose fields cannot be matched to the names."""
    if not sheet.widths or not header.rows:
        return
    width = max(sheet.widths[row] for row in header.rows)
    if sheet.separator != "," and len(header.units) > width and _has_row_names(sheet, extent, width):
        header.levels = [["row", *level[:-1]] for level in header.levels]
    else:
        refuse_longer(sheet, extent.body, width)
    if shorter := [row for row in extent.body if sheet.widths[row] < len(sheet.rows[header.rows[-1]])]:
        note_shorter(sheet, shorter)


def note_shorter(sheet: Sheet, shorter: list[int]) -> None:
    if sheet.separator == " ":
        raise InputError(
            f"{sheet.place(shorter[:1]).capitalize()} has fewer fields than the header, and spaces do not show "
            "which is missing. Write NA in empty cells, or separate the columns with commas or tabs."
        )
    sheet.note(f"Read the last cells of {sheet.place(shorter)} as missing, since the fields end early.")


def refuse_longer(sheet: Sheet, rows: Iterable[int], width: int) -> None:
    for row in rows:
        if len(sheet.rows[row]) > width and any(map(is_value, sheet.rows[row][width:])):
            raise InputError(
                f"Line {sheet.lines[row]} has {len(sheet.rows[row])} fields, but the header has {width}. "
                f"Name every column, and put quotes around a cell that holds {sheet.separator!r}."
            )


def _has_row_names(sheet: Sheet, extent: Extent, width: int) -> bool:
    """Whether each row starts with a name or count that has no heading, as R writes them."""
    firsts = [sheet.text(row, 0) for row in extent.body]
    counted = firsts[:20] == [str(number + 1) for number in range(len(firsts[:20]))]
    return (counted or 0 not in extent.numeric) and all(sheet.widths[row] == width + 1 for row in extent.body)
