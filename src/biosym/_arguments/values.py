"""The values, starts and bounds that a user gives to parameters."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from biosym._errors import InputError, unknown_name


def check_names(named: Sequence[str], parameters: Sequence[str]) -> None:
    for name in named:
        if name not in parameters:
            raise unknown_name("parameter", name, parameters)


def read_mapping(role: str, given: Any) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{role} must map parameter names to values, not be {given!r}.")
    return given or {}


def read_numbers(role: str, given: Any) -> dict[str, float]:
    for name, value in read_mapping(role, given).items():
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"{role} gives {name} as {value!r}. It must be a finite number.")
    return {name: float(value) for name, value in (given or {}).items()}


def read_ends(pair: Any, defaults: tuple[float, float]) -> tuple[float, float]:
    """A low and a high end, with a default for None. Both are NaN if `pair` is not two of them."""
    try:
        ends = zip(() if isinstance(pair, str) else pair, defaults, strict=True)
        low, high = (float(default if end is None else end) for end, default in ends)
    except (TypeError, ValueError):
        return math.nan, math.nan
    return low, high


def read_limits(name: str, pair: Any) -> tuple[float, float]:
    low, high = read_ends(pair, (-math.inf, math.inf))
    if not low < high:
        raise InputError(f"The bounds of {name} are {pair!r}. Give (low, high), with None for an open end.")
    return low, high
