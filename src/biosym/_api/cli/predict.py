"""`biosym predict`."""

import sys
from typing import Annotated, Any

import typer

from biosym._api.cli import printing, reading
from biosym._support.wording import printable
from biosym._support.writing import write_text

Saved = Annotated[str, typer.Argument(metavar="SAVED", help="A file from --save.", show_default=False)]


@reading.reads_table
def predict(
    saved: Saved,
    table: Any,
    bands: Annotated[bool, typer.Option("--bands", help="Add 95% confidence and prediction limits.")] = False,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="A CSV file. By default it is printed.")
    ] = None,
) -> None:
    """Apply a saved law to each row of a table. A saved system gives its rates of change."""
    from biosym._api.predicting import as_csv, predictions

    columns, notes = predictions(saved, table, bands)
    text = as_csv(table, columns)
    if out:
        write_text(out, text)
    else:
        printing.show(text.removesuffix("\n"))
    for note in notes:
        print(printable(note), file=sys.stderr)
