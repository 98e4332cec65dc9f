"""The weak form: what a change in one right-hand side would do to the readings, to first order.

About a reference trajectory z, a trajectory z + d obeys d' = A d + f(z) - z', where A is the Jacobian of
the equations. So the readings are linear in the values of f along z, and proposing a right-hand side is
a regression. With a smoothed z and A = 0 this is the integral form. With z simulated from the best
system so far, it is the likelihood itself, linearised, and its errors are independent.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from biosym._expressions.derivatives import jacobian
from biosym._model.dynamics.shooting import Shooting
from biosym._model.objective import Objective
from biosym._search.systems.sketch import Sketch

_MOST_NODES = 320
_NODES_PER_RUN = 20  # at least; of more runs than fit, an even sample is taken
_MOST_ROWS = 64


class Reference(NamedTuple):
    """At the nodes: the states' slopes, and the Jacobian of the slopes in the states.

    `freedoms` holds, for each equation, the derivatives of its slope in its parameters.
    """

    slopes: np.ndarray
    jacobians: np.ndarray
    freedoms: list[np.ndarray]

    @classmethod
    def of(cls, sketch: Sketch, variables: np.ndarray, states: int) -> "Reference":
        names = [f"v{i}" for i in range(variables.shape[1])]
        exprs, values = sketch.expressions(names, states)
        bindings = dict(zip(names, variables.T, strict=True)) | values
        linear = [jacobian(expr, bindings, [*names[:states], *values]) for expr in exprs]
        return cls(
            np.nan_to_num(np.column_stack([slope for slope, _ in linear])),
            np.stack([each[:, :states] for _, each in linear], axis=1),
            [each[:, states:] for _, each in linear],
        )


@dataclass(frozen=True, eq=False)
class WeakForm:
    """A right-hand side g leaves the sum of squares `leftover + |target - transform @ g|**2`.

    The reference's own right-hand side, `slopes`, leaves `residuals`. There are `size` readings behind it.
    """

    transform: np.ndarray
    residuals: np.ndarray
    slopes: np.ndarray
    leftover: float
    size: int

    @property
    def target(self) -> np.ndarray:
        return self.residuals + self.transform @ self.slopes

    def objective(self, variables: np.ndarray) -> Objective:
        """The same regression, for any search over formulas."""
        from scipy.sparse import csr_array

        implied = self.slopes + np.linalg.lstsq(self.transform, self.residuals, rcond=1e-10)[0]
        return Objective(variables, implied, transform=csr_array(self.transform))


class Nodes:
    """The rows at which right-hand sides are evaluated. Each reading is credited to the nearest one."""

    def __init__(self, shooting: Shooting, paths: np.ndarray) -> None:
        courses = self._courses = shooting.courses
        self._shooting = shooting
        count = min(len(courses.runs), _MOST_NODES // _NODES_PER_RUN)
        runs = np.unique(np.linspace(0, len(courses.runs) - 1, count).round())
        stops = shooting.stretches.stops
        chosen = np.flatnonzero(np.isin(shooting.stretches.runs, runs))
        chosen = chosen[: _MOST_NODES // 6]
        self._segments = [(i, np.arange(shooting.stretches.firsts[i], stops[i])) for i in chosen.tolist()]
        self._nodes = [self._place(rows, paths, _MOST_NODES // len(chosen)) for _, rows in self._segments]
        self.rows = np.concatenate(self._nodes)

    def _place(self, rows: np.ndarray, paths: np.ndarray, most: int) -> np.ndarray:
        """Up to `most` rows with distinct times, closer together where the states move fast."""
        rows = rows[np.unique(self._courses.times[rows], return_index=True)[1]]
        if len(rows) <= most:
            return rows
        moves = np.linalg.norm(np.diff(paths[rows], axis=0) / self._courses.scales, axis=1)
        way = np.append(0, np.cumsum(moves + (moves.mean() or 1.0)))
        return rows[np.unique(np.searchsorted(way, np.linspace(0, way[-1], most)).clip(max=len(rows) - 1))]

    def weak_forms(
        self, reference: Reference, paths: np.ndarray, columns: np.ndarray, coupled: bool
    ) -> list[WeakForm]:
        """One for each equation, reduced to the few combinations of readings that `columns` can move.

        If `coupled`, all readings count and the other equations' parameters are free to adjust. If not,
        the other states are taken as known, which does not rely on their equations being right.
        """
        states, forms = range(paths.shape[1]), []
        shared = self._responses(reference, paths, list(states)) if coupled else None
        for state in states:
            responses, residuals, loss, size = shared or self._responses(reference, paths, [state])
            own = responses[state if coupled else 0]
            others = [responses[j] @ reference.freedoms[j] for j in states if coupled and j != state]
            if others:
                basis = _basis(np.hstack(others), 1e-8)
                explained = basis.T @ residuals
                own, loss = own - basis @ (basis.T @ own), loss - explained @ explained
            basis = _basis(own @ np.column_stack([reference.slopes[:, state], columns]), 1e-9)[:, :_MOST_ROWS]
            kept = basis.T @ residuals
            leftover = max(loss - kept @ kept, 0.0) + self._shooting.floor * size / self._shooting.size
            forms.append(WeakForm(basis.T @ own, kept, reference.slopes[:, state], leftover, size))
        return forms

    def _responses(
        self, reference: Reference, paths: np.ndarray, states: list[int]
    ) -> tuple[np.ndarray, np.ndarray, float, int]:
        """How the weighted readings at each node move with each equation's value at each node.

        Also their residuals, the whole sum of squares, and the number of readings. What the initial
        values can explain is taken out.
        """
        courses, noise, d, total = self._courses, self._shooting.target, len(states), len(self.rows)
        responses, residuals = np.zeros((d, total * d, total)), np.zeros(total * d)
        misses, loss, size, first = courses.misses(paths)[:, states], 0.0, 0, 0
        # Correlated errors weigh on slow changes as larger independent ones would.
        thinning = (1 - noise.carry[states]) / (1 + noise.carry[states])
        for (segment, rows), nodes in zip(self._segments, self._nodes, strict=True):
            times, count = courses.times[nodes], len(nodes)
            nearest = np.searchsorted((times[1:] + times[:-1]) / 2, courses.times[rows])
            errors, squares = misses[rows], noise.weights[rows][:, states] ** 2
            weights, sums = np.zeros((count, d)), np.zeros((count, d))
            np.add.at(weights, nearest, squares * thinning)
            np.add.at(sums, nearest, squares * thinning * errors)
            weights = np.sqrt(weights.ravel())
            lumped = sums.ravel() / np.where(weights > 0, weights, 1.0)

            jacobians = reference.jacobians[first : first + count][:, states][:, :, states]
            moves = weights[:, None] * _propagate(times, jacobians)
            basis = _basis(moves[:, :d][:, self._shooting.stretches.free[segment, states]], 1e-12)
            explained, forced = basis.T @ lumped, moves[:, d:] - basis @ (basis.T @ moves[:, d:])
            block = slice(first * d, (first + count) * d)
            responses[:, block, first : first + count] = forced.reshape(count * d, count, d).transpose(
                2, 0, 1
            )
            residuals[block] = lumped - basis @ explained
            loss += float(np.sum(squares * errors**2) - explained @ explained)
            size += int(courses.counted[rows][:, states].sum())
            first += count
        return responses, residuals, loss, size


def _propagate(times: np.ndarray, jacobians: np.ndarray) -> np.ndarray:
    """The solution of d' = A d + g at each node, as a matrix on the initial values and on g at each node."""
    count, d = jacobians.shape[:2]
    gaps, unit = np.diff(times)[:, None, None], np.eye(d)
    z = gaps * (jacobians[1:] + jacobians[:-1]) / 2
    # The (1, 2) Pade approximant of the exponential, which damps stiff modes, and has no real pole.
    inverse = np.linalg.pinv(unit - 2 / 3 * z + z @ z / 6)
    steps, pushes = inverse @ (unit + z / 3), gaps / 2 * inverse @ (unit - z / 6)
    pushes = np.concatenate([pushes, pushes], axis=2)
    moves = np.zeros((count, d, (1 + count) * d))
    moves[0, :, :d] = unit
    for k in range(count - 1):
        moves[k + 1] = steps[k] @ moves[k]
        moves[k + 1, :, (k + 1) * d : (k + 3) * d] += pushes[k]
    return np.clip(np.nan_to_num(moves.reshape(count * d, -1)), -1e100, 1e100)


def _basis(columns: np.ndarray, least: float) -> np.ndarray:
    """Orthonormal columns that span these, the most important first."""
    norms = np.linalg.norm(columns, axis=0)
    usable = (norms > 0) & (norms < np.inf)
    if not usable.any():
        return columns[:, :0]
    left, singular, _ = np.linalg.svd(columns[:, usable] / norms[usable], full_matrices=False)
    return left[:, singular > least * singular[0]]
