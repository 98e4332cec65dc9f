"""`biosym ode`."""

from functools import partial
from typing import Annotated, Any

import typer

import biosym
from biosym._cli import asking, keeping, options, printing, reading
from biosym._errors import InputError

Time = Annotated[str | None, typer.Option("--time", metavar="COLUMN", help="The times of the readings.")]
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
Interpolation = Annotated[
    options.Repeated, options.repeated("--interpolation", "[COLUMN=]WAY", "An input is held, or linear.")
]
Model = Annotated[str | None, typer.Option(metavar="FILE", help="Fit this SBML model, and do not search.")]
Observe = Annotated[
    options.Repeated,
    options.repeated("--observe", "COLUMN=FORMULA", "What a column measures, such as DV=A/V."),
]
Doses = Annotated[options.Repeated, options.repeated("--dose", "STATE=FORMULA", "Its doses, such as A=AMT.")]
Define = Annotated[options.Repeated, options.repeated("--define", "NAME=FORMULA", "A name for a formula.")]
Initial = Annotated[
    options.Repeated, options.repeated("--initial", "STATE=VALUE", "A known start, or a formula for it.")
]
Began = Annotated[float | None, typer.Option("--t0", metavar="TIME", help="When every run starts.")]
Estimate = Annotated[
    str | None, typer.Option(metavar="NAMES", help="A model file's parameters to fit, between commas.")
]


@partial(reading.reads_table, unread=(".yaml", ".yml"))
def ode(
    table: Any,
    time: Time = None,
    run: Runs = None,
    state: States = None,
    drivers: Drivers = None,
    interpolation: Interpolation = None,
    equation: Equations = None,
    model: Model = None,
    observe: Observe = None,
    dose: Doses = None,
    define: Define = None,
    initial: Initial = None,
    t0: Began = None,
    fixed: options.Fixed = None,
    start: options.Start = None,
    bounds: options.Bounds = None,
    estimate: Estimate = None,
    group: options.Group = None,
    shared: options.Shared = None,
    subject: options.Subject = None,
    random: options.Random = None,
    covariate: options.Covariates = None,
    trials: options.Trials = None,
    sigma: options.Sigma = None,
    noise: options.Noise = "auto",
    robust: options.Robust = True,
    known_laws: options.KnownLaws = True,
    operators: options.Operators = "plain",
    seed: options.Seed = 0,
    effort: options.Effort = 1.0,
    time_limit: options.TimeLimit = None,
    workers: options.Workers = None,
    derive: asking.Derive = None,
    save: keeping.Save = None,
    data: keeping.SaveData = True,
    report: keeping.Report = None,
    overwrite: keeping.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Find the differential equations behind time courses, or fit given ones. FILE may be a PEtab problem."""
    is_petab = isinstance(table, str)
    if sum(map(bool, (is_petab, equation, model))) > 1:
        raise InputError("Give the equations once: with --equation, with --model, or in a PEtab problem.")
    if time is None and not is_petab:
        raise InputError("Name the column of the times with --time.")
    states: dict[str, str] = {}
    for each in state or ():
        plain = is_petab or each in table.columns or "=" not in each
        states |= {each: each} if plain else options.assignments([each], str.strip, "--state I=in_bed")
    common: dict[str, Any] = {
        "time": time,
        "run": run or None,
        "states": states or None,
        "inputs": drivers or None,
        "interpolation": options.one_or_each(interpolation, "--interpolation dose=held"),
        **options.about_design(group, shared, subject, random, covariate),
    }
    common |= {"sigma": sigma, "trials": trials, "noise": noise, "robust": robust}
    common |= {"seed": seed, "effort": effort, "time_limit": time_limit}
    given = options.about_parameters(start, fixed, bounds) | {
        "observe": options.assignments(observe, str.strip, "--observe DV=A/V"),
        "doses": options.assignments(dose, str.strip, "--dose A=AMT"),
        "define": options.assignments(define, str.strip, "--define mu=a*S"),
        "initial": options.assignments(initial, _number_or_formula, "--initial S=762"),
        "estimate": estimate and options.split_names(estimate),
        "t0": t0,
    }
    given = {name: each for name, each in given.items() if each not in (None, {})}
    if is_petab:
        system = biosym.ode.fit_ode(table, **common, **given)
    elif equation or model:
        equations = options.assignments(equation, str.strip, "--equation 'x=-k*x'")
        if not all(equations) or not all(equations.values()):
            raise InputError("Write one equation for each state, as in --equation 'x=-k*x'.")
        system = biosym.ode.fit_ode(model or equations, table, **common, **given)
    elif given:
        raise InputError(
            f"--{next(iter(given)).replace('doses', 'dose')} applies to given equations. "
            "Add those with --equation or --model."
        )
    else:
        system = biosym.ode.discover_ode(
            table,
            **{name: each for name, each in common.items() if each is not None},
            known_laws=known_laws,
            operators=options.split_names(operators),
            workers=workers,
        )
    keeping.Keeper(save, data, report).keep(system)
    answers = asking.Answers(system, derive, [])
    if not as_json:
        printing.show("\n".join([str(system), *answers.lines]))
        return
    best = _described(system) | printing.estimates(system, fully=True)
    printing.show_json(
        {
            "best": best,
            **answers.described,
            "verdict": system.verdict.kind,
            "verdict_text": system.verdict.sentence,
            "rivals": [
                best | {"weight": system.weight},
                *(_described(each) | {"weight": each.weight} for each in system.rivals[1:]),
            ],
            "front": [best if each is system else _described(each) for each in system.front],
            "noise": system.noise,
            "outliers": system.outliers,
            "notes": system.notes,
        }
    )


def _number_or_formula(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _described(system: Any) -> dict[str, Any]:
    return {
        "name": system.name,
        "equations": {
            state: {"formula": each.formula, "expression": each.expression} for state, each in system.items()
        },
        "observables": system.observables,
        "parameters": {
            name: {"value": each.value, "stderr": each.stderr} for name, each in system.parameters.items()
        },
        "initial": system.initial,
        "rmse": system.rmse,
        "complexity": system.complexity,
    }
