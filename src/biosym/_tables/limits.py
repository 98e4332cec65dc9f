"""How large a file may be."""

from biosym._errors import InputError

MAX_BYTES = 1_000_000_000
MAX_UNPACKED_BYTES = 500_000_000
MAX_PRISM_BYTES = 100_000_000  # its XML is held whole, in ten times as much
MAX_COLUMNS = 20_000
MAX_LINE = 2_000_000
# A plain table in a text file is parsed in compiled code. Workbooks and plates are held cell by cell.
MAX_TABLE_CELLS = 200_000_000
MAX_SHEET_CELLS = 20_000_000


def check(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise InputError(
            f"The file has more than {limit:,} {what}, which is the limit. Split it, or delete what is not needed."
        )
