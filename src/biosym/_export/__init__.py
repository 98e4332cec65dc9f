"""Laws as text for other programs."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from biosym._errors import unknown_name
from biosym._writing import Where, write_text

if TYPE_CHECKING:
    from biosym._results import Model
    from biosym.ode import System

_FOR_MODELS = {"python": "scripts", "r": "scripts", "excel": "excel", "latex": "typesetting"}
_FOR_SYSTEMS = {"sbml": "sbml", "latex": "typesetting"}


def export(result: Model | System, kind: str, path: Where | None, **options: Any) -> str:
    homes = _FOR_SYSTEMS if hasattr(result, "simulate") else _FOR_MODELS
    if (key := str(kind).lower()) not in homes:
        raise unknown_name("kind of export", kind, homes)
    write = getattr(import_module(f"biosym._export.{homes[key]}"), f"to_{key}")
    text: str = write(result, **{name: each for name, each in options.items() if each is not None})
    if path is not None:
        write_text(path, text)
    return text
