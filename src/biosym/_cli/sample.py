"""`biosym sample`."""

import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from biosym._cli import keeping
from biosym._errors import InputError

if TYPE_CHECKING:
    from biosym.sampling import Equation


def sample(
    n: Annotated[int, typer.Option("--n", "-n", min=0, metavar="COUNT", help="How many equations.")] = 10,
    prior: Annotated[str | None, typer.Option(metavar="FILE", help="A prior in JSON, or biology.")] = None,
    max_num_variables: Annotated[int, typer.Option(help="Draw variables from x_1 up to this one.")] = 1,
    depth: Annotated[int | None, typer.Option(metavar="NODES", help="This many nodes (not levels).")] = None,
    max_depth: Annotated[int | None, typer.Option(metavar="NODES", help="From 3 to this many nodes.")] = None,
    unique: Annotated[bool, typer.Option("--unique", help="No equation twice.")] = False,
    reduced: Annotated[
        bool, typer.Option("--reduced", help="Only equations that do not simplify, and are finite somewhere.")
    ] = False,
    seed: Annotated[int | None, typer.Option(min=0, help="One seed gives one result.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the equations to a new file.")
    ] = None,
    overwrite: keeping.Overwrite = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="A JSON object on each line, for programs.")
    ] = False,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write SRBench data sets here. Implies --unique and --reduced."),
    ] = None,
    rows: Annotated[int | None, typer.Option(help="Rows in each data set; by default 1000.")] = None,
    span: Annotated[
        tuple[float, float] | None,
        typer.Option(
            "--range", metavar="LOW HIGH", help="The variables' range in data sets; by default -5 5."
        ),
    ] = None,
    noise: Annotated[float | None, typer.Option(help="Noise in data sets; 0.02 is 2%.")] = None,
) -> None:
    """Draw random equations, or data sets made from them."""
    from biosym.sampling import stream
    from biosym.sampling._data import export_each

    given = {"rows": rows, "ranges": span, "noise": noise}
    options = {name: value for name, value in given.items() if value is not None}
    if options and data is None:
        raise InputError("--rows, --range and --noise describe data sets. Give --data FOLDER as well.")
    if out:
        out = out.expanduser()
        keeping.check_extension(out, (".jsonl", ".json") if as_json else (".txt", ".tsv"))
    if out and out.is_file():
        keeping.refuse_to_replace(out, overwrite)
    equations = stream(
        prior,
        max_num_variables,
        depth=depth,
        max_depth=max_depth,
        unique=unique or data is not None,
        reduced=reduced or data is not None,
        seed=seed,
    )
    if data is None:
        lines = (_line(equation, as_json) for equation in islice(equations, n))
    else:
        written = export_each(equations, data, n, seed, options)
        lines = (_line(equation, as_json, name) for name, equation in written)
    _write(lines, out)


def _line(equation: "Equation", as_json: bool, dataset: str = "") -> str:
    if not as_json:
        return f"{dataset}\t{equation}\n" if dataset else f"{equation}\n"
    parts = {name: getattr(equation, name) for name in ("prefix", "structure", "variables", "constants")}
    return json.dumps(({"dataset": dataset} if dataset else {}) | {"equation": str(equation)} | parts) + "\n"


def _write(lines: Iterator[str], out: Path | None) -> None:
    try:
        with open(out, "w", encoding="utf-8") if out else nullcontext(sys.stdout) as file:
            file.writelines(lines)
    except OSError as error:
        if out is None:
            raise  # Typer ends quietly when the reader closes the pipe
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from None
