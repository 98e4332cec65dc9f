"""A table as text or as a file."""

from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._results.export.sheets import csv_line, write_workbook
from biosym._support.writing import replacing, write_text

_SHEET_ROWS = 1_048_576


def write_table(path: str, table: pd.DataFrame) -> None:
    """The extension decides the format."""
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx":
        if len(table) >= _SHEET_ROWS:
            raise InputError(f"A workbook holds under {_SHEET_ROWS:,} rows. Write a .csv file.")
        cells = (column.astype(object).where(column.notna(), None).tolist() for _, column in table.items())
        with replacing(path) as draft:
            write_workbook(draft, list(map(str, table)), zip(*cells, strict=True))
    elif suffix in (".csv", ".tsv", ".txt", ""):
        text = as_text(table, "\t" if suffix == ".tsv" else ",")
        # Excel needs the byte-order mark to show a µ, and some other readers trip over it.
        write_text(path, text if text.isascii() else "\ufeff" + text)
    else:
        raise InputError(f"Results go to a .csv, .tsv or .xlsx file, not to {path}.")


def as_text(table: pd.DataFrame, separator: str = ",") -> str:
    """Column by column, which is several times faster than row by row."""
    columns = [[_quoted(str(name)), *_cells(column)] for name, column in table.items()]
    return "\n".join([*map(separator.join, zip(*columns, strict=True)), ""])


def _quoted(cell: object) -> str:
    return csv_line([cell, ""]).removesuffix(",\r\n")


def _cells(column: pd.Series) -> list[str]:
    if column.dtype == float:
        return _numbers(column.to_numpy())
    codes, distinct = pd.factorize(column)
    texts = map(str if column.dtype.kind in "iub" else _quoted, distinct.tolist())
    return list(np.array([*texts, ""], dtype=object)[codes])


def _numbers(values: np.ndarray) -> list[str]:
    """Each in its shortest exact form, which msgspec writes many times faster than `repr` does."""
    listed = msgspec.json.encode(values.tolist()).decode()[1:-1] + ","
    texts = listed.replace(".0,", ",").replace("null", "").split(",")[: len(values)]
    for row in np.flatnonzero(np.isinf(values)):
        texts[row] = str(values[row])
    return texts
