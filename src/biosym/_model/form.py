"""Fitting a `Form`: positive parameters move by factors, and groups may share parameters."""

from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from biosym._expressions import call, evaluate, symbol
from biosym._expressions.derivatives import jacobian
from biosym._model.formulas import Formula, FormulaFits, linear_parameters
from biosym._model.objective import Effort, Objective
from biosym._records import Data, Form

ROUGH = Effort(starts=1, probes=1, steps=5, tolerance=1e-3)
CLOSE = Effort(starts=1, probes=1, steps=100, tolerance=1e-10)
AS_IT_STANDS = Effort(starts=1, probes=1, steps=0, tolerance=0.0)

_RUNAWAY = 16.0
_LARGEST_LOG = 230.0
_SINGULAR = 1e-13
_OUTER_STEPS = 40
_NUDGE, _CHECKED_ROWS = 1e-7, 200

Pin = tuple[int | None, str]  # a parameter held in one group, or with None in all


@lru_cache(maxsize=2048)
def _compiled(form: Form, also_held: frozenset[str], logged: bool) -> tuple[Formula, np.ndarray | None]:
    """The formula to give the solver, and which of its parameters are logarithms, if any are."""
    held = form.held | also_held
    expr = call("log", form.expr) if logged else form.expr
    movable = [name for name in form.names if name not in held and name not in form.bounds]
    by_factors = set(movable) & form.positive
    if by_factors:
        by_factors -= set(linear_parameters(expr, movable))
        expr = expr.substitute({name: call("exp", symbol(name)) for name in by_factors})
    logs = np.array([name in by_factors for name in form.names]) if by_factors else None
    return Formula(expr, form.inputs, form.bounds, held), logs


def linear_names(form: Form) -> list[str]:
    return _compiled(form, frozenset(), False)[0].linear


def solve(
    form: Form,
    objective: Objective,
    starts: np.ndarray,
    effort: Effort = CLOSE,
    held: frozenset[str] = frozenset(),
    logged: bool = False,
) -> FormulaFits:
    """Fits from each row of `starts`. If `logged`, the objective's response is the form's logarithm."""
    formula, logs = _compiled(form, held, logged)
    if logs is None:
        return formula.fit(objective, starts, effort)
    starts = np.array(starts, dtype=float, ndmin=2)
    np.log(np.maximum(np.abs(starts), 1e-100), out=starts, where=logs)
    fits = formula.fit(objective, starts, effort)
    moves = (fits.values - starts).compress(logs, axis=1)
    if np.maximum.reduce(np.abs(moves), axis=None) > _RUNAWAY:
        # Where the data set no bound, one step can leap fifty decades for no gain that matters.
        nearer = fits.values.copy()
        nearer[:, logs] = starts[:, logs] + moves.clip(-_RUNAWAY, _RUNAWAY)
        tamed = formula.fit(objective, nearer, AS_IT_STANDS)
        alike = tamed.losses <= fits.losses * (1 + 1e-5)
        fits.values[alike], fits.losses[alike] = tamed.values[alike], tamed.losses[alike]
    np.exp(np.minimum(np.maximum(fits.values, -_LARGEST_LOG), _LARGEST_LOG), out=fits.values, where=logs)
    return fits


def best_of(fits: FormulaFits) -> tuple[np.ndarray, float]:
    best = fits.losses.argmin()
    return fits.values[best], float(fits.losses[best])


