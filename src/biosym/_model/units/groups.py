"""Buckingham's theorem: with dimensionless constants, a law is a product times a function of pure numbers."""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from biosym._errors import InputError
from biosym._expressions import Expr, number
from biosym._model.observations import Data
from biosym._model.units.parameters import Balance
from biosym._model.units.reading import Powers, meaning, unit_of, written

_MOST_SUBSETS = 20_000


class Dimensions(NamedTuple):
    """A row of base `powers`, and the unit's size in base units, for each input and then the response."""

    powers: np.ndarray
    sizes: np.ndarray


def dimensions(data: Data) -> Dimensions:
    rows, sizes = list[Powers](), list[float]()
    for column in (*data.columns, data.response):
        unit = unit_of(column, data.units)
        meanings = [(meaning(name), power) for name, power in (unit or {}).items()]
        if unit is None or not all(each for each, _ in meanings):
            raise InputError(
                f"dimensionless_constants needs every column's unit, and {column!r} has none that is known. "
                "Add it to units, with '1' for a pure number."
            )
        parts = [(*each, power) for each, power in meanings if each]
        sizes.append(math.prod(size**power for size, _, power in parts))
        if math.isnan(sizes[-1]):
            raise InputError(
                f"{column!r} is in {written(unit)}, which does not start from zero and so cannot be multiplied. "
                "Convert it, as from °C to K."
            )
        rows.append({})
        for _, bases, power in parts:
            rows[-1] |= {base: rows[-1].get(base, 0.0) + times * power for base, times in bases.items()}
    names = sorted(set().union(*rows))
    powers = np.array([[row.get(name, 0.0) for name in names] for row in rows]).reshape(len(rows), len(names))
    return Dimensions(powers, np.array(sizes))


def is_consistent(expr: Expr, values: Mapping[str, float], data: Data) -> bool:
    """Whether the dimensions balance with every constant a pure number."""
    *inputs, response = (
        {str(i): p for i, p in enumerate(row) if p} for row in dimensions(data).powers.tolist()
    )
    known = dict(zip(data.inputs, inputs, strict=True))
    return expr == number(0) or Balance(expr, values, known, response, pure=True).consistent


def _products(powers: np.ndarray, target: np.ndarray, among: list[int]) -> Iterator[np.ndarray]:
    """The ways to form a dimension from some inputs, none of which could be left out; fewest inputs first."""
    rank = np.linalg.matrix_rank(powers) if powers.size else 0
    subsets = (list(each) for size in range(rank + 1) for each in combinations(among, size))
    for subset in islice(subsets, _MOST_SUBSETS):
        found, _, independent, _ = np.linalg.lstsq(powers[subset].T, target)
        if independent == len(subset) and np.abs(found @ powers[subset] - target).sum() < 1e-9:
            exponents = np.zeros(len(powers))
            exponents[subset] = found.round(12)
            if exponents[subset].all():
                yield exponents


def _awkwardness(exponents: np.ndarray) -> float:
    return float(
        np.count_nonzero(exponents) + 0.3 * np.abs(exponents).sum() + np.count_nonzero(exponents % 1)
    )


def carriers(data: Data, found: Dimensions) -> list[np.ndarray]:
    """The exponents of products of inputs that have the response's dimension, simplest first."""
    inputs, response = found.powers[:-1], found.powers[-1]
    products = sorted(_products(inputs, response, list(range(len(inputs)))), key=_awkwardness)
    if not products:
        units = [
            f"{name} ({written(unit_of(name, data.units) or {}) or 1})"
            for name in (data.response, *data.columns)
        ]
        raise InputError(
            f"With dimensionless constants, {units[0]} cannot be formed from {', '.join(units[1:])}. "
            "Add the missing quantity as an input, or let constants carry units."
        )
    return products


def pure_numbers(found: Dimensions) -> list[np.ndarray]:
    """The whole exponents of each product of inputs that has no dimension and no such part, simplest first."""
    inputs, groups = found.powers[:-1], []
    for last, row in enumerate(inputs):
        for exponents in _products(inputs, -row, list(range(last))):
            exponents[last] = 1.0
            multiples = (times * exponents for times in range(1, 13))
            whole = next((each.round() for each in multiples if np.allclose(each, each.round())), exponents)
            groups.append(-whole if whole.sum() < 0 else whole)
    return sorted(groups, key=_awkwardness)
