"""The weak form: what a change in one hole would do to the readings, to first order.

About a reference trajectory z, a trajectory z + d obeys d' = A d + f(z) - z', where A is the Jacobian of
the equations. So the readings are linear in the values of f along z, and proposing a right-hand side is
a regression. With a smoothed z and A = 0 this is the integral form. With z simulated from the best
system so far, it is the likelihood itself, linearised, and its errors are independent.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from biosym._expressions import evaluate
from biosym._expressions.derivatives import jacobian
from biosym._model.dynamics.shooting import Shooting
from biosym._model.objective import Objective
from biosym._search.systems.frame import Frame, blank
from biosym._search.systems.sketch import Flow, Sketch

_MOST_NODES = 320
_NODES_PER_RUN = 20  # at least; of more runs than fit, an even sample is taken
_MOST_ROWS = 64
_ANCHORS = 12  # nodes at which each state is nudged
_UNEVENLY = 0.15
_UNDAMPING = 15.0  # nats, for taking all of a quick state's damping away


@dataclass(frozen=True, eq=False)
class WeakForm:
    """A hole with the values g leaves the sum of squares `leftover + |target - transform @ g|**2`.

    The reference's own values, `slopes`, leave `residuals`. There are `size` readings behind it. Any other
    holes move in step with this one, by their `shares`.
    """

    transform: np.ndarray
    residuals: np.ndarray
    slopes: np.ndarray
    leftover: float
    size: int
    shares: dict[int, float]

    @property
    def target(self) -> np.ndarray:
        return self.residuals + self.transform @ self.slopes

    def objective(self, variables: np.ndarray) -> Objective:
        """The same regression, for any search over formulas."""
        from scipy.sparse import csr_array

        implied = self.slopes + np.linalg.lstsq(self.transform, self.residuals, rcond=1e-10)[0]
        return Objective(variables, implied, transform=csr_array(self.transform))


class Linearised:
    """The weighted readings as linear in each hole's values at some nodes, about a sketch on some `paths`.

    Each reading is credited to the nearest node. What the initial values can explain is taken out. The `slopes`
    are those of paths that do not solve the sketch.

    That holds only while the Jacobian is about the same. The gain and the loss of a quick state all but cancel, so
    dropping both would seem harmless. Further rows therefore hold on to each state's damping.
    """

    def __init__(
        self,
        frame: Frame,
        shooting: Shooting,
        sketch: Sketch,
        paths: np.ndarray,
        slopes: np.ndarray | None = None,
    ) -> None:
        self._frame, self._shooting, self._sketch, self.paths = frame, shooting, sketch, paths
        courses, stretches = shooting.courses, shooting.stretches
        count = min(len(courses.runs), _MOST_NODES // _NODES_PER_RUN)
        read = np.unique(courses.run_of[courses.seen.any(axis=1)])
        runs = read[np.unique(np.linspace(0, len(read) - 1, count).round().astype(int))]
        chosen = np.flatnonzero(np.isin(stretches.runs, runs))[: _MOST_NODES // 6]
        self._segments = [(i, np.arange(stretches.firsts[i], stretches.stops[i])) for i in chosen.tolist()]
        self._nodes = [self._place(rows, _MOST_NODES // len(chosen)) for _, rows in self._segments]
        self._rows, self._outputs = np.concatenate(self._nodes), np.flatnonzero(courses.seen.any(axis=0))
        points, total, d = courses.points(paths)[self._rows], len(self._rows), len(courses.states)
        anchors = np.linspace(0, total - 1, _ANCHORS if sketch.terms else 0).astype(int)
        sizes = np.abs(points[:, :d])
        nudges = 0.1 * sizes[anchors].T + 1e-4 * sizes.mean(axis=0)[:, None] + 1e-100
        nudged = points[anchors] + nudges[:, :, None] * np.eye(d, points.shape[1])[:, None]
        points = np.vstack([points, *nudged])
        self._bindings = dict(zip(courses.variables, points.T, strict=True))
        self._bindings |= dict(zip(frame.system.sizes, sketch.known, strict=True))
        self.variables = np.column_stack([evaluate(expr, self._bindings) for expr in frame.arguments])
        self.points = {f"v{i}": column for i, column in enumerate(self.variables.T.copy())}
        rates, jacobians = self._differentiate()
        self._respond(jacobians[:total], nudges.size)
        self._anchor(jacobians, anchors, nudges)
        if slopes is not None:
            defects = rates[:total] - slopes[self._rows]
            self.residuals[: self._read] -= np.einsum(
                "imk,ki->m", self._forced[:, : self._read, :total], defects
            )

    def _anchor(self, jacobians: np.ndarray, anchors: np.ndarray, nudges: np.ndarray) -> None:
        """A row for the change in each state's own slope at each anchor, as a share of what that is."""
        courses, variance = (
            self._shooting.courses,
            (self.leftover + self.residuals @ self.residuals) / self.size,
        )
        slow = 3 * np.mean(self._shooting.stretches.pieces) / courses.span
        for state, own in enumerate(nudges):
            damping = np.maximum(-jacobians[anchors, state, state], 0.0)
            weights = np.sqrt(2 * _UNDAMPING * variance / _ANCHORS) * damping / (damping + slow) ** 2 / own
            # It is the mean that counts most, since another form may well damp in other places.
            mixed = (_UNEVENLY * np.eye(len(own)) + 1 / _ANCHORS) * weights
            places = state * len(anchors) + np.arange(len(anchors))
            self._forced[state][np.ix_(self._read + places, len(self._rows) + places)] = mixed
            np.subtract.at(self._forced[state], np.ix_(self._read + places, anchors), mixed)
        # Parameters that only the rates have are treated just as the holes are.
        rows = slice(self._read if self._frame.is_traced else 0, None)
        self._known[rows] = np.einsum("imk,kip->mp", self._forced[:, rows], self._pushes, optimize=True)
        self._known *= [name not in self._frame.system.held for name in self._frame.system.sizes]

    def _place(self, rows: np.ndarray, most: int) -> np.ndarray:
        """Up to `most` rows with distinct times, closer together where the readings move fast."""
        courses = self._shooting.courses
        rows = rows[np.unique(courses.times[rows], return_index=True)[1]]
        if len(rows) <= most:
            return rows
        moves = np.diff(self.paths[rows], axis=0) / courses.scales
        moves = np.linalg.norm(moves[:, courses.seen.any(axis=0)], axis=1)
        way = np.append(0, np.cumsum(moves + (moves.mean() or 1.0)))
        return rows[np.unique(np.searchsorted(way, np.linspace(0, way[-1], most)).clip(max=len(rows) - 1))]

    def _differentiate(self) -> tuple[np.ndarray, np.ndarray]:
        """The equations at the nodes, and their Jacobian in the states. Also sets what is kept of each hole."""
        frame, states, count = self._frame, self._frame.courses.states, len(self._sketch.constants)
        own = {f"#{slot}": value for slot, value in enumerate(self._sketch.constants)}
        shape, blanks = (
            (len(frame.holes), len(self.variables)),
            [blank(hole) for hole in range(len(frame.holes))],
        )
        self.values, inner = np.zeros(shape), np.zeros((*shape, len(states) + count))
        for hole, _, expr in self._sketch.summands(frame.arguments):
            value, slopes = jacobian(expr, self._bindings | own, [*states, *own])
            self.values[hole] += np.nan_to_num(value)
            inner[hole] += slopes
        filled = self._bindings | dict(zip(blanks, self.values, strict=True))
        linear = [
            jacobian(expr, filled, [*states, *blanks, *frame.system.sizes]) for expr in frame.system.exprs
        ]
        outer = np.stack([slopes for _, slopes in linear], axis=1)
        outer, self._pulls, self._pushes = np.split(outer, [len(states), len(states) + len(blanks)], axis=2)
        self._freedoms = inner[:, :, len(states) :]
        through = np.einsum("kih,hkj->kij", self._pulls, inner[:, :, : len(states)])
        rates = np.nan_to_num(np.column_stack([rate for rate, _ in linear]))
        return rates, outer + through

    def _respond(self, jacobians: np.ndarray, spare: int) -> None:
        """How the readings move with each equation's value at each node, with `spare` rows and columns."""
        shooting, outputs, total, d = self._shooting, self._outputs, len(self._rows), jacobians.shape[1]
        courses, noise, width = shooting.courses, shooting.target, len(outputs)
        self._read, self._known = total * width, np.pad(self._known_slopes(), ((0, spare), (0, 0)))
        self._forced, self.residuals = (
            np.zeros((d, self._read + spare, total + spare)),
            np.zeros(self._read + spare),
        )
        self._leftovers, self._sizes = np.zeros(width), np.zeros(width, int)
        misses, first = courses.misses(self.paths)[:, outputs], 0
        # Correlated errors weigh on slow changes as larger independent ones would.
        thinning = (1 - noise.carry[outputs]) / (1 + noise.carry[outputs])
        for (segment, rows), nodes in zip(self._segments, self._nodes, strict=True):
            times, count = courses.times[nodes], len(nodes)
            nearest = np.searchsorted((times[1:] + times[:-1]) / 2, courses.times[rows])
            errors, squares = misses[rows], noise.weights[rows][:, outputs] ** 2
            weights, sums = np.zeros((2, count, width))
            np.add.at(weights, nearest, squares * thinning)
            np.add.at(sums, nearest, squares * thinning * errors)
            lumped = sums / np.sqrt(np.where(weights > 0, weights, 1.0))
            self._leftovers += np.sum(squares * errors**2, axis=0) - np.sum(lumped**2, axis=0)
            self._sizes += courses.counted[rows][:, outputs].sum(axis=0)

            own, block = slice(first, first + count), slice(first * width, (first + count) * width)
            moves = self._as_read(_propagate(times, jacobians[own]), own, weights > 0)
            moves = np.hstack([moves.reshape(count * width, -1), self._known[block]])
            moves = np.column_stack([np.sqrt(weights.reshape(-1, 1)) * moves, lumped.ravel()])
            basis = _basis(moves[:, :d][:, shooting.stretches.free[segment]], 1e-12)
            moves = moves[:, d:] - basis @ (basis.T @ moves[:, d:])
            self._forced[:, block, own] = moves[:, : count * d].reshape(-1, count, d).transpose(2, 0, 1)
            self._known[block], self.residuals[block] = moves[:, count * d : -1], moves[:, -1]
            first += count
        self._leftovers = self._leftovers.clip(0) + shooting.floor * self._sizes / shooting.size

    def _as_read(self, moves: np.ndarray, nodes: slice, read: np.ndarray) -> np.ndarray:
        """From the moves of the states at some nodes to those of the outputs that have readings."""
        system, states = self._frame.system, self._frame.courses.states
        marks = {name: evaluate(expr, self._bindings) for name, _, expr in system.marks}
        outputs = [moves[:, output] for output in self._outputs if output < len(states)]
        for output in self._outputs[len(outputs) :]:
            expr = system.observables[output - len(states)]
            sights = jacobian(expr, self._bindings | marks, states)[1][nodes]
            seen = np.einsum("ki,kic->kc", sights, moves)
            if any(name in marks for name in expr.symbols()):
                ends = np.flatnonzero(read[:, len(outputs)])
                seen[ends] = np.diff(seen[ends], axis=0, prepend=seen[:1])
            outputs.append(seen)
        return np.stack(outputs, axis=1)

    def _known_slopes(self) -> np.ndarray:
        """Those of the readings at the nodes, in the frame's own parameters."""
        frame, sketch, stretches = self._frame, self._sketch, self._shooting.stretches
        cells = (self._rows[:, None] * self.paths.shape[1] + self._outputs).ravel()
        if not frame.is_traced:
            return np.zeros((len(cells), len(sketch.known)))
        own = {f"#{slot}": value for slot, value in enumerate(sketch.constants)}
        system = frame.on(stretches).filled(sketch.summands(frame.arguments), own)
        system = replace(system, sizes=dict(zip(system.sizes, sketch.values, strict=True)))
        slopes = system.traced(stretches, system.table(sketch.values, self.paths), cells)[1]
        return slopes[:, len(own) : len(system.sizes)]

    @property
    def size(self) -> int:
        return int(self._sizes.sum())

    @property
    def leftover(self) -> float:
        """The part of the sum of squares that no hole can change."""
        return float(self._leftovers.sum())

    @cached_property
    def responses(self) -> list[np.ndarray]:
        """For each hole: how the readings move with its value at each node."""
        found = []
        for pulls in self._pulls.transpose(2, 1, 0):
            parts = [
                self._forced[state] if np.all(pulls[state] == 1) else self._forced[state] * pulls[state]
                for state in np.flatnonzero(pulls.any(axis=1))
            ]
            found.append(sum(parts[1:], parts[0]) if parts else np.zeros_like(self._forced[0]))
        return found

    @cached_property
    def _adjustments(self) -> np.ndarray:
        """How the readings move with each of the sketch's constants."""
        return np.asarray(sum(a @ b for a, b in zip(self.responses, self._freedoms, strict=True)))

    def adjustable(self) -> np.ndarray:
        """A basis for what the frame's own parameters can explain."""
        return _basis(self._known, 1e-8)

    @cached_property
    def target(self) -> np.ndarray:
        """What the holes have to explain between them."""
        return self.residuals + sum(a @ b for a, b in zip(self.responses, self.values, strict=True))

    def settled(self, flows: Sequence[Flow]) -> Sketch:
        """With the coefficients, and the frame's own parameters, that suit these rates together."""
        known = self._sketch.known
        if not flows or not np.isfinite(self.target).all():
            return Sketch.of(flows, known)
        flows = Sketch.of(flows).flows
        effects = [self.responses[flow.hole] @ flow.rate.at(self.points, flow.inner) for flow in flows]
        design = np.nan_to_num(np.column_stack([self._known, *effects]), posinf=0.0, neginf=0.0)
        norms = np.linalg.norm(design, axis=0) + 1e-300
        steps, amounts = np.split(np.linalg.lstsq(design / norms, self.target, 1e-7)[0] / norms, [len(known)])
        moved = known + steps
        moved = np.where((known > 0) & (moved <= 0), 0.1 * np.minimum(known, -moved), moved)
        return Sketch.of(
            [flow._replace(coefficient=x) for flow, x in zip(flows, amounts, strict=True)], moved
        )

    def form(self, hole: int, flows: Sequence[Flow], columns: np.ndarray) -> WeakForm:
        """For what takes the place of some `flows`, in a hole and in step with it in any others that they have.

        It is reduced to the few combinations of readings that `columns` can move. All other parameters may adjust.
        """
        sketch, width, gone = self._sketch, len(self._outputs), np.zeros(self.values.shape)
        for flow in flows:
            gone[flow.hole] += np.nan_to_num(flow.coefficient * flow.rate.at(self.points, flow.inner))
        values, others = gone[hole], {flow.hole for flow in flows} - {hole}
        shares = {each: float(gone[each] @ values / (values @ values + 1e-300)) for each in others}
        own = sum((share * self.responses[each] for each, share in shares.items()), self.responses[hole])
        residuals = self.residuals + sum(self.responses[i] @ (gone[i] - shares[i] * values) for i in others)
        kept = [(place, flow) for place, flow in enumerate(sketch.flows) if flow not in flows]
        constants = sorted({i for place, flow in kept for i in (place, *sketch.places[flow.rate])})
        free = [self._known, self._adjustments[:, constants], *(self.responses[i] @ values for i in others)]

        reach = np.abs(own[: self._read].sum(axis=1)).reshape(-1, width).max(axis=0)
        moved = reach > 1e-10 * reach.max()
        rows = np.append(np.tile(moved, len(self._rows)), np.ones(len(own) - self._read, bool))
        basis = _basis(np.column_stack(free)[rows], 1e-8)
        own, effects = own if rows.all() else own[rows], own @ np.column_stack([values, columns])
        effects, residuals = (each[rows] - basis @ (basis.T @ each[rows]) for each in (effects, residuals))
        spanned = _basis(effects, 1e-9)[:, :_MOST_ROWS]
        basis = spanned - basis @ (basis.T @ spanned)  # rounding leaves a little of it in the weakest
        along = basis.T @ residuals
        leftover = max(residuals @ residuals - along @ along, 0.0) + self._leftovers[moved].sum()
        return WeakForm(basis.T @ own, along, values, leftover, int(self._sizes[moved].sum()), shares)