def solve_apart(form: Form, objective: Objective, starts: np.ndarray) -> np.ndarray:
    """A row of values for each group on its own, from common starts and from the other groups' results."""
    table = np.array([best_of(solve(form, part, starts))[0] for part in objective.parts])
    if len(table) == 1:
        return table
    common = np.vstack([np.median(table, axis=0), table[:: 1 + len(table) // 3]])
    return np.array(
        [
            best_of(solve(form, part, np.vstack([row, common])))[0]
            for part, row in zip(objective.parts, table, strict=True)
        ]
    )


def solve_together(
    form: Form,
    objective: Objective,
    data: Data,
    table: np.ndarray,
    shared: tuple[str, ...] = (),
    pin: Pin | None = None,
    logged: bool = False,
    effort: Effort = CLOSE,
) -> tuple[np.ndarray, float]:
    """Fits all groups from `table`: Gauss-Newton steps in the shared parameters, around each group's own fit."""

    if objective.groups is None and not shared:
        fits = solve(form, objective, table, effort, frozenset(pin[1:] if pin else ()), logged)
        return fits.values, float(fits.losses[0])

    def own_fits(start: np.ndarray) -> tuple[np.ndarray, float]:
        rows, total = [], 0.0
        for group, part in enumerate(objective.parts):
            held = frozenset((*shared, pin[1]) if pin and pin[0] in (None, group) else shared)
            fits = solve(form, part, start[group], effort, held, logged)
            rows.append(fits.values[0])
            total += float(fits.losses[0])
        return np.array(rows), total

    table, loss = own_fits(table)
    moving = [name for name in shared if not pin or name != pin[1]]
    if not moving or loss == np.inf:
        return table, loss
    columns = [form.names.index(name) for name in moving]
    own = [place for place, name in enumerate(form.names) if name in form.free and name not in shared]
    positive = np.array([name in form.positive for name in form.names])
    damping = 0.0
    for _ in range(_OUTER_STEPS):
        moments = group_moments(form, objective, data, table, logged)
        if pin and pin[0] is not None:
            place = form.names.index(pin[1])
            moments[pin[0], place, :] = moments[pin[0], :, place] = 0.0
        links, _ = eliminate(moments[:, :-1, :-1], own, columns)
        curvature = (links.mT @ moments[:, :-1, :-1] @ links).sum(axis=0)
        gradient = (links.mT @ moments[:, :-1, -1:]).sum(axis=0)[:, 0]
        if not gradient @ inverse(curvature) @ gradient > 10 * max(effort.tolerance, 1e-13) * loss:
            break
        for _ in range(8):
            step = links @ (inverse(curvature + damping * np.diag(curvature.diagonal())) @ gradient)
            with np.errstate(all="ignore"):
                by_factors = table * np.exp(np.clip(step / table, -3, 3))
            trial, trial_loss = own_fits(np.where(positive & (table > 0), by_factors, table + step))
            damping = damping / 10 if trial_loss < loss else max(10 * damping, 1e-2)
            if trial_loss < loss:
                break
        else:
            break
        table, loss, fall = trial, trial_loss, loss - trial_loss
        if fall < 1e3 * effort.tolerance * loss:
            break
    return table, loss


def slopes_and_residuals(
    form: Form, y: np.ndarray, data: Data, table: np.ndarray, logged: bool
) -> np.ndarray:
    """A column for the derivative in each parameter, and a last one for the residuals."""
    expr = call("log", form.expr) if logged else form.expr
    fitted, slopes = jacobian(expr, form.bindings(data, table), form.names)
    return np.column_stack([slopes.clip(-1e150, 1e150), y - fitted])


@np.errstate(all="ignore")
def is_computable(form: Form, data: Data, table: np.ndarray) -> bool:
    """False where a value has reached the solver's limit, or the curve no longer follows its own slopes."""
    logs = np.abs(np.log(table[:, [name in form.positive for name in form.names]]))
    if (logs > _LARGEST_LOG - 1).any():
        return False
    rows = np.arange(0, len(data.y), 1 + len(data.y) // _CHECKED_ROWS)
    bindings = {
        name: each[rows] if np.ndim(each) else each for name, each in form.bindings(data, table).items()
    }
    curve, slopes = jacobian(form.expr, bindings, form.free)
    for name, slope in zip(form.free, slopes.T, strict=True):
        step = _NUDGE * bindings[name]
        moved, expected = evaluate(form.expr, bindings | {name: bindings[name] + step}) - curve, slope * step
        if (
            np.abs(moved - expected).max()
            > 0.3 * np.abs(expected).max() + 1e-3 * _NUDGE * np.abs(curve).max()
        ):
            return False
    return True


def group_moments(
    form: Form, objective: Objective, data: Data, table: np.ndarray, logged: bool
) -> np.ndarray:
    """For each group, the cross-products of its whitened derivatives and residuals."""
    columns = objective.whiten(slopes_and_residuals(form, objective.y, data, table, logged))
    return np.array([columns[rows].T @ columns[rows] for rows in data.slices])


def eliminate(
    moments: np.ndarray, own: Sequence[int], shared: Collection[int]
) -> tuple[np.ndarray, np.ndarray]:
    """How each group's parameters follow the shared ones, and their inverse curvature with those held."""
    if len(own) == moments.shape[1]:
        return moments[:, :, :0], inverse(moments)
    within = np.zeros_like(moments)
    block = np.ix_(range(len(moments)), own, own)
    within[block] = inverse(moments[block])
    return (np.eye(moments.shape[1]) - within @ moments)[:, :, list(shared)], within


def inverse(matrices: np.ndarray) -> np.ndarray:
    """Of cross-product matrices, whatever the columns' units. What the data do not determine comes out huge."""
    scales = np.sqrt(np.maximum(np.diagonal(matrices, axis1=-2, axis2=-1), 1e-260))
    scales = scales[..., None] * scales[..., None, :]
    sizes, directions = np.linalg.eigh(matrices / scales)
    return (directions / np.maximum(sizes, _SINGULAR)[..., None, :]) @ directions.mT / scales
