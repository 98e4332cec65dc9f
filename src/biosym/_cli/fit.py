"""`biosym fit` and `biosym laws`."""

from typing import Annotated, Any

import typer

import biosym
from biosym._cli import asking, keeping, knowledge, options, printing, reading

Formula = Annotated[
    str,
    typer.Option(
        "--formula", "--law", metavar="TEXT", help="Such as 'Vmax*S/(Km + S)', or a key from `biosym laws`."
    ),
]


@reading.reads_table
def fit(
    table: Any,
    formula: Formula,
    y: options.Response,
    x: options.Inputs = None,
    start: options.Start = None,
    fixed: options.Fixed = None,
    bounds: options.Bounds = None,
    group: options.Group = None,
    shared: options.Shared = None,
    subject: options.Subject = None,
    random: options.Random = None,
    covariate: options.Covariates = None,
    trials: options.Trials = None,
    sigma: options.Sigma = None,
    noise: options.Noise = "auto",
    robust: options.Robust = True,
    weights: options.Weights = None,
    x_scale: options.XScale = None,
    y_scale: options.YScale = None,
    input_kind: options.InputKind = None,
    units: knowledge.Units = None,
    define: knowledge.Define = None,
    derive: asking.Derive = None,
    dose_at: asking.DoseAt = None,
    recovery: asking.Recovery = False,
    save: keeping.Save = None,
    data: keeping.SaveData = True,
    report: keeping.Report = None,
    overwrite: keeping.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Fit a formula or a named law, with intervals. No starting values are needed."""
    knowledge.define(define)
    doses = asking.targets(dose_at)
    model = biosym.fit(
        formula,
        table,
        y,
        x=x or None,
        **options.about_parameters(start, fixed, bounds),
        weights=weights,
        **options.about_columns(x_scale, y_scale, input_kind),
        units=knowledge.units(units),
        noise=noise,
        robust=robust,
        **options.about_design(group, shared, subject, random, covariate),
        trials=trials,
        sigma=sigma,
    )
    keeping.Keeper(save, data, report).keep(model)
    answers = asking.Answers(model, derive, doses, recovery)
    if as_json:
        printing.show_json(
            printing.described(model, fully=True)
            | printing.findings(model, model.verdict, model.notes)
            | answers.described
        )
    else:
        printing.show("\n".join([str(model), *answers.lines]))


def laws(law: Annotated[str, typer.Argument(help="A law's key.")] = "all") -> None:
    """List the named laws, or show one."""
    from biosym._model.catalogue.laws import CATALOGUE, get

    if law == "all":
        printing.show("\n".join(f"{key:<26} {each.formula}" for key, each in CATALOGUE.items()))
        return
    found = get(law)
    lines = [
        repr(found),
        *(
            f"  {name}{' > 0' if role.sign else ''}: {role.meaning}"
            for name, role in found.parameters.items()
        ),
    ]
    lines += [
        f"  {name} = {each.formula}: {each.definition}"
        for name, each in found.derived.items()
        if name not in found.parameters
    ]
    printing.show("\n".join(lines))
