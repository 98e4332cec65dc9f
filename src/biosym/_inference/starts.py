"""Fitting a formula with no starting values: they are drawn at the sizes that its units imply."""

from collections.abc import Mapping
from functools import cache, lru_cache
from itertools import combinations

import numpy as np

from biosym._expressions import Expr
from biosym._expressions.derivatives import jacobian
from biosym._expressions.homogeneity import ALIKE, COMPARISONS, DEGREES
from biosym._model.form import AS_IT_STANDS, CLOSE, best_of, inverse, linear_names, solve
from biosym._model.objective import CONVERGE, Effort, Objective
from biosym._records import Form

_SHORT = Effort(starts=1, probes=1, steps=12, tolerance=1e-4)
_AGREEING = 1e-3
_MOST_ROUNDS = 14


def fit_unaided(form: Form, objective: Objective, given: Mapping[str, float]) -> np.ndarray:
    """The best values found. `given` holds starts or fixed values for some of the parameters."""
    known = np.array([given.get(name, np.nan) for name in form.names])
    linear = linear_names(form)
    moving = np.array([name in form.free and name not in linear for name in form.names], dtype=bool)
    if not moving.any():
        return np.nan_to_num(known, nan=1.0)
    found = _from_draws(form, objective, known, int(np.isnan(known[moving]).sum()))
    if not np.isnan(known[moving]).all() and _is_stranded(form, objective, *found):
        fixed = np.where([name in form.held for name in form.names], known, np.nan)
        found = min(found, _from_draws(form, objective, fixed, int(moving.sum())), key=lambda each: each[1])
    return _as_expected(form, objective, *found, known, np.flatnonzero(moving).tolist())


def _is_stranded(form: Form, objective: Objective, values: np.ndarray, loss: float) -> bool:
    """Whether a fit has failed, or has run off to where the parameters can barely be told apart."""
    bindings = dict(zip((*form.inputs, *form.names), (*objective.X.T, *values), strict=True))
    sizes = values[[name in form.free for name in form.names]]
    effects = objective.whiten(jacobian(form.expr, bindings, form.free)[1] * sizes).clip(-1e150, 1e150)
    moments = effects.T @ effects
    idle = moments.diagonal() < 1e-12 * loss
    return bool(idle.any() or (inverse(moments).diagonal() * moments.diagonal()).max() > 1e8)


def _as_expected(
    form: Form, objective: Objective, values: np.ndarray, loss: float, known: np.ndarray, moving: list[int]
) -> np.ndarray:
    """Of values that give one curve, those with the signs and the order of the user's starts.

    With no start a parameter is positive if it can be, and the first by name is the larger: k1 > k2, ka > ke.
    """
    for _ in moving:
        trials = [
            values * np.where(np.arange(len(values)) == i, -1, 1)
            for i in moving
            if (values[i] < 0) != (known[i] < 0)
        ]
        for i, j in combinations(moving, 2):
            larger = form.names[i] < form.names[j] if np.isnan(known[i] - known[j]) else known[i] > known[j]
            if (values[i] > values[j]) != larger:
                trials.append(values.copy())
                trials[-1][[i, j]] = values[[j, i]]
        fits = solve(form, objective, np.array(trials), AS_IT_STANDS) if trials else None
        if fits is None or not (alike := fits.losses <= loss * (1 + 1e-7) + objective.floor).any():
            break
        values = fits.values[alike.argmax()]
    return values


def _from_draws(form: Form, objective: Objective, known: np.ndarray, moved: int) -> tuple[np.ndarray, float]:
    """Rounds of starts for `moved` unknown values, by turns fresh and changed from the best, until many agree."""
    if not moved:
        return best_of(solve(form, objective, np.nan_to_num(known, nan=1.0), CONVERGE))
    count = min(16 * moved**2, 256)
    waves = any(node.op in ("sin", "cos", "tan") for node in form.expr.walk())
    best, least, found = np.nan_to_num(known, nan=1.0), np.inf, 0
    for turn in range(_MOST_ROUNDS):
        starts = _draw(form, objective, count * (8 if waves and moved < 3 else 1), turn)
        if turn % 2 and moved > 1:
            starts = np.where(_uniforms(turn, *starts.shape)[3] < 0.6, best, starts)
        fits = solve(form, objective, np.where(np.isnan(known), starts, known), _SHORT)
        values, loss = best_of(
            solve(form, objective, fits.values[np.argsort(fits.losses)[: 2 * moved - 1]], CLOSE)
        )
        found *= loss > least * (1 - _AGREEING)
        if loss < least:
            best, least = values, loss
        if turn % 2 == 0 or moved == 1:
            found += int(np.sum(fits.losses < least * (1 + _AGREEING)))
        if least <= objective.floor or (found >= 4 and turn >= min(moved - 2, 3) + 3 * waves):
            break
    return best, least


