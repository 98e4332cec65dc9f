"""From an equation to a data set: values for its constants, finite rows, and SRBench's files."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from biosym._errors import InputError, unknown_name
from biosym._support.checks import whole
from biosym.sampling._drawing import checked_seed
from biosym.sampling._equation import Equation, as_equation

if TYPE_CHECKING:
    import pandas as pd

Span = tuple[float, float]
Ranges = Span | Mapping[str, Span]

USUAL_RANGE = (-5.0, 5.0)
MAX_ROWS = 10_000_000

_CONSTANT_RANGE = (0.3, 3.0)
_BATCH = 2000
_LEAST_FINITE_SHARE = 0.005
_MOST_SKIPPED = 1000


class NoFiniteDataError(InputError):
    """The equation is undefined on nearly all of the ranges."""


def instantiate_constants(
    equation: Any,
    values: Callable[[], float] | Mapping[str, float] | Iterable[float] | None = None,
    *,
    seed: int | None = None,
) -> Equation:
    """The equation with numbers in place of its constants.

    values: a function to call for each constant, their values by name, or their values in order.
        By default each is uniform from 0.3 to 3, with two decimals, drawn with `seed`.
    """
    equation = as_equation(equation)
    names = equation.constants
    numbers: list[Any]
    if values is None:
        numbers = list(
            np.random.default_rng(checked_seed(seed)).uniform(*_CONSTANT_RANGE, len(names)).round(2)
        )
    elif callable(values):
        numbers = [values() for _ in names]
    elif isinstance(values, Mapping):
        numbers = [values.get(name) for name in names]
    else:
        numbers = list(values) if isinstance(values, Iterable) else [values]
    if len(numbers) != len(names):
        raise InputError(f"{equation} has {len(names)} constant(s), but {len(numbers)} value(s) were given.")
    for name, value in zip(names, numbers, strict=True):
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"{name} in {equation} needs a finite number, not {value!r}.")
    return Equation(equation.expr.substitute(dict(zip(names, numbers, strict=True))))


def sample_data(
    equation: Any,
    rows: int = 1000,
    *,
    ranges: Ranges = USUAL_RANGE,
    noise: float = 0.0,
    seed: int | None = None,
) -> "pd.DataFrame":
    """A table of the equation's variables and its value, `target`, which is finite in every row.

    ranges: (low, high) for all variables, or by name. Rows are uniform over the part where it is finite.
    noise: the standard deviation of Gaussian noise on the target, as a share of the target's own.
    """
    import pandas as pd

    equation, rows = as_equation(equation), whole("rows", rows, 1, MAX_ROWS)
    if not isinstance(noise, Real) or not 0 <= noise < math.inf:
        raise InputError(f"noise must be 0 or more, such as 0.02 for 2%, not {noise!r}.")
    names = equation.variables or ["x_1"]
    if "target" in names:
        raise InputError(f"The name 'target' is kept for the response. Rename that variable in {equation}.")
    low, high = _limits(ranges, names)
    rng = np.random.default_rng(checked_seed(seed)).spawn(1)[0]  # apart from the constants' draws
    batches, found, drawn = [], 0, 0
    while found < rows:
        X = rng.uniform(low, high, (max(rows - found, _BATCH), len(names)))
        y = equation.evaluate(dict(zip(names, X.T, strict=True)))
        batches.append(np.column_stack([X, y])[np.abs(y) < 1e150])  # larger values have no finite variance
        found, drawn = found + len(batches[-1]), drawn + len(X)
        if found < min(rows, _LEAST_FINITE_SHARE * drawn):
            raise NoFiniteDataError(
                f"{equation} is finite at {found} of {drawn:,} random points. Give other ranges."
            )
    table = np.concatenate(batches)[:rows]
    if noise:
        table[:, -1] += noise * np.std(table[:, -1]) * rng.standard_normal(rows)
    return pd.DataFrame(table, columns=[*names, "target"])


def export_to_srbench(
    equation: Any,
    folder: str | PathLike[str],
    rows: int = 1000,
    *,
    ranges: Ranges = USUAL_RANGE,
    noise: float = 0.0,
    seed: int | None = None,
) -> Equation:
    """Write `sample_data` as folder/<folder's name>.tsv.gz, beside a metadata.yaml that states the equation.

    Constants without a value get one from `instantiate_constants`. Returns the equation as written.
    """
    import yaml

    name = Path(folder).resolve().name
    data_file, metadata_file = Path(folder, f"{name}.tsv.gz"), Path(folder, "metadata.yaml")
    equation = instantiate_constants(equation, seed=seed)
    table = sample_data(equation, rows, ranges=ranges, noise=noise, seed=seed)
    metadata = {
        "dataset": name,
        # SRBench gives SymPy what follows the equals sign, on the first line that has one.
        "description": f"A synthetic data set.\n\ntarget = {equation.sympy()}\n\nRelative noise: {noise:g}\n",
        "source": "biosym.sampling",
        "task": "regression",
        "keywords": ["synthetic", "symbolic regression"],
        "target": {"type": "continuous", "description": "The equation's value"},
        "features": [{"name": column, "type": "continuous"} for column in table.columns[:-1]],
    }
    try:
        for file in filter(Path.exists, (data_file, metadata_file)):
            raise InputError(f"{file} exists already. Remove it, or name another folder.")
        Path(folder).mkdir(parents=True, exist_ok=True)
        gzip = {"method": "gzip", "mtime": 0, "compresslevel": 1}
        table.to_csv(data_file, sep="\t", index=False, lineterminator="\n", compression=gzip)
        metadata_file.write_text(yaml.safe_dump(metadata, sort_keys=False), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write a data set in {folder}: {error.strerror}.") from None
    return equation


def export_each(
    equations: Iterator[Equation], folder: Path, n: int, seed: int | None, options: Mapping[str, Any]
) -> Iterator[tuple[str, Equation]]:
    """Write `n` numbered data sets, passing over the equations that are undefined on the ranges."""
    names = [f"sampled_{place:0{len(str(n))}}" for place in range(1, n + 1)]
    if taken := next((name for name in names if (folder / name).exists()), None):
        raise InputError(f"{folder / taken} exists already. Remove it, or name another folder.")
    rng = np.random.default_rng(seed)
    for name in names:
        for equation in islice(equations, _MOST_SKIPPED):
            with suppress(NoFiniteDataError):
                yield (
                    name,
                    export_to_srbench(equation, folder / name, seed=int(rng.integers(2**63)), **options),
                )
                break
        else:
            raise InputError(
                f"{_MOST_SKIPPED:,} equations in a row were undefined in the range. Give another."
            )


def _limits(ranges: Ranges, names: list[str]) -> np.ndarray:
    given = dict(ranges) if isinstance(ranges, Mapping) else dict.fromkeys(names, ranges)
    for name, span in given.items():
        # One set of ranges may serve many equations, which each lack some of the variables.
        if name not in names and not str(name).removeprefix("x_").isdecimal():
            raise unknown_name("variable", name, names)
        is_pair = np.shape(span) == (2,) and all(isinstance(end, Real) for end in span)
        if not is_pair or not 0 < span[1] - span[0] < math.inf:
            raise InputError(f"The range of {name} must be two finite numbers, low then high, not {span!r}.")
    return np.array([given.get(name, USUAL_RANGE) for name in names], dtype=float).T
