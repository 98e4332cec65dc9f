"""The page and the notebook card of a system."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from biosym._results.files.files import version_of
from biosym._results.plots.systems import Trajectories, lost_inputs
from biosym._results.report import markup, parts, svg
from biosym._results.report.markup import Markup, joined, tag
from biosym._results.report.parts import SETTER
from biosym._support.wording import count
from biosym.ode import System

_MOST_RIVALS, _MOST_RUNS, _POINTS_ON_A_PAGE = 5, 12, 12_000


def page(system: System) -> str:
    courses, shown = system._courses, _shown(system)
    subject = f"{parts.listing(courses.columns[: len(system)])} over {courses.time}"
    about = [subject, count(int(courses.seen.sum()), "reading"), count(len(courses.runs), "run")]
    return markup.document(
        f"{_title(shown[0])}: {subject}",
        parts.header(" · ".join(about), _title(shown[0]), parts.verdict(system.verdict)),
        (
            _view(each, place, each in system.rivals, _POINTS_ON_A_PAGE // len(shown))
            for place, each in enumerate(shown)
        ),
        len(shown) > 1 and parts.comparison(shown, _front(system), system.rivals, _forms(system, shown)),
        parts.closing(_methods(system), system.notes),
    )


def card(system: System) -> str:
    shown = _shown(system)
    return markup.notebook_card(
        system.name and tag("b", system.name),
        _law(system, True),
        system is shown[0] and parts.verdict(system.verdict),
        system is shown[0] and len(shown) > 1 and _forms(system, shown, linked=False),
        (tag("small", note) for note in system.notes),
    )


def _shown(system: System) -> list[System]:
    """A system is shown alone unless it is the best, since the verdict is on that one."""
    if system is not system.rivals[0]:
        return [system]
    return list(dict.fromkeys([*system.rivals[:_MOST_RIVALS], *_front(system)]))


def _front(system: System) -> list[System]:
    """With the rivals among them as the same objects."""
    rivals = {each._fit: each for each in system.rivals}
    return [rivals.get(each._fit, each) for each in system.front]


def _title(system: System) -> str:
    return system.name or (
        "Equations with no textbook name" if system._study.settings else "Fitted equations"
    )


def _plots(system: System, points: int) -> Markup:
    if lost := lost_inputs(system):
        return tag(
            "p.remark", f"There are no plots, since the values of {parts.listing(lost)} were left out."
        )
    runs = Trajectories(system, points, steps=200)
    panels, caption = runs.panels(), "The phase plane." if len(system) > 1 else "The phase line."
    return joined(
        svg.figure(panels, [max(290 // len(panels), 140)] * len(panels)),
        svg.figure([runs.phase()], [270], caption=caption),
    )


def _view(system: System, place: int, is_rival: bool, points: int) -> Markup:
    return parts.view(
        place,
        parts.view_title(_title(system), place, is_rival),
        # Each interval takes many simulations, so only the best has them.
        tag("div.pair", tag("div", _plots(system, points)), tag("div", _law(system, not place))),
    )


def _law(system: System, intervals: bool) -> Markup:
    courses = system._courses
    symbols = dict(zip(("t", *courses.variables), (courses.time, *courses.columns), strict=True))
    starts = [
        tag("tr", tag("td", f"Run {run}"), map(parts.figure, values.values()))
        for run, values in list(system.initial.items())[:_MOST_RUNS]
    ]
    return joined(
        parts.equations(SETTER.rates(system)),
        parts.glossary(symbols),
        parts.quantities("Parameter", system.parameters, intervals),
        markup.table(["Initial values", *map(parts.name, system)], starts),
        tag("p.remark", f"RMSE {parts.number(system.rmse)}, of whole simulated runs."),
        (tag("code", repr(equation)) for equation in system.values()),
    )


def _forms(system: System, shown: Sequence[System], linked: bool = True) -> Markup:
    formulas = [
        joined(
            (tag("div.rate", markup.math(line)) for line in SETTER.rates(each)),
            each.name and tag("small", each.name),
        )
        for each in shown
    ]
    return parts.forms(shown, system.rivals, formulas, linked)


def _methods(system: System) -> Iterator[str]:
    courses, settings = system._courses, system._study.settings
    data = f"{count(int(courses.seen.sum()), 'reading')} in {count(len(courses.runs), 'run')}"
    if settings:
        yield f"Differential equations were sought with biosym {version_of(system)}, on {data}."
        yield parts.search_sentence(settings, "search")
        yield "Candidates were proposed by a weak form, and ranked by the description length of their simulations."
    else:
        yield f"The given equations were fitted to {data} with biosym {version_of(system)}."
    yield f"Parameters and initial values were fitted by simulating the runs, under {parts.NOISES[system.noise]}."
    yield f"Measured inputs: {parts.listing(courses.columns[len(system) :])}." * bool(courses.inputs)
    yield "Intervals are 95% profile-likelihood limits, and assume these equations."
