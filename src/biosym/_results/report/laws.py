"""The page and the notebook card of a model or a front."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from biosym._results import Front, Model
from biosym._results.export.typesetting import response_symbol, short_symbols
from biosym._results.files.curves import WITHHELD
from biosym._results.files.files import version_of
from biosym._results.plots.curves import called, model_panels
from biosym._results.plots.fronts import own_formulas, shown_models
from biosym._results.report import knowledge, markup, parts, svg
from biosym._results.report.markup import Markup, joined, tag
from biosym._results.report.parts import SETTER
from biosym._support.wording import count

_POINTS_ON_A_PAGE, _POINTS_IN_A_PLOT = 14_000, 2000
_PROFILED_ROWS = 5000  # with more, profiling every model would take longer than the search did
_LISTED_GROUPS = 24


def page(result: Front | Model) -> str:
    front = result if isinstance(result, Front) else None
    shown = shown_models(result) if isinstance(result, Front) else [result]
    best, data = shown[0], shown[0]._data
    subject = f"{data.response} against {parts.listing(data.columns)}"
    about = [subject, count(_rows(best), "row"), best.groups and count(len(best.groups), "group")]
    if best._is_part:
        about.append(f"{data.group} {data.labels[best._group or 0]}")
    title = "No effect" if result.verdict == "no_effect" else _title(best)
    points = min(_POINTS_ON_A_PAGE // len(shown), _POINTS_IN_A_PLOT)
    return markup.document(
        f"{title}: {subject}",
        parts.header(" · ".join(filter(None, about)), title, parts.verdict(result.verdict)),  # type: ignore[arg-type]
        (
            _view(each, place, front is not None and each in front.rivals, points)
            for place, each in enumerate(shown)
        ),
        front and parts.comparison(shown, front, front.rivals, _forms(front, shown)),
        front and knowledge.next_points(front),
        parts.closing(_methods(best, front, version_of(result)), result.notes),
    )


def card(result: Front | Model) -> str:
    best = result.best if isinstance(result, Front) else result
    return markup.notebook_card(
        best.name and tag("b", best.name),
        _law(best, True),
        _groups(best),
        parts.verdict(result.verdict),
        isinstance(result, Front) and _forms(result, shown_models(result), linked=False),
        (tag("small", note) for note in result.notes),
    )


def _rows(model: Model) -> int:
    return model._data.withheld or len(model._data.y[model._rows])


def _title(model: Model) -> str:
    if not model.inputs:
        return "A constant"
    return model.name or ("A law with no textbook name" if model.rank else "A fitted formula")


def _view(model: Model, place: int, is_rival: bool, points: int) -> Markup:
    caption = WITHHELD if model._data.withheld else ""
    plot = svg.figure(model_panels(model, points, steps=120), [290, 84], caption=caption)
    intervals = (
        not place or bool(model._data.withheld) or (_rows(model) <= _PROFILED_ROWS and len(model.groups) < 9)
    )
    return parts.view(
        place,
        parts.view_title(_title(model), place, is_rival),
        tag("div.pair", plot, tag("div", _law(model, intervals))),
        intervals and _groups(model),
    )


def _law(model: Model, intervals: bool) -> Markup:
    symbols = {response_symbol(model): model._data.response}
    symbols |= {
        short: called(model._data, model.inputs[name]) for name, short in short_symbols(model).items()
    }
    derived = {
        key: each for key, each in model.derived.items() if key not in model.parameters or each.extrapolated
    }
    varying = list(filter(model._is_typical, model.parameters | derived))
    remarks = [
        varying and f"Typical over {model._data.group}: {parts.listing(varying)}.",
        model.groups and model.shared and f"Shared by all: {parts.listing(model.shared)}.",
        model.other_names and f"Also known as: {', '.join(model.other_names)}.",
    ]
    return joined(
        parts.equations([SETTER.law(model)]),
        parts.glossary(symbols),
        parts.quantities("Parameter", model.parameters, intervals),
        parts.quantities("Derived", derived, intervals),
        tag("p.remark", (f"{each} " for each in remarks if each), f"RMSE {parts.number(model.rmse)}."),
        tag("code", f"{response_symbol(model)} = {model.expression}"),
    )


def _groups(model: Model) -> Markup:
    varying = [key for key in model.parameters if key not in model.shared]
    if not model.groups or not varying:
        return Markup()
    rows = []
    for label, group in list(model.groups.items())[:_LISTED_GROUPS]:
        estimates = (parts.estimate(group.parameters[key]) for key in varying)
        cells = (tag("td.figure", tag("b", value), f" ({interval})") for value, interval in estimates)
        rows.append(tag("tr", tag("td", str(label)), cells, parts.figure(group.rmse)))
    units = [model.parameters[key].unit for key in varying]
    heads = [
        joined(parts.name(key), unit and f" in {unit}", " (95% interval)")
        for key, unit in zip(varying, units, strict=True)
    ]
    rest = len(model.groups) - len(rows)
    return joined(
        markup.table([model._data.group, *heads, "RMSE"], rows),
        rest > 0 and tag("p.remark", f"And {count(rest, 'more group')}."),
    )


def _forms(front: Front, shown: Sequence[Model], linked: bool = True) -> Markup:
    formulas = []
    for each in shown:
        names = ", ".join(filter(None, [each.name, "your formula" * (each in own_formulas(front))]))
        formulas.append(joined(markup.math(SETTER.right_side(each), True), names and tag("small", names)))
    return parts.forms(shown, front.rivals, formulas, linked)


def _methods(model: Model, front: Front | None, version: str) -> Iterator[str]:
    data, form = model._data, model._fit.form
    rows = count(data.withheld or len(data.y), "measurement")
    rows += f" in {len(data.labels):,} groups (by {data.group})" * bool(data.labels)
    if front:
        yield f"A law for {data.response} was sought by symbolic regression with biosym {version}, on {rows}."
        yield parts.search_sentence(front._settings)
        yield from knowledge.sentences(front)
        yield "Forms were ranked by description length, from which their weights follow."
    else:
        yield f"The formula {model.formula} was fitted to {rows} of {data.response} with biosym {version}."
    chosen = " (chosen from the data)" * bool(front and front._options.noise == "auto")
    yield f"Parameters were estimated by maximum likelihood under {parts.NOISES[model.noise]}{chosen}."
    yield "Rows had the given weights." * (data.weights is not None)
    yield f"Neighbouring residuals had a correlation of {model.correlation:.2f}." * bool(model.correlation)
    if front:
        yield parts.screening(front._options.robust)
    for rows_of, treatment in (
        (model.outliers, "Gross outliers, left out"),
        (model.censored, "Censored readings"),
    ):
        yield f"{treatment}: {len(rows_of):,}." * bool(rows_of)
    held = [f"{key} = {model._values[key]:g}" for key in form.names if key in form.held - model._fit.rounded]
    yield f"Held fixed: {', '.join(held)}." * bool(held)
    bounds = [f"{key} from {low:g} to {high:g}" for key, (low, high) in form.bounds.items()]
    yield f"Bounded: {', '.join(bounds)}." * bool(bounds)
    yield "Intervals are 95% profile-likelihood limits, and bands are first-order; both assume this form."
    yield "A typical value has its interval from the spread between groups." * bool(model.groups)
