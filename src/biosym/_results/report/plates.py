"""The page of a batch: its curves laid out as the plate was, and each one's details on a click."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import biosym
from biosym._expressions import parse, to_text
from biosym._model.catalogue.laws import CATALOGUE
from biosym._inference.fit import Fit
from biosym._results import Parameter
from biosym._results.plots import scene
from biosym._results.plots.curves import called, curve_grid, wants_log
from biosym._results.plots.scene import BLUE, INK, Axis, Line, Panel, Points
from biosym._results.report import markup, parts, svg
from biosym._results.report.markup import Markup, tag
from biosym._model.units.quantities import label_units
from biosym._support.wording import count
from biosym._tables.wells import ROW_LETTERS, well_name, well_position

if TYPE_CHECKING:
    from biosym._api.batch import Fitted, Job

MOST_CURVES = 1536
_POINTS_ON_A_PAGE = 40_000
_PLATES = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48))
_OWN = "#d55e00"

Glosses = dict[tuple[str, str], tuple[str, str | None]]


def page(job: Job, curves: Iterable[Fitted]) -> str:
    """Of the first `MOST_CURVES` curves. The counts are of all."""
    drawn = list(islice(curves, MOST_CURVES))
    data, points = drawn[0].data, min(_POINTS_ON_A_PAGE // len(drawn), 300)
    subject = f"{data.response} against {parts.listing(data.columns)}"
    laws = dict.fromkeys(_law_name(plan.law) for plan in job.plans if plan.law)
    title = parts.listing(list(laws)) or "No law was found"
    counts = [tag("span", parts.badge(status), f" {count:,}") for status, count in job.counts.most_common()]
    cut = f"The first {len(drawn):,} are drawn here. " * (len(drawn) < len(job.curves))
    first = next((place for place, each in enumerate(drawn) if each.row["status"] == "ok"), 0)
    glosses = _glosses(job, drawn)
    hint = "Click a curve for its parameters. Blue is the batch's law, and orange a curve's own."
    return markup.document(
        f"{title}: {subject}",
        parts.header(f"{subject} · {count(len(job.curves), 'curve')}", title, tag("p.verdict", counts)),
        (_grid(name, places, drawn, points) for name, places in _plates(drawn).items()),
        tag("p.remark", cut, hint),
        (_view(each, place, first, job, points, glosses) for place, each in enumerate(drawn)),
        tag("section", tag("h2", "All curves"), _table(drawn, job)),
        parts.closing(_methods(job), job.notes),
    )


def _law_name(law: str) -> str:
    return CATALOGUE[law].name if law in CATALOGUE else law


def _label(curve: Fitted) -> str:
    return " / ".join(map(str, curve.label.values()))


def _plates(curves: Sequence[Fitted]) -> dict[str, dict[Any, int]]:
    """For each plate and channel: the curve at each row and column, or else at each number."""
    keys = list(curves[0].label)
    wells = next((key for key in keys if all(well_name(each.label[key]) for each in curves)), None)
    apart = [key for key in keys if key != wells and (wells or key == "channel")]
    plates: dict[str, dict[Any, int]] = {}
    for place, each in enumerate(curves):
        plate = plates.setdefault(", ".join(f"{key} {each.label[key]}" for key in apart), {})
        plate[well_position(well_name(each.label[wells]) or "") if wells else place] = place
    # Labels such as C1 ... C40 are no wells, and a condition for each well makes no plates.
    sizes = [len(plate) for plate in plates.values()]
    lost = sum(sizes) < len(curves) or (
        wells and any(len(p) < np.prod(_shape(p)) / 16 for p in plates.values())
    )
    return {"": {place: place for place in range(len(curves))}} if lost else plates


def _shape(places: Iterable[tuple[int, int]]) -> tuple[int, int]:
    row, column = np.max(list(places), axis=0)
    return next(shape for shape in _PLATES if row < shape[0] and column <= shape[1])


def _grid(name: str, places: Mapping[Any, int], curves: Sequence[Fitted], points: int) -> Markup:
    """On common axes, so that a dead well looks dead."""
    axes = _axes([curves[place] for place in places.values()])

    def cell(place: int | None, labelled: bool = False) -> Markup:
        if place is None:
            return tag("div.well.unused")
        each, status = curves[place], curves[place].row["status"]
        drawing = svg.thumbnail(_panel(each, axes, min(points, 40), 36, small=True), 90, 66)
        tip = f"{_label(each)}: {status.replace('_', ' ')}"
        label = labelled and tag("small", _label(each))
        return tag(
            f"div.well.{parts.tone(status)}", label, drawing, title=tip, role="button", **svg.picks(place)
        )

    if isinstance(next(iter(places)), tuple):
        rows, columns = _shape(places)
        cells = [tag("span", column or "") for column in range(columns + 1)]
        for row in range(rows):
            cells += [
                tag("span", ROW_LETTERS[row]),
                *(cell(places.get((row, c + 1))) for c in range(columns)),
            ]
        grid = tag("div.plate", cells, style=f"grid-template-columns:1.4em repeat({columns},minmax(0,1fr))")
    else:
        grid = tag("div.plate.loose", (cell(place, True) for place in places.values()))
    return tag("section", name and tag("h2", name[0].upper() + name[1:]), grid)


def _axes(curves: Sequence[Fitted]) -> tuple[Axis, Axis]:
    data = max((each.data for each in curves), key=lambda each: len(each.y))
    x, y = (np.concatenate(each) for each in zip(*map(_readings, curves), strict=True))
    if len(data.inputs) > 1:
        return Axis.around(f"Predicted {data.response}", y), Axis.around(f"Observed {data.response}", y)
    log = len(x) > 0 and wants_log(data, x)
    return Axis.around(called(data, data.columns[0]), x, log), Axis.around(data.response, y)


def _readings(curve: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """With several inputs, the readings stand over their predictions."""
    data = curve.data
    if len(data.inputs) == 1 or not len(data.y):
        return data.X[:, 0], data.y
    predicted = curve.predict(data.X)
    return np.full(len(data.y), np.nan) if predicted is None else predicted, data.y


def _panel(curve: Fitted, axes: tuple[Axis, Axis], points: int, steps: int, small: bool = False) -> Panel:
    panel, (x, y) = Panel(*axes), _readings(curve)
    if not len(y):
        return panel
    rows = np.unique(np.linspace(0, len(y) - 1, points).round().astype(int))
    if small:
        panel.marks.append(Points(x[rows], y[rows], scene.FAINT, size=0.42))
    else:
        censoring = curve.data.censoring[rows]
        panel.marks += scene.readings(x[rows], y[rows], censoring, False, INK, scene.point_size(len(rows)))
    if len(curve.data.inputs) > 1:
        panel.marks.append(scene.diagonal(axes[0]))
        return panel
    grid = curve_grid(axes[0], x, steps)
    for key, line, colour in (
        ("law", curve.predict(grid), BLUE),
        ("other_law", curve.predict_other(grid), _OWN),
    ):
        if line is not None:
            panel.marks.append(Line(grid, line, colour, 1.2 if small else 1.8))
            panel.legend.append((_law_name(curve.row[key]), panel.marks[-1]))
    return panel


def _view(curve: Fitted, place: int, first: int, job: Job, points: int, glosses: Glosses) -> Markup:
    row, data = curve.row, curve.data
    estimates = {}
    for key, value in curve.values.items():
        low, high = (np.nan if pd.isna(row[each]) else row[each] for each in job.columns.estimates[key][1:3])
        meaning, measure = glosses.get((row["formula"], key), ("", None))
        estimates[key] = Parameter(value, interval=(low, high), meaning=meaning, unit=measure)
    laws = [row.get(key) for key in ("formula", "other_expression")]
    typeset = [
        isinstance(law, str) and parts.equations([parts.SETTER.formula(parse(law, data.inputs))])
        for law in laws
    ]
    details = [
        typeset[0],
        parts.quantities("Quantity", estimates),
        typeset[1] and [tag("p.remark", "Its own law:"), typeset[1]],
        isinstance(row["notes"], str) and tag("p.remark", row["notes"]),
    ]
    plot = len(data.y) > 0 and svg.figure([_panel(curve, _axes([curve]), points, 70)], [250])
    heading = tag("div.chosen", tag("h2", _label(curve)), parts.badge(row["status"]))
    return parts.view(place, heading, tag("div.pair", plot, tag("div", details)), shown=first)


def _glosses(job: Job, curves: Sequence[Fitted]) -> Glosses:
    """For each formula and quantity: its meaning and unit, which the rows do not hold."""
    examples = {each.row["formula"]: each for each in curves if each.values}
    glosses: Glosses = {}
    for wanted in (job._wanted(plan) for plan in job.plans if plan.law):
        for form, naming in (
            [(wanted.form, None)] if wanted.form else [(v.form, v.naming) for v in wanted.variants]
        ):
            if example := examples.get(text := to_text(form.expr)):
                meanings = {key: each[1] for key, each in naming.derived.items()} if naming else {}
                meanings |= dict.fromkeys(form.names, "") | dict(naming.meanings if naming else {})
                found = {key: Parameter(np.nan, meaning=meaning) for key, meaning in meanings.items()}
                fit = Fit(form, np.empty(0), np.nan, naming=naming)
                for key, each in label_units(found, fit, example.values, example.data).items():
                    glosses[text, key] = each.meaning, each.unit
    return glosses


def _table(curves: Sequence[Fitted], job: Job) -> Markup:
    names = [key for key in job.columns.estimates if any(key in each.values for each in curves)]
    rows = (
        tag(
            "tr",
            tag("td", _label(each)),
            tag("td", parts.badge(each.row["status"])),
            (parts.figure(each.values.get(key, np.nan)) for key in names),
            **svg.picks(place),
        )
        for place, each in sorted(enumerate(curves), key=lambda pair: not pair[1].values)
    )
    return tag(
        "div.long", markup.table([" / ".join(curves[0].label), "Status", *map(parts.name, names)], rows)
    )


def _methods(job: Job) -> Iterator[str]:
    asked = job.settings
    yield f"Each of {count(len(job.curves), 'curve')} was fitted on its own with biosym {biosym.__version__}."
    if asked.law:
        yield f"The law was given: {_law_name(asked.law)}."
    else:
        yield (
            f"The law that suits most curves was found by symbolic regression, with seed {asked.seed} and "
            f"effort {asked.effort:g}, and curves that it misses were searched on their own."
        )
    noise = parts.NOISES.get(asked.options.noise, "a noise model chosen for each curve")
    yield f"Parameters were estimated by maximum likelihood under {noise}."
    yield parts.screening(asked.options.robust)
    for kind, given in (("Held fixed", asked.fixed), ("Bounded", asked.bounds)):
        yield f"{kind}: {', '.join(f'{key} {value}' for key, value in (given or {}).items())}." * bool(given)
    yield "Intervals are 95% profile-likelihood limits, and assume the law."
