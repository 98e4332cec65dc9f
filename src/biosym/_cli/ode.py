"""`biosym ode`."""

from typing import Annotated, Any

import typer

import biosym
from biosym._cli import keeping, options, printing, reading
from biosym._errors import InputError

Time = Annotated[str, typer.Option("--time", metavar="COLUMN", help="The times of the readings.")]
Runs = Annotated[options.Repeated, options.repeated("--run", "COLUMN", "What tells the runs apart.")]
States = Annotated[
    options.Repeated,
    options.repeated("--state", "[NAME=]COLUMN", "A state; by default, the other numeric columns."),
]
Drivers = Annotated[
    options.Repeated, options.repeated("--input", "COLUMN", "A measured driver, such as a dose.")
]
Equations = Annotated[
    options.Repeated, options.repeated("--equation", "STATE=FORMULA", "Fit this, and do not search.")
]
Initial = Annotated[
    options.Repeated, options.repeated("--initial", "STATE=VALUE", "With --equation: a known start.")
]


@reading.reads_table
def ode(
    table: Any,
    time: Time,
    run: Runs = None,
    state: States = None,
    drivers: Drivers = None,
    equation: Equations = None,
    initial: Initial = None,
    fixed: options.Fixed = None,
    start: options.Start = None,
    bounds: options.Bounds = None,
    noise: options.Noise = "auto",
    robust: options.Robust = True,
    known_laws: options.KnownLaws = True,
    operators: options.Operators = "plain",
    seed: options.Seed = 0,
    effort: options.Effort = 1.0,
    time_limit: options.TimeLimit = None,
    workers: options.Workers = None,
    save: keeping.Save = None,
    data: keeping.SaveData = True,
    report: keeping.Report = None,
    overwrite: keeping.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Find the differential equations behind time courses, or fit given ones."""
    states: dict[str, str] = {}
    for each in state or ():
        plain = each in table.columns or "=" not in each
        states |= {each: each} if plain else options.assignments([each], str.strip, "--state I=in_bed")
    common: dict[str, Any] = {
        "time": time,
        "run": run or None,
        "states": states or None,
        "inputs": drivers or None,
    }
    common |= {"noise": noise, "robust": robust, "seed": seed, "effort": effort}
    given = options.about_parameters(start, fixed, bounds)
    given["initial"] = options.assignments(initial, float, "--initial S=762")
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
            operators=options.split_names(operators),
            time_limit=time_limit,
            workers=workers,
        )
    keeping.Keeper(save, data, report).keep(system)
    if not as_json:
        printing.show(system)
        return
    printing.show_json(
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
