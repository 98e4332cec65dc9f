"""`biosym inspect`: what was understood of a file, and what was skipped."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from biosym._cli import reading

if TYPE_CHECKING:
    import pandas as pd


def inspect(
    file: reading.File,
    rows: Annotated[int, typer.Option(min=0, help="How many rows to show.")] = 5,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")] = False,
    sheet: reading.Sheet = None,
    layout: reading.Layout = None,
    blank: reading.Blank = None,
    control: reading.Control = None,
    where: reading.Where = None,
    decimal: reading.Decimal = None,
    day_first: reading.DayFirst = None,
    time_unit: reading.TimeUnit = None,
    header: reading.Header = None,
    wide: reading.Wide = None,
    encoding: reading.Encoding = None,
) -> None:
    """Show what is understood of a file, and what is skipped."""
    from biosym._tables.summary import describe_column

    table = reading.load_table(
        file,
        sheet=sheet,
        layout=layout,
        blank=blank,
        control=control,
        where=where,
        decimal=decimal,
        day_first=day_first,
        time_unit=time_unit,
        header=header,
        wide=wide,
        encoding=encoding,
    )
    columns = [describe_column(table, label) for label in table]
    if as_json:
        first = json.loads(table.head(rows).to_json(orient="records", date_format="iso", double_precision=15))
        report = {"read": table.attrs["shape"], "rows": len(table), "columns": columns, "first_rows": first}
        print(json.dumps(report | {"notes": table.attrs["notes"]}, indent=2))
    else:
        _show(table, columns, rows)


def _show(table: "pd.DataFrame", columns: list[dict[str, object]], rows: int) -> None:
    from rich.console import Console
    from rich.table import Table

    # Names and cells are the user's text, so brackets in them are not markup.
    console = Console(markup=False, highlight=False, emoji=False)

    def say(line: str) -> None:
        console.print(line.encode(console.encoding, "replace").decode(console.encoding), soft_wrap=True)

    say("Read as " + "\n  ".join(table.attrs["shape"]))
    say(f"\nA table of {len(table):,} rows:")
    listing = Table(box=None, padding=(0, 0, 0, 2))
    for key in columns[0]:
        listing.add_column(
            key, justify="right" if key in ("missing", "censored") else "left", overflow="fold"
        )
    for column in columns:
        listing.add_row(*(str(value or "") for value in column.values()))
    with console.capture() as captured:
        console.print(listing)
    typer.echo(captured.get().encode(console.encoding, "replace").decode(console.encoding), nl=False)
    if rows:
        say("\n" + table.head(rows).to_string(index=False, na_rep="", max_cols=12))
    say(
        "\n"
        + ("\n- ".join(["Notes:", *table.attrs["notes"]]) if table.attrs["notes"] else "Nothing was skipped.")
    )
