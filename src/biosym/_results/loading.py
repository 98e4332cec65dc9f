"""From a saved file back to the result that wrote it."""

from typing import Any

from biosym._model.form import Form
from biosym._results.files import read
from biosym._results.front import Front
from biosym._results.model import Model
from biosym._results.system import System
from biosym._support.writing import Where


def load(path: Where) -> Any:
    """The `Front`, `Model` or `System` that `save` wrote. Nothing in the file is executed."""
    summary, findings = read(path)
    if not isinstance(summary.predictor, Form):
        return System(summary, findings)
    return Front(findings) if findings else Model(summary)