@cache
def _uniforms(turn: int, count: int, width: int) -> np.ndarray:
    return np.random.default_rng(turn).random((5, count, width))


def _draw(form: Form, objective: Objective, count: int, turn: int) -> np.ndarray:
    powers, logarithms = _units(form)
    row, spread, kind, _, sign = _uniforms(turn, count, len(form.names))
    columns = np.column_stack([objective.X, objective.y])
    extents = np.ptp(columns, axis=0)
    extents = np.where(extents > 0, extents, np.abs(columns[0]))
    picked = columns[(row * len(columns)).astype(np.intp)]
    # A size is that of a value in the data, or of a share of their extent, as suits a place or a width.
    sizes = np.where((picked != 0) & (kind[..., None] < 0.6), np.abs(picked), 0.3 * extents + (extents == 0))
    width = np.where(kind < 0.25, 0.3, np.where(kind < 0.85, 4.0, 14.0))
    logs = (np.log(sizes) * powers).sum(axis=-1) + width * (spread - 0.5)
    values = np.where(logarithms, logs, np.exp(logs.clip(-200, 200)) * np.where(sign < 0.75, 1, -1))
    for place, name in enumerate(form.names):
        low, high = form.bounds.get(name, (-np.inf, np.inf))
        if high - low < np.inf:
            outside = (values[:, place] < low) | (values[:, place] > high)
            values[outside, place] = low + (high - low) * spread[outside, place]
    return values


@lru_cache(maxsize=256)
def _units(form: Form) -> tuple[np.ndarray, np.ndarray]:
    """Each parameter's unit, as powers of the inputs' and the response's; and which stand for logarithms.

    Terms of a sum share a unit, and the argument of a function has none. Least squares settles the rest,
    since a start needs a size even where the units are open or in conflict.
    """
    names = [*form.names, *form.inputs]
    basis, none = np.eye(len(names) + 1), np.zeros(len(names) + 1)
    equations: list[np.ndarray] = []
    logarithms: set[str] = set()

    def unit(node: Expr) -> np.ndarray:
        if not node.args:
            return basis[names.index(node.name)] if node.is_symbol else none
        if node.op == "exp" and all(
            each.op in ("+", "-") or each.name in form.names for each in node.args[0].walk()
        ):
            logarithms.update(node.symbols())
            return sum((basis[names.index(name)] for name in node.symbols()), none)
        first, *rest = map(unit, node.args)
        if node.op in ("*", "/"):
            return first + rest[0] if node.op == "*" else first - rest[0]
        if node.op in ALIKE:
            # A number other than 1, such as 273.15, has whatever unit it needs.
            loose = [arg.is_number and abs(arg.value) != 1 for arg in node.args]
            equations.append(none if any(loose) else first - rest[0])
            return none if node.op in COMPARISONS else rest[0] if loose[0] else first
        if node.op == "**":
            equations.append(rest[0])
            return first * (node.args[1].value if node.args[1].is_number else 1.0)
        if node.op not in DEGREES and not node.op.startswith("log"):
            equations.append(first)
        return first * DEGREES.get(node.op, 0.0)

    whole = unit(form.expr) - basis[-1]
    # The response's unit counts for little, since a linear parameter usually absorbs it.
    matrix, count = np.array([*equations, 0.1 * whole]), len(form.names)
    powers = np.linalg.lstsq(matrix[:, :count], -matrix[:, count:])[0]
    return powers, np.array([name in logarithms for name in form.names])
