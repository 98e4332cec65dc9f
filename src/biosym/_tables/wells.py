"""The names of a plate's wells."""

import re
from functools import lru_cache

# Rows run to AF and columns to 48 on the largest plates, of 1,536 wells.
ROW_LETTERS = [*"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "AA", "AB", "AC", "AD", "AE", "AF"]
_ROW_NUMBERS = {letters: number for number, letters in enumerate(ROW_LETTERS)}
_ADDRESS = r"(?P<row>[A-Z]|A[A-F])[ :]?0{0,2}(?P<column>[1-9][0-9]?)"
_SPELLINGS = [
    re.compile(rf"(?:well[ _:]*)?{_ADDRESS}(?: ?\(.*\)|:(?: .*)?)?", re.IGNORECASE),
    re.compile(rf".*[(\[]{_ADDRESS}[)\]]"),
]


def row_number(cell: object) -> int | None:
    """0 for `A`, 1 for `B`, or None."""
    return _ROW_NUMBERS.get(cell.upper().rstrip(":")) if isinstance(cell, str) else None


@lru_cache(maxsize=4096)
def well_name(cell: object) -> str | None:
    """`A1` for any of `A1`, `a01`, `Well A1` and `Sample 3 (A01)`, or None."""
    if not isinstance(cell, str) or not cell[:1].isalpha():
        return None
    match = _SPELLINGS[1].fullmatch(cell) or _SPELLINGS[0].fullmatch(cell)
    if match is None or int(match["column"]) > 48:
        return None
    return match["row"].upper() + match["column"]


def well_position(well: str) -> tuple[int, int]:
    letters = well.rstrip("0123456789")
    return _ROW_NUMBERS[letters], int(well[len(letters) :])


def is_plate(wells: list[str]) -> bool:
    """A few names like `N2` and `O2`, or `S1` to `S9`, need not be wells."""
    rows = [well_position(well)[0] for well in set(wells)]
    return (len(rows) >= 3 and max(rows) < 8) or (len(rows) >= 6 and min(rows) < 16)
