"""The pieces that the pages share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from biosym._model.settings import Settings
from biosym._results import Parameter
from biosym._results.export.typesetting import MathML, without_unit
from biosym._results.plots.fronts import front_panel
from biosym._results.plots.scene import times_ten
from biosym._results.report import markup, svg
from biosym._results.report.markup import Markup, joined, tag
from biosym._support.wording import count
from biosym.operators import SETS

SETTER = MathML()
NOISES = {
    "constant": "constant Gaussian noise",
    "proportional": "noise proportional to the response",
    "combined": "noise that is constant at low responses and proportional at high ones",
    "poisson": "Poisson noise with an estimated dispersion",
}
_TONES = dict.fromkeys(["decisive", "adequate", "ok"], "good") | dict.fromkeys(["poor_fit", "failed"], "bad")
_TONES |= dict.fromkeys(["no_effect", "too_few_points", "empty"], "plain")


def number(value: float, digits: int = 4) -> str:
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "−∞" if value < 0 else "∞"
    rounded = float(f"{value:.{digits}g}")
    return times_ten(f"{rounded:.{max(digits, 6)}g}")


def figure(value: float) -> Markup:
    return tag("td.figure", number(value))


def estimate(each: Parameter) -> tuple[str, str]:
    """The value and its interval, with enough digits to tell them apart."""
    low, high = each.interval
    if low == high:
        return number(each.value, 6), "exact or fixed"
    gap = min(abs(end - each.value) or math.inf for end in (low, high))
    ratio = abs(each.value) / gap
    digits = min(math.ceil(math.log10(ratio)) + 1, 12) if 100 < ratio < math.inf else 3
    value, ends = number(each.value, digits + 1), [number(end, digits) for end in (low, high)]
    if math.isinf(low) or math.isinf(high):
        return (
            value,
            "unbounded" if low == -high else f"above {ends[0]}" if low > -math.inf else f"below {ends[1]}",
        )
    return value, " to ".join(ends)


def name(symbol: str) -> Markup:
    return markup.math(SETTER.name(symbol))


def quantities(title: str, named: Mapping[str, Parameter], intervals: bool = True) -> Markup:
    units = {key: each.unit for key, each in named.items()}
    rows = []
    for key, each in named.items():
        value, interval = estimate(each) if intervals else (number(each.value), "")
        cells = [tag("td.figure", tag("b", value)), intervals and tag("td.figure", interval)]
        cells.append(any(units.values()) and tag("td", units[key]))
        caution = each.extrapolated and tag("small.caution", "outside the tested range")
        remarks = [each.meaning and tag("small", each.meaning), caution]
        rows.append(tag("tr", tag("td", name(key), remarks), cells))
    heads = [title, "Value", *["95% interval"] * intervals, *["Unit"] * any(units.values())]
    return markup.table(heads, rows) if rows else Markup()


def glossary(columns: Mapping[str, str]) -> Markup:
    """What each symbol stands for, where that is not plain."""
    meant = []
    for symbol, column in columns.items():
        if symbol != (bare := without_unit(column)):
            meant.append(joined(name(symbol), " is ", column))
        elif bare != column:
            meant.append(joined(name(symbol), " in ", column[len(bare) :].strip()[1:-1]))
    return (
        tag("p.remark", (joined("; " * bool(i), each) for i, each in enumerate(meant))) if meant else Markup()
    )


def equations(lines: Iterable[str]) -> Markup:
    return tag("div.equations.scrolls", (tag("div", markup.math(line, block=True)) for line in lines))


def badge(kind: str) -> Markup:
    return tag(f"span.badge.{tone(kind)}", kind.replace("_", " ").capitalize().replace("Ok", "OK"))


def tone(kind: str) -> str:
    return _TONES.get(kind, "doubt")


def verdict(found: Any) -> Markup:
    return tag("p.verdict", badge(found.kind), tag("span", found.sentence))


def header(about: str, title: str, *more: Any) -> Markup:
    return tag("header", tag("p.about", about), tag("h1", title), more)


def view(place: int, *content: Any, shown: int = 0) -> Markup:
    """One of several, of which the page shows one at a time."""
    return tag("section.view", content, id=f"view-{place}", hidden=place != shown)


def view_title(title: str, place: int, is_rival: bool) -> Markup:
    """The best needs none. Another says what it is, since the page's heading is not about it."""
    back = tag("button", "Back to the recommended one", **svg.picks(0))
    standing = "Not ruled out, but less likely" if is_rival else "Ruled out by the data"
    return tag("div.other", tag("h2", title), tag("span", standing), back) if place else Markup()


def forms(
    shown: Sequence[Any], rivals: Sequence[Any], formulas: Sequence[Any], linked: bool = True
) -> Markup:
    """A row for each model or system: the rivals by weight, and then the rest."""
    rows = []
    for place, each in sorted(
        enumerate(shown), key=lambda pair: (pair[1] not in rivals, -(pair[1].weight or 0))
    ):
        weight = each.weight or 0.0
        share = "<1%" if weight < 0.005 else ">99%" if weight >= 0.995 else f"{weight:.0%}"
        cells = [
            tag("td", formulas[place]),
            tag("td.figure", share, tag("div.bar", tag("div", style=f"width:{100 * weight:.0f}%"))),
            tag("td.figure", each.complexity),
            figure(each.rmse),
        ]
        rows.append(tag("tr" if each in rivals else "tr.out", cells, **(svg.picks(place) if linked else {})))
    return markup.table(["Form", "Weight", "Complexity", "RMSE"], rows)


def comparison(shown: Sequence[Any], front: Sequence[Any], rivals: Sequence[Any], table: Markup) -> Markup:
    more = f" The {sum(each in rivals for each in shown)} likeliest of {len(rivals)} rivals are listed."
    caption = "Click a point or a row to see that model. Grey forms are ruled out; the others are rivals."
    caption += more * any(each not in shown for each in rivals)
    plot = svg.figure([front_panel(shown, front, rivals)], [250], 420, caption)
    return tag(
        "section", tag("h2", "Rivals, and accuracy against complexity"), tag("div.pair.front", plot, table)
    )


def search_sentence(settings: Settings, usual: str = "shape search") -> str:
    known = next((key for key, names in SETS.items() if set(names) == set(settings.operators)), None)
    operators = (
        f"the {known} operators ({', '.join(settings.operators)})" if known else ", ".join(settings.operators)
    )
    amount = (
        f"a time limit of {settings.time_limit:g} s" if settings.time_limit else f"effort {settings.effort:g}"
    )
    laws = "alongside" if settings.known_laws else "without"
    earlier = f" It continued {count(settings.resumed, 'earlier run')}." * bool(settings.resumed)
    prior = f" Its costs followed {settings.prior}." * bool(settings.prior)
    strategy = usual if settings.strategy == "shapes" else f"search ({settings.strategy})"
    used = f"The {strategy} used {operators}, {laws} the catalogue of named laws"
    return f"{used}, with seed {settings.seed} and {amount}.{prior}{earlier}"


def screening(robust: bool) -> str:
    return f"Screening for gross outliers and correlated residuals was {'on' if robust else 'off'}."


def listing(names: Sequence[str], most: int = 6) -> str:
    names = [*names[:most], f"{len(names) - most} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def closing(sentences: Iterable[str], notes: Sequence[str]) -> Markup:
    listed = notes and tag(
        "section", tag("h2", "Notes on the data"), tag("ul", (tag("li", each) for each in notes))
    )
    return joined(
        listed, tag("section", tag("h2", "Methods"), tag("p.methods", " ".join(filter(None, sentences))))
    )