def _propagate(times: np.ndarray, jacobians: np.ndarray) -> np.ndarray:
    """The solution of d' = A d + g at each node, each as a matrix on the initial values and on g at each node."""
    count, d = jacobians.shape[:2]
    gaps, unit = np.diff(times)[:, None, None], np.eye(d)
    z = gaps * (jacobians[1:] + jacobians[:-1]) / 2
    # The (1, 2) Pade approximant of the exponential, which damps stiff modes, and has no real pole.
    inverse = np.linalg.pinv(unit - 2 / 3 * z + z @ z / 6)
    steps = inverse @ (unit + z / 3)
    pushes = gaps * np.concatenate(
        [inverse / 2, inverse @ (unit / 2 - z / 6)], axis=2
    )  # g is joined by lines
    moves = np.zeros((count, d, (1 + count) * d))
    moves[0, :, :d] = unit
    for k in range(count - 1):
        moves[k + 1] = steps[k] @ moves[k]
        moves[k + 1, :, (k + 1) * d : (k + 3) * d] += pushes[k]
    return np.clip(np.nan_to_num(moves), -1e100, 1e100)


def _basis(columns: np.ndarray, least: float) -> np.ndarray:
    """Orthonormal columns that span these, the most important first."""
    norms = np.linalg.norm(columns, axis=0)
    usable = (norms > 0) & (norms < np.inf)
    if not usable.any():
        return columns[:, :0]
    left, singular, _ = np.linalg.svd(columns[:, usable] / norms[usable], full_matrices=False)
    return left[:, singular > least * singular[0]]
