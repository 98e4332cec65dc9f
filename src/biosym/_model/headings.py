"""What the columns' names, and the spacing of an input, suggest about the experiment."""

import math
import re
from collections.abc import Sequence

import numpy as np

from biosym._model.catalogue.laws import CATALOGUE
from biosym._model.observations import Data

_INPUT_NAMES = {
    "time": r"^\s*t\s*$|time|\b(hour|day|week|min|minute|age)s?\b",
    "dose": r"dos(e|age)|conc|substrate|^\W*s\W*$",
    None: r"volt|potential|length|distance|depth|height|size|area|mass|weight|light|irradiance|\bph\b",
}
_TEMPERATURE = re.compile(r"(?i:(?<![a-z])temp(?!s|o)|kelvin|celsius)|°[CF]|^T[ _]*[(\[]?(deg)?[KC][)\]]?$")
_FIELD_INPUTS = {"enzymology": "dose", "pharmacology": "dose", "pharmacokinetics": "time", "growth": "time"}


def log_base(data: Data, column: int) -> float | None:
    """The base of the logarithms that a column's name says it holds."""
    found = re.search(
        r"(?<![a-z])(ln(?![a-z])|log_?2(?!\d)|log(?!ger|ged|istic))", data.columns[column].lower()
    )
    return found and {"n": math.e, "2": 2.0}.get(found[0][-1], 10.0)


def _is_temperature(data: Data, column: int) -> bool:
    """A bare T is more often a time, unless it has the values of kelvin."""
    name = data.columns[column]
    return bool(_TEMPERATURE.search(name) or (name == "T" and _could_be_kelvin(data.X[:, column])))


def _could_be_kelvin(x: np.ndarray) -> bool:
    return bool(200 < x.min() < x.max() < 500)


def input_kind(data: Data) -> str | None:
    """Which of "time" and "dose" the only input is, if its name or its spacing says so.

    Doses come as a serial dilution, and a logger reads at many equal steps of whole units or twelfths.
    """
    if len(data.columns) > 1 or _is_temperature(data, 0):
        return None
    name = re.sub(r"[(\[].+[)\]]$", "", data.columns[0]).lower().replace("_", " ")
    for kind, pattern in _INPUT_NAMES.items():
        if re.search(pattern, name):
            return kind
    ticks = 12 * np.diff(np.unique(data.X))
    if (
        len(ticks) >= 24
        and np.ptp(ticks) < 0.01
        and ticks[0] > 0.5
        and abs(ticks[0] - round(ticks[0])) < 0.005
    ):
        return "time"
    steps = np.diff(np.log(np.unique(data.X[data.X > 0])))
    serial = len(steps) > 3 and steps.min() > 0.4 and steps.max() < 1.4 * steps.min() and steps.sum() > 4
    return "dose" if serial else None


def suits(key: str, kind: str | None) -> bool:
    """Whether a law is a usual one for this kind of input."""
    return kind is None or _FIELD_INPUTS.get(CATALOGUE[key].field, kind) == kind


def hint_words(data: Data, columns: Sequence[int]) -> str:
    """The text that a law's `hints` are looked for in."""
    words = " ".join([*(data.columns[column] for column in columns), data.response]).lower().replace("_", " ")
    x = data.X[:, columns[0]]
    if (
        log_base(data, columns[0])
        or (x.min() < 0 and re.search("dose|conc", words))
        or -15 < x.min() < x.max() < -2
    ):
        words += " logarithmic_input"
    if _could_be_kelvin(x) and _is_temperature(data, columns[0]):
        words += " absolute_temperature"
    return words
