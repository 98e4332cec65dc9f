"""A Griffe extension that turns the source's plain docstrings into Markdown."""

import re
from typing import Any

import griffe

ARGUMENTS = re.compile(r"^(\w+(?:,\s+\w+)*): ", re.MULTILINE)
CODE = re.compile(r"(`[^`]*`)")
NUMPY_HEADING = "Parameters\n----------\n"


def markdown(text: str) -> str:
    """Lines such as `start, fixed: ...` become a list, and a formula's stars stay stars."""
    summary, gap, rest = text.partition("\n\n")
    prose, _, described = rest.partition(NUMPY_HEADING)
    rest = prose + re.sub(r"\n +", ": ", described)
    paragraphs = [
        ARGUMENTS.sub(r"- `\1`: ", each) if ARGUMENTS.match(each) else each for each in rest.split("\n\n")
    ]
    parts = CODE.split(summary + gap + "\n\n".join(paragraphs))
    parts[::2] = [re.sub(r"([*\[])", r"\\\1", part) for part in parts[::2]]
    return "".join(parts)


class PlainDocstrings(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = markdown(obj.docstring.value)
