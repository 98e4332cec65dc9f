"""That the records of a file agree with one another. The kernels trust the sizes that they are given."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np

from biosym._api.arguments.settings import NOISES
from biosym._expressions import Expr
from biosym._expressions.parsing import checked_size
from biosym._model.dynamics.records import Study, SystemFit
from biosym._model.likelihood import Likelihood
from biosym._model.observations import LARGEST
from biosym._model.observations import Data
from biosym._inference.fit import Fit
from biosym._model.noise import Noise
from biosym._inference.uncertainty import Spread
from biosym._results.files.codec import DEEPEST, Damaged
from biosym._search.interface import Candidate
from biosym.operators import TABLE


def require(holds: Any, place: str, problem: str = "does not agree with the rest") -> None:
    if not holds:
        raise Damaged(problem, place)


def _array(record: Any, name: str, shape: tuple[int, ...], kinds: str = "f") -> None:
    array = getattr(record, name)
    right = array is None or (array.shape == shape and array.dtype.kind in kinds)
    require(right, name, f"must be an array of numbers with the shape {shape}")


def on_reading(kind: type, fields: dict[str, Any]) -> None:
    """For a record that computes as it is built."""
    if kind is Likelihood:
        _data(fields["data"])
        _noise(fields["noise"], fields["data"])


def _data(data: Data) -> None:
    rows, inputs = data.y.size, len(data.inputs)
    require(rows and 0 < inputs == len(data.columns) == len(set(data.inputs)), "data.inputs")
    _array(data, "X", (rows, inputs))
    for name, kinds in (("y", "f"), ("weights", "f"), ("censoring", "i"), ("groups", "i"), ("rows", "bifO")):
        _array(data, name, (rows,), kinds)
    for column in (data.X,) if data.withheld else (data.X, data.y):
        require((np.abs(column) <= LARGEST).all(), "data", "has gaps, or numbers that are too large")
    for origin, unit in data.origins.values():
        from biosym._tables.units import HOURS_PER  # it brings pandas

        require(datetime.fromisoformat(origin) and unit in HOURS_PER, "data.origins", "has no unit of time")
    require(np.isin(data.censoring, (-1, 0, 1)).all(), "data.censoring")
    require(data.weights is None or (data.weights > 0).all(), "data.weights")
    if data.groups is None:
        require(not data.labels, "data.labels")
    else:
        in_order = np.isin(np.diff(data.groups), (0, 1)).all()
        require(in_order and data.groups[0] == 0 and data.groups[-1] == len(data.labels) - 1, "data.groups")


def _noise(noise: Noise, data: Data) -> None:
    rows = len(data.y)
    require(noise.kind in NOISES[1:], "noise.kind", "is not a noise model")
    _array(noise, "means", (rows,))
    require(abs(noise.correlation) < 1, "noise.correlation")
    require(all(0 <= row < rows for row in noise.outliers) and len(noise.outliers) < rows, "noise.outliers")


def formulas(exprs: Sequence[Expr]) -> None:
    for node in (node for expr in exprs for node in expr.walk() if node.args):
        known = node.op in TABLE and TABLE[node.op].arity == len(node.args)
        require(
            known, "a formula", f"uses {node.op[:40]!r}, which is no operator of {len(node.args)} arguments"
        )
    for expr in exprs:
        checked_size(expr, DEEPEST)


def fits(found: Sequence[Fit], data: Data) -> None:
    require(found, "fits", "is empty")
    for fit in found:
        form, names = fit.form, set(fit.form.names)
        require(form.inputs == data.inputs, "form.inputs")
        _array(fit, "table", (len(data.slices), len(names)))
        require((np.abs(fit.table) < LARGEST**3).all(), "table", "must hold finite numbers")
        require(fit.loss >= 0, "loss", "must be 0 or more")
        require(fit.score > -np.inf, "score", "must be a number")
        require({*fit.shared, *fit.rounded, *form.held} <= names, "a fit", "names a parameter that it lacks")
        others = [each[0] for each in fit.naming.derived.values()] if fit.naming else []
        others += [each for condition, swaps in form.mirrors for each in (condition, *swaps.values())]
        require(all(set(each.symbols()) <= names for each in others), "naming.derived")


def spread(kept: Spread, fit: Fit) -> None:
    _array(kept, "covariances", (*fit.table.shape, fit.table.shape[1]))
    _array(kept, "links", (*fit.table.shape, *kept.links.shape[2:3]))


def candidates(found: Sequence[Candidate], data: Data) -> None:
    for each in found:
        require(set(each.expr.symbols()) <= {*data.inputs, *each.values}, "candidates")


def systems(found: Sequence[SystemFit], study: Study) -> None:
    courses = study.courses
    rows, states, runs = courses.times.size, len(courses.states), len(courses.runs)
    require(states and runs and len(courses.columns) == len(set(courses.variables)), "courses.columns")
    _array(courses, "times", (rows,))
    _array(courses, "readings", (rows, states))
    require(not (np.abs(courses.readings) > LARGEST).any(), "courses.readings", "are too large")
    _array(courses, "censoring", (rows, states), "if")
    _array(courses, "drivers", (rows, len(courses.inputs)))
    _array(courses, "edges", (runs + 1,), "i")
    edges = courses.edges
    require(edges[0] == 0 and edges[-1] == rows and (np.diff(edges) > 0).all(), "courses.edges")
    in_order = all((np.diff(courses.times[each]) >= 0).all() for each in courses.slices)
    require(in_order and np.isfinite(courses.times).all(), "courses.times")
    require(study.noise.kind in NOISES[1:], "noise.kind", "is not a noise model")
    _array(study.noise, "weights", (rows, states))
    require(not (np.abs(study.noise.weights) > LARGEST).any(), "noise.weights", "are too large")
    _array(study.noise, "carry", (states,))
    _array(study, "positive", (states,), "b")
    require(len(study.pieces) == runs and all(0 < each <= rows for each in study.pieces), "study.pieces")
    require(all(0 <= run < runs and 0 <= state < states for run, state, _ in study.held), "study.held")
    for fit in found:
        count, known = len(fit.values), {*courses.variables, *fit.values}
        require(len(fit.exprs) == states and all(set(each.symbols()) <= known for each in fit.exprs), "exprs")
        _array(fit, "covariance", (count, count))
        require(np.isfinite(list(fit.values.values())).all(), "values", "must be finite numbers")
        require(not (fit.covariance.diagonal() < 0).any(), "covariance", "has a negative variance")
        _array(fit, "limits", (4, count))
        _array(fit, "initial", (runs, states))
        _array(fit, "restarts", (*fit.restarts.shape[:1], states))
        _array(fit, "rmse", (states,))
        require(not study.withheld or fit.intervals.keys() == fit.values.keys(), "intervals")
