"""What the commands share: the search's options, reading a table, and printing."""

import functools
import inspect
import json
import math
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from biosym._cli import keeping, reading
from biosym._errors import InputError
from biosym._wording import printable

if TYPE_CHECKING:
    from biosym._inference.verdicts import Verdict
    from biosym._results import Model, Parameter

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
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster that has this scheduler.")
]
KnownLaws = Annotated[bool, typer.Option(help="Whether the named laws compete with the discovered shapes.")]
Noise = Annotated[
    str, typer.Option(metavar="MODEL", help="auto, constant, proportional, combined or poisson.")
]
Robust = Annotated[bool, typer.Option(help="Whether to allow for gross outliers and correlated residuals.")]
Group = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Fit one law to all the groups in this column.")
]
Shared = Annotated[
    str | None, typer.Option(metavar="NAMES", help="Parameters common to the groups, between commas.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command FILE and the options for reading it, in place of its parameter `table`."""
    file, *options = inspect.signature(reading.load_table).parameters.values()
    own = [file if name == "table" else each for name, each in inspect.signature(command).parameters.items()]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        keeping.check_outputs(given)
        table = reading.load_table(**{option.name: given.pop(option.name) for option in (file, *options)})
        command(table=table, **given)

    parameters = [*own, *options]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def split_names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def ends(text: str) -> tuple[float | None, ...]:
    low, high = text.split(":")
    return tuple(float(end) if end.strip() else None for end in (low, high))


def assignments(items: list[str] | None, read: Callable[[str], Any], example: str) -> dict[str, Any]:
    found = {}
    for item in items or ():
        try:
            name, text = item.split("=")
            found[name.strip()] = read(text)
        except ValueError:
            raise InputError(f"Cannot read {item!r}. Write it as in {example}, one to an option.") from None
    return found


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

    print(json.dumps(strict(result), indent=2, default=str))


def described(model: "Model", fully: bool = False) -> dict[str, Any]:
    """A model for `--json`: `fully` with its intervals, derived quantities and groups."""

    def quantity(each: "Parameter") -> dict[str, Any]:
        more = ("stderr", "interval", "meaning", "extrapolated") if fully else ()
        return {name: getattr(each, name) for name in ("value", "unit", *more)}

    def quantities(of: "Model") -> dict[str, Any]:
        kinds = ("parameters", "derived") if fully else ("parameters",)
        return {kind: {name: quantity(each) for name, each in getattr(of, kind).items()} for kind in kinds}

    plain = (
        "name",
        "law",
        "other_names",
        "formula",
        "expression",
        "inputs",
        "rmse",
        "complexity",
        "weight",
        "rank",
    )
    found = {name: getattr(model, name) for name in plain} | quantities(model)
    if fully and model.groups:
        found |= {
            "shared": model.shared,
            "groups": {str(k): quantities(each) for k, each in model.groups.items()},
        }
    return found


def findings(model: "Model", verdict: "Verdict", notes: Sequence[str]) -> dict[str, Any]:
    """What `--json` says about the data."""
    about_noise = {name: getattr(model, name) for name in ("noise", "correlation", "outliers", "censored")}
    return {"verdict": verdict.kind, "verdict_text": verdict.sentence, **about_noise, "notes": notes}
