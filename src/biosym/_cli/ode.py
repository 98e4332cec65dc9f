"""`biosym ode`."""

from typing import Annotated, Any

import typer

import biosym
from biosym._cli import keeping, sharing
from biosym._cli.fit import Bounds, Fixed, Start
from biosym._errors import InputError


def _repeated(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=f"{help} May be repeated.", show_default=False)


Time = Annotated[str, typer.Option("--time", metavar="COLUMN", help="The times of the readings.")]
Runs = Annotated[list[str] | None, _repeated("--run", "COLUMN", "What tells the runs apart.")]
States = Annotated[
    list[str] | None, _repeated("--state", "[NAME=]COLUMN", "A state; by default, the other numeric columns.")
]
Drivers = Annotated[list[str] | None, _repeated("--input", "COLUMN", "A measured driver, such as a dose.")]
Equations = Annotated[
    list[str] | None, _repeated("--equation", "STATE=FORMULA", "Fit this, and do not search.")
]
Initial = Annotated[
    list[str] | None, _repeated("--initial", "STATE=VALUE", "With --equation: a known start.")
]


@sharing.reads_table
def ode(
    table: Any,
    time: Time,
    run: Runs = None,
    state: States = None,
    drivers: Drivers = None,
    equation: Equations = None,
    initial: Initial = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds = None,
    noise: sharing.Noise = "auto",
    robust: sharing.Robust = True,
    known_laws: sharing.KnownLaws = True,
    operators: sharing.Operators = "plain",
    seed: sharing.Seed = 0,
    effort: sharing.Effort = 1.0,
    time_limit: sharing.TimeLimit = None,
    workers: sharing.Workers = None,
    save: keeping.Save = None,
    data: keeping.SaveData = True,
    report: keeping.Report = None,
    as_json: sharing.Json = False,
) -> None:
    """Find the differential equations behind time courses, or fit given ones."""
    states: dict[str, str] = {}
    for each in state or ():
        plain = each in table.columns or "=" not in each
        states |= {each: each} if plain else sharing.assignments([each], str.strip, "--state I=in_bed")
    common: dict[str, Any] = {
        "time": time,
        "run": run or None,
        "states": states or None,
        "inputs": drivers or None,
    }
    common |= {"noise": noise, "robust": robust, "seed": seed, "effort": effort}
    given: dict[str, Any] = {
        "initial": sharing.assignments(initial, float, "--initial S=762"),
        "fixed": sharing.assignments(fixed, float, "--fixed n=1"),
        "start": sharing.assignments(start, float, "--start k=0.5"),
        "bounds": sharing.assignments(bounds, sharing.ends, "--bounds k=0:10"),
    }
    if equation:
        equations = {name.strip(): text for name, _, text in (each.partition("=") for each in equation)}
        if len(equations) < len(equation) or not all(equations) or not all(equations.values()):
            raise InputError("Write one equation for each state, as in --equation 'x=-k*x'.")
        system = biosym.ode.fit_ode(equations, table, **common, **given)
    elif any(given.values()):
        raise InputError(
            "--initial, --fixed, --start and --bounds apply to given equations. Add those with --equation."
        )
    else:
        system = biosym.ode.discover_ode(
            table,
            **common,
            known_laws=known_laws,
            operators=sharing.split_names(operators),
            time_limit=time_limit,
            workers=workers,
        )
    keeping.Keeper(save, data, report).keep(system)
    if not as_json:
        sharing.show(system)
        return
    sharing.show_json(
        {
            "best": _described(system),
            "verdict": system.verdict.kind,
            "verdict_text": system.verdict.sentence,
            "rivals": [_described(each) | {"weight": each.weight} for each in system.rivals],
            "front": [_described(each) for each in system.front],
            "noise": system.noise,
            "outliers": system.outliers,
            "notes": system.notes,
        }
    )


def _described(system: Any) -> dict[str, Any]:
    best = system is system.rivals[0]
    return {
        "name": system.name,
        "equations": {
            state: {"formula": each.formula, "expression": each.expression} for state, each in system.items()
        },
        "parameters": {
            name: {"value": each.value, "stderr": each.stderr} | ({"interval": each.interval} if best else {})
            for name, each in system.parameters.items()
        },
        "initial": system.initial,
        "rmse": system.rmse,
        "complexity": system.complexity,
    }
