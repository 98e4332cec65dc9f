"""Checks on the settings that every search takes."""

import math
import os
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from biosym._errors import InputError, unknown_name
from biosym._records import Options, Settings
from biosym.operators import resolve

# Past this many threads, the Python that feeds them is the limit.
_USEFUL_WORKERS = 8
NOISES = ("auto", "constant", "proportional", "combined", "poisson")


def search_settings(
    operators: str | Iterable[str],
    seed: int,
    effort: float,
    time_limit: float | None,
    known_laws: bool = True,
) -> Settings:
    limit = None if time_limit is None else _positive("time_limit", time_limit)
    return Settings(
        resolve(listed("operators", operators)),
        _whole("seed", seed, 0),
        _positive("effort", effort),
        limit,
        bool(known_laws),
    )


def fit_options(
    noise: str, robust: bool, group: Any = None, shared: str | Iterable[str] | None = None
) -> Options:
    if not isinstance(noise, str) or noise not in NOISES:
        raise unknown_name("noise model", noise, NOISES)
    if shared is not None and group is None:
        raise InputError("shared names the parameters that groups have in common. Give group as well.")
    return Options(noise, bool(robust), None if shared is None else listed("shared", shared))


def listed(name: str, given: Any) -> tuple[Any, ...]:
    if not isinstance(given, Iterable):
        raise InputError(f"{name} must be text or a list, not {given!r}.")
    return (given,) if isinstance(given, str) else tuple(given)


def worker_count(workers: int | None, useful: int = _USEFUL_WORKERS) -> int:
    if workers is not None:
        return min(_whole("workers", workers, 1), 256)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, useful)


def _positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)
