"""`biosym fit` and `biosym laws`."""

from typing import Annotated, Any

import typer

import biosym
from biosym._cli import keeping, knowledge, sharing

Formula = Annotated[
    str,
    typer.Option(
        "--formula", "--law", metavar="TEXT", help="Such as 'Vmax*S/(Km + S)', or a key from `biosym laws`."
    ),
]
Start = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="A starting value. May be repeated.")
]
Fixed = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="A value to hold. May be repeated.")
]
Bounds = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=LOW:HIGH", help="Either end may be left out. May be repeated."),
]


@sharing.reads_table
def fit(
    table: Any,
    formula: Formula,
    y: sharing.Response,
    x: sharing.Inputs = None,
    start: Start = None,
    fixed: Fixed = None,
    bounds: Bounds = None,
    group: sharing.Group = None,
    shared: sharing.Shared = None,
    noise: sharing.Noise = "auto",
    robust: sharing.Robust = True,
    weights: sharing.Weights = None,
    units: knowledge.Units = None,
    define: knowledge.Define = None,
    save: keeping.Save = None,
    data: keeping.SaveData = True,
    report: keeping.Report = None,
    as_json: sharing.Json = False,
) -> None:
    """Fit a formula or a named law, with intervals. No starting values are needed."""
    knowledge.define(define)
    model = biosym.fit(
        formula,
        table,
        y,
        x=x or None,
        **parameter_options(start, fixed, bounds),
        weights=weights,
        units=knowledge.units(units),
        noise=noise,
        robust=robust,
        group=group,
        shared=None if shared is None else sharing.split_names(shared),
    )
    keeping.Keeper(save, data, report).keep(model)
    if as_json:
        sharing.show_json(
            sharing.described(model, fully=True) | sharing.findings(model, model.verdict, model.notes)
        )
    else:
        sharing.show(model)


def laws(law: Annotated[str, typer.Argument(help="A law's key.")] = "all") -> None:
    """List the named laws, or show one."""
    from biosym.laws import CATALOGUE, get

    if law == "all":
        sharing.show("\n".join(f"{key:<26} {each.formula}" for key, each in CATALOGUE.items()))
        return
    found = get(law)
    lines = [
        repr(found),
        *(f"  {name}{' > 0' * bool(role.sign)}: {role.meaning}" for name, role in found.parameters.items()),
    ]
    lines += [
        f"  {name} = {each.formula}: {each.definition}"
        for name, each in found.derived.items()
        if name not in found.parameters
    ]
    sharing.show("\n".join(lines))


def parameter_options(start: Start, fixed: Fixed, bounds: Bounds) -> dict[str, Any]:
    return {
        "start": sharing.assignments(start, float, "--start Km=0.5"),
        "fixed": sharing.assignments(fixed, float, "--fixed n=1"),
        "bounds": sharing.assignments(bounds, sharing.ends, "--bounds Km=0:10"),
    }
