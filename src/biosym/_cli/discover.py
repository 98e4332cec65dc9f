"""`biosym discover`."""

from typing import Annotated, Any

import typer

import biosym
from biosym._cli import keeping, knowledge, sharing
from biosym._executors import connected

Strategy = Annotated[
    str, typer.Option(metavar="NAME", help="shapes, genetic, firefly, difference_firefly or immune_plasma.")
]
Compare = Annotated[
    list[str] | None,
    typer.Option(metavar="FORMULA", help="A formula or law of yours to rank with the rest. May be repeated."),
]


@sharing.reads_table
def discover(
    table: Any,
    y: sharing.Response,
    x: sharing.Inputs = None,
    group: sharing.Group = None,
    shared: sharing.Shared = None,
    compare: Compare = None,
    constraint: knowledge.Constraints = None,
    positive: knowledge.Positive = False,
    domain: knowledge.Domain = None,
    units: knowledge.Units = None,
    dimensionless_constants: knowledge.Dimensionless = False,
    template: knowledge.Template = None,
    define: knowledge.Define = None,
    suggest: knowledge.Suggest = None,
    suggest_range: knowledge.Ranges = None,
    known_laws: sharing.KnownLaws = True,
    noise: sharing.Noise = "auto",
    robust: sharing.Robust = True,
    weights: sharing.Weights = None,
    strategy: Strategy = "shapes",
    operators: sharing.Operators = "plain",
    prior: Annotated[str | None, typer.Option(metavar="FILE", help="A prior in JSON, or biology.")] = None,
    seed: sharing.Seed = 0,
    effort: sharing.Effort = 1.0,
    time_limit: sharing.TimeLimit = None,
    workers: sharing.Workers = None,
    scheduler: sharing.Scheduler = None,
    save: keeping.Save = None,
    data: keeping.SaveData = True,
    report: keeping.Report = None,
    resume: keeping.Resume = None,
    as_json: sharing.Json = False,
) -> None:
    """Find the law behind one column of a table."""
    keeper = keeping.Keeper(save, data, report)
    within = knowledge.ranges(suggest_range, "--suggest-range")
    with connected(scheduler) as executor:
        front = biosym.discover(
            table,
            y,
            x=x or None,
            strategy=strategy,
            operators=[*sharing.split_names(operators), *knowledge.define(define)],
            prior=prior,
            seed=seed,
            effort=effort,
            time_limit=time_limit,
            workers=workers,
            executor=executor,
            weights=weights,
            known_laws=known_laws,
            compare=compare or (),
            noise=noise,
            robust=robust,
            group=group,
            shared=None if shared is None else sharing.split_names(shared),
            constraints=knowledge.constraints(constraint),
            positive=positive,
            domain=knowledge.ranges(domain, "--domain"),
            units=knowledge.units(units),
            dimensionless_constants=dimensionless_constants,
            template=template,
            resume=resume,
            checkpoint=keeper.checkpoint,
        )
    keeper.keep(front)
    points = knowledge.next_points(front, suggest, within)
    if not as_json:
        sharing.show("\n".join([str(front), *knowledge.as_lines(points)]))
        return
    lists = {"front": front, "rivals": front.rivals, "compared": front.compared}
    sharing.show_json(
        {"best": sharing.described(front.best, fully=True)}
        | {name: [sharing.described(model) for model in models] for name, models in lists.items()}
        | sharing.findings(front.best, front.verdict, front.notes)
        | {"suggestions": points}
    )
