"""`biosym unknowns`."""

from typing import Annotated, Any

import typer

import biosym
from biosym._cli import keeping, options, printing, reading
from biosym._cli.predict import Out, Saved, put
from biosym._errors import InputError

By = Annotated[
    options.Repeated, options.repeated("--by", "COLUMN", "What labels the samples; else each row is one.")
]
Dilution = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The factors to multiply by, or one number for all.")
]


@reading.reads_table
def unknowns(
    saved: Saved,
    table: Any,
    by: By = None,
    dilution: Dilution = None,
    out: Out = None,
    overwrite: keeping.Overwrite = False,
) -> None:
    """Read samples off a saved standard curve, with intervals."""
    result = biosym.load(saved)
    model = result.best if isinstance(result, biosym.Front) else result
    if not isinstance(model, biosym.Model):
        raise InputError(
            "A standard curve is a law in one input, but this is a system of differential equations."
        )
    factors = dilution if dilution is None or dilution in table else options.number_or_text(dilution)
    found = model.unknowns(table, by or None, factors)
    put(found, out, overwrite)
    printing.tell(*found.attrs["notes"])
    if flagged := [f"{count:,} {flag}" for flag, count in found["flag"].value_counts().items() if flag]:
        printing.tell(f"Flagged: {', '.join(flagged)}.")
