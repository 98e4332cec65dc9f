"""Checks on plain settings, with errors that name them."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from biosym._errors import InputError


def whole(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"to {most:,}" if most < math.inf else "up"
        raise InputError(f"{name} must be a whole number from {least} {span}, not {value!r}.")
    return int(value)


def positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def listed(name: str, given: Any) -> tuple[Any, ...]:
    if not isinstance(given, Iterable):
        raise InputError(f"{name} must be text or a list, not {given!r}.")
    return (given,) if isinstance(given, str) else tuple(given)


def one_or_more(given: Any) -> list[Any]:
    """An argument that takes one item of any kind, or several, or None."""
    if given is None:
        return []
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
