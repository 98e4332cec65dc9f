"""The file around a saved result."""

import json
import os
from typing import Any

import numpy as np

import biosym
from biosym._errors import InputError
from biosym._results import Front, Model
from biosym._results.files import checks
from biosym._results.files.codec import Damaged, Reader, encode
from biosym._results.files.curves import SavedFront, SavedModel
from biosym._results.files.systems import SavedSystem
from biosym._results.system import System
from biosym._support.writing import Where, write_text
from biosym.operators import Definition, register, registered

FORMAT, VERSION = "biosym", 1
MAX_BYTES = 2_000_000_000  # the largest table that a search takes is saved in 1.5 GB

_KINDS: dict[str, tuple[type, Any]] = {
    "front": (Front, SavedFront),
    "model": (Model, SavedModel),
    "system": (System, SavedSystem),
}


def version_of(result: Front | Model | System) -> str:
    """The version of biosym that computed a result."""
    return _shared(result).get("_version") or str(biosym.__version__)


def _shared(result: Front | Model | System) -> dict[str, Any]:
    """The attributes of the record that a result has in common with its rivals and groups."""
    return vars(result._study if isinstance(result, System) else result._data)


def save(result: Front | Model | System, path: Where, data: bool = True) -> None:
    kind, record = next((kind, saved) for kind, (live, saved) in _KINDS.items() if isinstance(result, live))
    content = encode(record.of(result, data), record)
    whole: dict[str, Any] = {"format": FORMAT, "version": VERSION, "biosym": version_of(result)}
    whole |= {"kind": kind, "result": content}
    if own := registered():
        text = json.dumps(content)
        whole["operators"] = encode([each for each in own if f'"{each.name}"' in text], list[Definition])
    write_text(path, json.dumps(whole, allow_nan=False, separators=(",", ":")) + "\n")


def load(path: Where) -> Any:
    """The `Front`, `Model` or `System` that `save` wrote. Nothing in the file is executed."""
    whole = _parsed(path)
    version, writer = whole.get("version"), str(whole.get("biosym"))[:40]
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path} has format version {version}, from biosym {writer}, which is newer than this one "
            f"({biosym.__version__}, format version {VERSION}). Upgrade with: pip install -U biosym-laws"
        )
    reader = Reader(checks.on_reading)
    try:
        checks.require(version == VERSION, "version", "is not a format version")
        checks.require(whole.get("kind") in list(_KINDS), "kind", f"must be one of: {', '.join(_KINDS)}")
        for definition in reader.read(whole.get("operators", []), list[Definition]):
            register(*definition)
        with np.errstate(all="ignore"):
            saved = reader.read(whole.get("result"), _KINDS[whole["kind"]][1])
            checks.formulas(reader.formulas)
            result = saved.restored()
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from None
    except (Damaged, ArithmeticError, ValueError, LookupError) as damage:
        raise _damaged(path, str(damage)) from None
    _shared(result)["_version"] = writer
    return result


def _parsed(path: Where) -> dict[str, Any]:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise InputError(f"{path} is over {MAX_BYTES / 1e9:g} GB, the limit for a saved result.")
            is_object = file.peek(64)[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
            content = file.read() if is_object else b"{}"
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        whole = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"it is not complete JSON ({error})") from None
    if whole.get("format") != FORMAT:
        raise InputError(
            f"{path} is not a saved biosym result. Those are written by --save, or by .save(path)."
        )
    return dict(whole)


def _damaged(path: Where, problem: str) -> InputError:
    return InputError(f"{path} is damaged: {problem}. Use another copy, or save the result again.")
