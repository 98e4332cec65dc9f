"""Starting values for given equations: drawn to suit the data's scales, then fitted to known slopes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce
from operator import add

import numpy as np

from biosym._expressions import Expr, evaluate, symbol
from biosym._model.formulas import Formula, linear_parameters, split_linear
from biosym._model.objective import Effort, Objective

_ROWS = 64
_MATCH = Effort(starts=1, probes=1, steps=60, tolerance=1e-9)


def draw(
    exprs: Sequence[Expr],
    names: Sequence[str],
    levels: Mapping[str, np.ndarray],
    span: float,
    random: np.random.Generator,
    turnovers: float = 40.0,
    sized: Sequence[tuple[Expr, np.ndarray]] = (),
) -> np.ndarray:
    """Positive parameters, a row for each entry of the variables' typical `levels`. The states come first.

    A term turns its state over at most so many times in a `span`. `sized` are other formulas, with their sizes.
    """
    sizes = np.column_stack(list(levels.values()))
    count = len(sizes)
    drawn = {}
    for name in names:
        level, other = sizes[np.arange(count), random.integers(sizes.shape[1], size=(2, count))]
        # A level, a yield or a pure number, an affinity, or a rate.
        choices = np.array([level, level, level / other, 1 / level, np.full(count, 3 / span)])
        drawn[name] = choices[random.integers(5, size=count), np.arange(count)]
        drawn[name] *= random.lognormal(0, 1, count)
    for name in _exponents(exprs, names):
        drawn[name] = random.uniform(0.5, 4, count)

    def coefficients(
        expr: Expr, size: np.ndarray, among: Collection[str]
    ) -> Iterator[tuple[str, np.ndarray]]:
        linear = linear_parameters(expr, [name for name in expr.symbols() if name in among])
        for name, part in (split_linear(expr, linear) or {}).items():
            if name:
                with np.errstate(all="ignore"):
                    value = size / np.abs(evaluate(part, {**levels, **drawn}))
                yield name, np.where(np.isfinite(value), value, drawn[name])

    settled: set[str] = set()
    for expr, size in sized:
        for name, value in coefficients(expr, size, set(names) - settled):
            drawn[name] = value
            settled.add(name)
        for name in [
            n for n in expr.symbols() if n in names and n not in settled
        ]:  # a divisor, such as a volume
            with np.errstate(all="ignore"):
                before, after = (evaluate(expr, {**levels, **drawn, name: k * drawn[name]}) for k in (1, 2))
            if np.allclose(before, 2 * after, atol=0) and np.all(before > 0):
                drawn[name] = drawn[name] * before / size
                settled.add(name)
    # A coefficient in several equations suits the state that its terms turn over the fastest.
    options: dict[str, list[np.ndarray]] = {}
    for state, expr in enumerate(exprs):
        for name, value in coefficients(expr, sizes[:, state] / span, set(names) - settled):
            options.setdefault(name, []).append(value)
    for name, values in options.items():
        drawn[name] = np.min(values, axis=0) * 10 ** random.uniform(-0.3, np.log10(turnovers), count)
    return np.array([drawn[name] for name in names]).reshape(len(names), count).T


def _exponents(exprs: Sequence[Expr], names: Sequence[str]) -> list[str]:
    powers = {node.args[1].name for expr in exprs for node in expr.walk() if node.op == "**"}
    return [name for name in names if name in powers]


def match_slopes(
    exprs: Sequence[Expr],
    names: Sequence[str],
    variables: Mapping[str, np.ndarray],
    slopes: np.ndarray,
    span: float,
    random: np.random.Generator,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Parameters with which the equations have about these slopes, best first, and each one's misfit."""
    rows = np.unique(np.linspace(0, len(slopes) - 1, _ROWS).astype(int))
    points, slopes = np.column_stack(list(variables.values()))[rows], slopes[rows]
    sizes = np.sqrt(np.mean(points**2, axis=0))
    levels = {name: np.full(count, size or 1.0) for name, size in zip(variables, sizes, strict=True)}
    starts = draw(exprs, names, levels, span, random)
    # The equations are stacked into one formula, with a switch for each, so that they share parameters.
    switches = [f"#{i}" for i in range(len(exprs))]
    stacked = reduce(add, (symbol(switch) * expr for switch, expr in zip(switches, exprs, strict=True)))
    table = np.hstack([np.tile(points, (len(exprs), 1)), np.repeat(np.eye(len(exprs)), len(rows), axis=0)])
    spreads = np.mean(slopes**2, axis=0) + (1e-3 * sizes[: len(exprs)] / span) ** 2 + 1e-200
    objective = Objective(table, slopes.T.ravel(), np.repeat(1 / spreads / slopes.size, len(rows)))
    formula = Formula(stacked, [*variables, *switches])
    order = [list(names).index(name) for name in formula.names]
    fits = formula.fit(objective, starts[:, order], _MATCH)
    starts[:, order] = fits.values
    ranking = np.argsort(fits.losses, kind="stable")
    return starts[ranking], fits.losses[ranking]
