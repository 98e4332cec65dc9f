"""Scenes drawn as SVG."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from biosym._results.plots import scene
from biosym._results.plots.scene import Band, Line, Mark, Panel, Points
from biosym._results.report.markup import Markup, joined, tag

_TOP, _RIGHT, _BELOW, _GAP = 10, 18, 46, 14
_LETTER = 7.0  # pixels, for the width of a tick's label
_SHAPES = {"x": "m-4-4l8 8m0-8l-8 8", "v": "m-4.5-3h9l-4.5 7.5z", "^": "m-4.5 3h9l-4.5-7.5z"}


def figure(panels: Sequence[Panel], heights: Sequence[int], width: int = 600, caption: str = "") -> Markup:
    """Panels one above another, on the x axis of the last, with the first one's legend."""
    ticks = [
        panel.y.ticks(max(5, min(height // 30, 8))) for panel, height in zip(panels, heights, strict=False)
    ]
    left = int(34 + _LETTER * max((len(text) for each in ticks for _, text in each), default=1))
    parts, top = [], _TOP
    for panel, height, marks in zip(panels, heights, ticks, strict=False):
        frame = _Frame(panel, width - left - _RIGHT, height)
        axes = frame.axes(marks, left, labelled=panel is panels[-1])
        parts.append(tag("g", axes, frame.marks(), transform=f"translate({left} {top})"))
        top += height + _GAP
    about = f"{panels[0].y.label} against {panels[0].x.label}"
    drawing = tag(
        "svg.plot", parts, viewBox=f"0 0 {width} {top - _GAP + _BELOW}", role="group", aria_label=about
    )
    return tag("figure", drawing, _legend(panels[0]), caption and tag("figcaption", caption))


def thumbnail(panel: Panel, width: int, height: int) -> Markup:
    return tag(
        "svg", _Frame(panel, width, height).marks(), viewBox=f"0 0 {width} {height}", aria_hidden="true"
    )


def _legend(panel: Panel) -> Markup:
    items = [tag("b", panel.legend_title)] * bool(panel.legend_title)
    for text, mark in panel.legend:
        if isinstance(mark, Band):
            key = tag("rect", y=2, width=14, height=10, fill=mark.colour, opacity=mark.opacity + 0.05)
        elif isinstance(mark, Points):
            key = _dots(mark._replace(size=1.2), ["7 7"])
        else:
            key = tag("path", d="M0 7h14", stroke=getattr(mark, "colour", None), stroke_width=2)
        items.append(tag("span", tag("svg", key, viewBox="0 0 14 14", aria_hidden="true"), text))
    return tag("div.legend", items) if items else Markup()


def _dots(points: Points, places: list[str]) -> Markup:
    """One path for all: a dot is a line of no length with round ends."""
    d = "".join(f"M{place}{_SHAPES.get(points.marker, 'h0')}" for place in places)
    if points.marker in _SHAPES:
        return tag("path", d=d, stroke=points.colour, stroke_width=1.6, fill="#fff")
    faded = 0.8 if points.size <= 1 else None
    dots = tag("path.dots", d=d, stroke=points.colour, stroke_width=6.5 * points.size, opacity=faded)
    hole = tag("path.dots", d=d, stroke="#fff", stroke_width=6.5 * points.size - 3.4)
    return joined(dots, points.marker == "ring" and hole)


class _Frame:
    def __init__(self, panel: Panel, width: int, height: int) -> None:
        self._panel, self._width, self._height = panel, width, height

    def _x(self, values: object) -> np.ndarray:
        return self._width * self._panel.x.share(np.asarray(values))

    def _y(self, values: object) -> np.ndarray:
        return self._height * (1 - self._panel.y.share(np.asarray(values)).clip(-20, 20))

    def _places(self, x: np.ndarray, y: np.ndarray) -> list[str]:
        """Empty where a value is undefined."""
        pairs = zip(self._x(x).round(1).tolist(), self._y(y).round(1).tolist(), strict=True)
        return [f"{a:g} {b:g}" if a == a and b == b else "" for a, b in pairs]

    def axes(self, ticks: list[tuple[float, str]], left: int, labelled: bool) -> Markup:
        across, width, height = self._panel.x, self._width, self._height
        below = across.ticks(min(width // 62, 8))
        xs, ys = (
            self._x([value for value, _ in below]).tolist(),
            self._y([value for value, _ in ticks]).tolist(),
        )
        lines = f"M0 0V{height}H{width}" + "".join(f"M{x:.1f} {height}v5" for x in xs)
        lines += "".join(f"M{x:.1f} {height}v2.5" for x in self._x(across.minor_ticks()))
        lines += "".join(f"M0 {y:.1f}h-5" for y in ys)
        parts = [tag("path.grid", d="".join(f"M0 {y:.1f}H{width}" for y in ys)), tag("path.axis", d=lines)]
        if across.zero:
            cut = float(self._x(scene.ZERO_BREAK * across.zero))
            parts.append(tag("rect", x=cut - 2, y=height - 2, width=4, height=4, fill="#fff"))
            parts.append(tag("path.axis", d=f"M{cut - 4:.1f} {height + 4}l4-8m0 8l4-8"))
        parts += [
            tag("text", text, x=-8, y=y + 4, text_anchor="end")
            for y, (_, text) in zip(ys, ticks, strict=True)
        ]
        parts.append(
            _title(self._panel.y.label, height + 20, f"translate({14 - left} {height / 2}) rotate(-90)")
        )
        if labelled:
            parts += [tag("text", text, x=x, y=height + 19) for x, (_, text) in zip(xs, below, strict=True)]
            parts.append(_title(across.label, width, f"translate({width / 2} {height + 40})"))
        return joined(parts)

    def marks(self) -> Markup:
        """A nested drawing clips them to the frame."""
        return tag("svg", map(self._mark, self._panel.marks), width=self._width, height=self._height)

    def _mark(self, mark: Mark) -> Markup:
        if isinstance(mark, Line):
            d = "".join(f"M{' '.join(run)}" for run in _runs(self._places(mark.x, mark.y)))
            dashes = "5 4" if mark.dashed else None
            return tag(
                "path.line", d=d, stroke=mark.colour, stroke_width=1.15 * mark.width, stroke_dasharray=dashes
            )
        if isinstance(mark, Band):
            known = np.where(np.isnan(mark.low + mark.high), np.nan, mark.x)
            sides = zip(
                _runs(self._places(known, mark.low)), _runs(self._places(known, mark.high)), strict=True
            )
            d = "".join(f"M{' '.join(low + high[::-1])}z" for low, high in sides)
            return tag("path", d=d, fill=mark.colour, opacity=mark.opacity)
        if isinstance(mark, Points):
            places = self._places(mark.x, mark.y)
            targets = [
                tag("circle.pick", tag("title", text), r=8, transform=f"translate({place})", **picks(link))
                for place, (link, text) in zip(places, mark.links, strict=False)
            ]
            return joined(_dots(mark, [place for place in places if place]), targets)
        x, y = float(self._x(mark.x)), float(self._y(mark.y))
        side, anchor = (-1, "end") if x > 0.65 * self._width else (1, "start")
        return tag("text.label", mark.text, x=x + 10 * side, y=y - 12, text_anchor=anchor)


def picks(place: int) -> dict[str, object]:
    """The attributes of something that shows a view when it is clicked."""
    return {"data_show": f"view-{place}", "tabindex": 0}


def _title(text: str, room: int, transform: str) -> Markup:
    size = min(14.0, max(room / (0.56 * max(len(text), 1)), 9.0))
    return tag("text.title", text, transform=transform, font_size=size)


def _runs(places: list[str]) -> list[list[str]]:
    runs: list[list[str]] = [[]]
    for place in places:
        if place:
            runs[-1].append(place)
        else:
            runs.append([])
    return [run for run in runs if run]
