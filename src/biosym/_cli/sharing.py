"""What the commands share: the search's options, reading a table, and printing."""

import functools
import inspect
import json
import math
import re
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from biosym._cli import reading

Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--x", metavar="COLUMN", help="An input; may be repeated. By default, the other numeric columns."
    ),
]
Response = Annotated[str, typer.Option("--y", metavar="COLUMN", help="The response.")]
Weights = Annotated[str | None, typer.Option(metavar="COLUMN", help="Each row's 1/variance.")]
Operators = Annotated[str, typer.Option(metavar="SET", help="plain, biological, or names between commas.")]
Seed = Annotated[int, typer.Option(help="One seed gives one result.")]
Effort = Annotated[float, typer.Option(help="Multiplies the amount of search.")]
TimeLimit = Annotated[float | None, typer.Option(metavar="SECONDS", help="Search for this long instead.")]
Workers = Annotated[int | None, typer.Option(help="Cores to use; by default all, up to 8.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command FILE and the options for reading it, in place of its first parameter, the table."""
    file, *options = (
        option.replace(annotation=getattr(reading, name.title().replace("_", "")))
        for name, option in inspect.signature(reading.load_table).parameters.items()
    )
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        table = reading.load_table(**{option.name: given.pop(option.name) for option in (file, *options)})
        command(table, **given)

    parameters = [file, *own, *options]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def split_names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def printable(text: str) -> str:
    """Text in which a file's control characters cannot act on the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def show(result: object) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(str(result)).encode(encoding, "backslashreplace").decode(encoding))


def show_json(result: Any) -> None:
    """Strict JSON, in which a number that is infinite or undefined is null."""

    def strict(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: strict(value) for key, value in item.items()}
        if isinstance(item, list | tuple):
            return [strict(value) for value in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    print(json.dumps(strict(result), indent=2))
