"""Building HTML so that text stays text: whatever is not `Markup` is escaped."""

import base64
import hashlib
from html import escape
from importlib.resources import files
from typing import Any

from biosym._support.wording import printable


class Markup(str):
    """HTML that is already safe."""


def joined(*children: Any) -> Markup:
    """Lists and generators are flattened, and None and False are left out."""
    parts: list[str] = []
    for child in children:
        if isinstance(child, Markup):
            parts.append(child)
        elif isinstance(child, str | int | float):
            parts += [escape(printable(str(child)))] * (child is not False)
        elif child is not None:
            parts.append(joined(*child))
    return Markup("".join(parts))


def tag(name: str, /, *children: Any, **attributes: Any) -> Markup:
    """`name` may end in classes, as in "p.note". An attribute's underscores become hyphens."""
    name, *classes = name.split(".")
    attributes = ({"class": " ".join(classes)} if classes else {}) | attributes
    written = "".join(
        f' {key.replace("_", "-")}="{escape(printable(_plain(value)))}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    return Markup(f"<{name}{written}>{joined(*children)}</{name}>")


def _plain(value: Any) -> str:
    return "" if value is True else f"{value:.5g}" if isinstance(value, float) else str(value)


def math(mathml: str, block: bool = False) -> Markup:
    return tag("math", Markup(mathml), displaystyle="true" if block else None)


def table(heads: list[Any], rows: Any, name: str = "table") -> Markup:
    """It scrolls sideways rather than widen the page."""
    head = tag("thead", tag("tr", (tag("th", each) for each in heads)))
    return tag("div.scrolls", tag(name, head, tag("tbody", rows)))


def asset(name: str) -> Markup:
    return Markup(files("biosym._results.report").joinpath(name).read_text(encoding="utf-8"))


def document(title: str, *body: Any) -> str:
    """Its policy lets the page run our one script, and fetch nothing."""
    script = asset("page.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = Markup(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
    )
    styles = tag("style", asset("shared.css"), asset("page.css"))
    page = tag("body", tag("main.biosym", *body), tag("script", script))
    return (
        f"<!DOCTYPE html>\n{tag('html', tag('head', head, tag('title', title), styles), page, lang='en')}\n"
    )


def notebook_card(*body: Any) -> str:
    """The classes keep a notebook's MathJax from reading users' dollar signs."""
    return tag("div.biosym.tex2jax_ignore.mathjax_ignore", tag("style", asset("shared.css")), *body)
