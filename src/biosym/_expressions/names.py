"""Column names as symbols that are valid in a formula."""

import keyword
import re
import unicodedata
from collections.abc import Iterable

from biosym.operators import lookup

_SPELLED_OUT = str.maketrans({"μ": "u", "%": " pct ", "°": " deg "})


def identifiers(columns: Iterable[str]) -> list[str]:
    """A distinct Python identifier for each name: `[S] (µM)` gives `S_uM`, and `lambda` gives `lambda_`."""
    names = list(columns)
    taken = {name for name in names if _identifier(name) == name}
    result: list[str] = []
    for name in names:
        candidate = _identifier(name)
        while candidate in result or (candidate != name and candidate in taken):
            candidate += "_"
        result.append(candidate)
    return result


def _identifier(name: str) -> str:
    text = unicodedata.normalize("NFKC", name)
    if not text.isidentifier():
        kept = "".join(c if f"_{c}".isidentifier() else " " for c in text.translate(_SPELLED_OUT))
        text = re.sub(" +", "_", kept.strip()) or "x"
    if not text.isidentifier():
        text = f"x_{text}"
    return f"{text}_" if keyword.iskeyword(text) or lookup(text) else text
