"""The parts of a front's page on what was known beforehand, and on what to measure next."""

from collections.abc import Iterator

from biosym._results import Front
from biosym._results.report import markup, parts
from biosym._results.report.markup import Markup, tag
from biosym.operators import registered


def next_points(front: Front) -> Markup:
    if front.verdict != "ambiguous" or front._data.withheld:
        return Markup()
    table = front.suggest()
    rows = (
        tag("tr", map(parts.figure, numbers), tag("td", separates))
        for *numbers, separates in table.itertuples(index=False)
    )
    heads = [*front._data.columns, f"Expected {front._data.response}", "Separates"]
    return tag("section", tag("h2", "Measure next"), markup.table(heads, rows))


def sentences(front: Front) -> Iterator[str]:
    known, data = front._settings.knowledge, front._data
    column = dict(zip(data.inputs, data.columns, strict=True))
    stated = ["never negative"] * known.positive
    stated += [
        f"{', '.join(kinds).replace('_', ' ')} in {column[x]}" for x, kinds in known.constraints.items()
    ]
    stated += [f"finite for {column[x]} from {low:g} to {high:g}" for x, (low, high) in known.domain.items()]
    yield f"The law was required to be: {'; '.join(stated)}." * bool(stated)
    yield f"It had the form {known.template}." * bool(known.template)
    yield "Its constants were required to be dimensionless." * data.dimensionless_constants
    for name, formula, arguments in registered():
        yield f"{name}({', '.join(arguments)}) stands for {formula}." * (name in front._settings.operators)
