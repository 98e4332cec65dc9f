"""Laws as text for other programs."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from biosym._errors import InputError, unknown_name
from biosym._inference.summary import Summary
from biosym._model.form import Form
from biosym._results.export.excel import to_excel
from biosym._results.export.sbml import to_sbml
from biosym._results.export.scripts import to_python, to_r
from biosym._results.export.typesetting import model_to_latex, system_to_latex
from biosym._support.writing import Where, write_text

Writers = dict[str, Callable[..., str]]

_FOR_MODELS: Writers = {"python": to_python, "r": to_r, "excel": to_excel, "latex": model_to_latex}
_FOR_SYSTEMS: Writers = {"sbml": to_sbml, "latex": system_to_latex}


def export(summary: Summary, kind: str, path: Where | None, **options: Any) -> str:
    writers = _FOR_MODELS if isinstance(summary.predictor, Form) else _FOR_SYSTEMS
    if (write := writers.get(str(kind).lower())) is None:
        raise unknown_name("kind of export", kind, writers)
    given = {name: each for name, each in options.items() if each is not None}
    for name in given.keys() - signature(write).parameters.keys():
        raise InputError(f"{name} does not apply to an export to {kind}. Leave it out.")
    text = write(summary, **given)
    if path is not None:
        write_text(path, text)
    return text
