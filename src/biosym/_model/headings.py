"""What a column's header says that it holds. Nothing here looks at the values."""

import re
import unicodedata

_KIND_WORDS = {
    "temperature": r"\b(temp(?!s|o)|kelvin|celsius|fahrenheit)",
    "time": r"^\s*t\s*$|time|\b(hour|day|week|min|minute|age)s?\b",
    "dose": r"dos(e|age)|conc|substrate|agonist|ligand|inhibitor\b|^\W*s\W*$",
    "size": r"\b(body|mass|weight|wt|size|area|length|height|diam|dbh|girth)",
}
_KIND_UNITS = {
    "time": r"m?s|secs?|mins?|h|hrs?|d|(second|minute|hour|day|week|month|year)s?",
    "dose": r"(-?\w+\s)?([fpnuμm]?M|pp[mb]|[pnuμmk]?(g|mol)/([uμmd]?[lL]|kg|ha))",
}
_DEGREES = r"(?:°|\bdeg(?:rees?)?)\s*([ckf])\b|\b(celsius|kelvin|fahrenheit)|^(?:t|.*\btemp\w*)\W+([ckf])\W*$"
# LN229 and LNCaP are cell lines, and a logger is no logarithm.
_LOGARITHM = re.compile(
    r"(?P<minus>(?:^\s*[-−–]\s*|(?<!\w)[-−–]|\b(?:neg|negative|minus)\W*))?\b"
    r"(?:(?P<ln>ln\b(?!\W?\d)|natural\W*log|log\W?e\b)|(?P<log2>log\W?2(?!\d))"
    r"|(?P<log10>log\W?10(?!\d)|lg\b|log(?!\d|ge[rd]|ging|i[cnst])))"
)


def _words(header: str) -> str:
    """In lower case, with `lnCFU`, `log_e` and `log₂` as `ln cfu`, `log e` and `log2`."""
    text = unicodedata.normalize("NFKC", header.replace("º", "°")).replace("_", " ")
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()


def scale_in(header: str) -> str:
    """The logarithm that it names, if any. A bare `log` is to base 10."""
    found = _LOGARITHM.search(_words(header))
    if not found:
        return ""
    return f"-{found.lastgroup}" if found["minus"] else str(found.lastgroup)


def degrees_in(header: str) -> str:
    """The unit of temperature that it names, if any."""
    found = re.search(_DEGREES, _words(header))
    return {"k": "K", "c": "°C", "f": "°F"}[found[found.lastindex or 0][0]] if found else ""


def kind_in(name: str, unit: str) -> str:
    """The kind of input that a column's name says that it is, or failing that its unit."""
    if degrees_in(f"{name} ({unit})"):
        return "temperature"
    for kind, pattern in _KIND_WORDS.items():
        if re.search(pattern, _words(name)):
            return kind
    unit = unicodedata.normalize("NFKC", unit)
    return next((kind for kind, pattern in _KIND_UNITS.items() if re.fullmatch(pattern, unit)), "")
