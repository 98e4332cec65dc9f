"""A noise model turned into least squares, so that the one solver and the one score serve them all."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from biosym._inference.significance import f_test
from biosym._model.form import CLOSE, Pin, slopes_and_residuals, solve_together
from biosym._model.objective import Effort, Objective
from biosym._records import Data, Fit, Form, Noise

_LEAST_COUNT = 0.25  # a smaller mean count would give one stray event too much weight
_CENSORED_STEPS = 30
_GROUP_VALUE_COST = 1.0


def relative_variance(noise: Noise, means: np.ndarray) -> np.ndarray:
    """The variance of a reading with each mean, up to a common factor."""
    if noise.kind == "constant":
        return np.ones_like(means)
    if noise.kind == "poisson":
        return np.maximum(means, _LEAST_COUNT)
    return means**2 + noise.floor**2


class Likelihood:
    """The data under one noise model. A loss is the sum of squares that has the same likelihood."""

    def __init__(self, data: Data, noise: Noise) -> None:
        self.all_rows, self.noise = data, noise
        self.kept = np.delete(np.arange(len(data.y)), noise.outliers) if noise.outliers else slice(None)
        self.data = data = data.take(self.kept) if isinstance(self.kept, np.ndarray) else data
        self.logged = noise.kind == "proportional"
        self.censored = np.flatnonzero(data.censoring)
        self.size = len(data.y) - len(self.censored)
        self.objective = Objective(
            data.X,
            np.log(data.y) if self.logged else data.y,
            data.weights if self.logged else self._weights(),
            self._whitening() if noise.correlation else None,
            data.groups,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Likelihood, (self.all_rows, self.noise)

    def _variances(self) -> np.ndarray | None:
        if self.noise.kind == "constant" or self.noise.means is None:
            return None
        means = self.noise.means[self.kept]
        variances = relative_variance(self.noise, means)
        # A law that is 0 where the reading is 0 too, as in a blank, says nothing about the noise.
        blank = (means == 0) & (self.data.y == 0)
        return np.where(blank, np.median(variances), variances) if blank.any() else variances

    @cached_property
    def usual_variance(self) -> float:
        """The relative variance of a row whose weight is 1."""
        variances = self._variances()
        return 1.0 if variances is None else float(np.exp(np.log(variances).mean()))

    def _weights(self) -> np.ndarray | None:
        if (variances := self._variances()) is None:
            return self.data.weights
        return self.usual_variance / variances * (1.0 if self.data.weights is None else self.data.weights)

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair of exact readings that follow one another in a group."""
        exact = np.flatnonzero(self.data.censoring == 0)
        groups = self.data.groups
        chained = slice(None) if groups is None else groups[exact[:-1]] == groups[exact[1:]]
        return exact[:-1][chained], exact[1:][chained]

    def _whitening(self) -> Any:
        """Takes from each residual what the one before predicts, as for an AR(1) process."""
        from scipy.sparse import csr_array

        (before, after), rho, rows = self.neighbours, self.noise.correlation, np.arange(len(self.data.y))
        diagonal = np.ones(len(rows))
        diagonal[after] = 1 / math.sqrt(1 - rho**2)
        values = np.concatenate([diagonal, -rho * diagonal[after]])
        return csr_array((values, (np.concatenate([rows, after]), np.concatenate([rows, before]))))

    @cached_property
    def steering(self) -> Objective:
        """The nearest objective on the response's own scale, where linear parameters stay linear."""
        if not self.logged and not len(self.censored):
            return self.objective
        y, side = self.data.y, self.data.censoring
        if self.noise.means is not None:
            means = self.noise.means[self.kept]
            y = np.where(side * (means - y) > 0, means, y)
        return replace(self.objective, y=y, weights=self._weights())

    @cached_property
    def exact(self) -> Objective:
        """The objective on the rows that are not censored."""
        if not len(self.censored):
            return self.objective
        return self.objective.subset(np.flatnonzero(self.data.censoring == 0))

    @cached_property
    def offset(self) -> float:
        """The nats that changing the residuals' scale hides from the sum of squares."""
        nats = float(self.exact.y.sum()) if self.logged else 0.0
        if self.exact.weights is not None:
            nats -= 0.5 * float(np.log(self.exact.weights).sum())
        if self.noise.correlation:
            nats += 0.5 * len(self.neighbours[0]) * math.log(1 - self.noise.correlation**2)
        return nats

    def is_exact(self, loss: float) -> bool:
        """Whether a fit leaves no scatter beyond rounding error."""
        return loss <= 1e3 * self.exact.floor

    def chance(self, restricted: Fit, full: Fit) -> float:
        """The p-value of an F-test between a fit and one with more parameters that contains it."""
        before, after = (max(fit.loss, self.exact.floor) for fit in (restricted, full))
        return f_test(before, after, max(full.count - restricted.count, 1), self.size - full.count)

    def constant(self, form: Form, structure: float = 0.0) -> Fit:
        """The fit of a form that is one parameter and nothing else."""
        levels = np.array([[self.data.y[rows].mean()] for rows in self.data.slices])
        return self.refit(Fit(form, levels, math.inf, structure))

    def score(self, fit: Fit, loss: float) -> float:
        """A group's own value of a parameter is close to the others', so it costs less than a new parameter."""
        count, kinds = fit.count, len(fit.form.free)
        nats = float(self.exact.description_length(loss, kinds, fit.structure)) + self.offset
        if count > kinds:
            nats += (count - kinds) * (
                _GROUP_VALUE_COST + (count + kinds + 1) / max(self.size - count - 1, 0.25)
            )
        return nats

    def refit(self, fit: Fit, effort: Effort = CLOSE) -> Fit:
        """The fit carried on from its values, and scored."""
        table, loss = self.solve(fit.form, fit.table, fit.shared, effort=effort)
        table = table if fit.shared else fit.form.usual(table)
        return replace(fit, table=table, loss=loss, score=self.score(fit, loss))

    def residuals(self, form: Form, table: np.ndarray) -> np.ndarray:
        """On the scale where they are equally wide, though perhaps correlated."""
        means = form.means(self.data, table)
        with np.errstate(all="ignore"):
            residuals = self.objective.y - (np.log(means) if self.logged else means)
        return residuals if self.objective.weights is None else residuals * np.sqrt(self.objective.weights)

    def linear_terms(self, fit: Fit) -> np.ndarray:
        """A whitened column for the slope in each parameter, and a last one for the residuals."""
        objective = self.objective
        return objective.whiten(
            slopes_and_residuals(fit.form, objective.y, self.data, fit.table, self.logged)
        )

    @np.errstate(all="ignore")  # values that the data do not bound may overflow, and such a step is not taken
    def solve(
        self,
        form: Form,
        table: np.ndarray,
        shared: tuple[str, ...] = (),
        pin: Pin | None = None,
        effort: Effort = CLOSE,
    ) -> tuple[np.ndarray, float]:
        """The values of greatest likelihood near `table`, and their loss."""

        def step(objective: Objective, start: np.ndarray) -> tuple[np.ndarray, float]:
            return solve_together(form, objective, self.data, start, shared, pin, self.logged, effort)

        if not len(self.censored):
            return step(self.objective, table)
        working, loss, _ = self.linearised(form, table)
        for _ in range(_CENSORED_STEPS):
            trial = step(working, table)[0]
            working, trial_loss, _ = self.linearised(form, trial)
            settled = not trial_loss < loss * (1 - 1e-6)
            if trial_loss < loss:
                table, loss = trial, trial_loss
            if settled:
                break
        return table, loss

    def linearised(self, form: Form, table: np.ndarray) -> tuple[Objective, float, float]:
        """With censored rows: a Newton step on Tobin's likelihood as least squares, the loss, and the variance."""
        from scipy.special import log_ndtr

        residuals, rows = self.residuals(form, table), self.censored
        whitened = residuals if self.objective.transform is None else self.objective.transform @ residuals
        if not np.abs(whitened).max() < 1e150:
            return self.objective, math.inf, math.inf
        side = self.data.censoring[rows]
        margins, squares = (
            -side * residuals[rows],
            max(float(np.sum(np.delete(whitened, rows) ** 2)), self.exact.floor),
        )
        precision = math.sqrt(self.size / (squares + np.sum(np.minimum(margins, 0) ** 2)))
        for _ in range(_CENSORED_STEPS):
            z = np.clip(margins * precision, -1e3, 8.0)
            logs = log_ndtr(z)
            hazards = np.exp(-0.5 * z**2 - logs) / math.sqrt(2 * math.pi)
            shares = hazards * (hazards + z)
            slope = self.size / precision - squares * precision + margins @ hazards
            change = slope / (self.size / precision**2 + squares + margins**2 @ shares)
            if abs(change) < 1e-5 * precision:
                break
            precision = max(precision + change, precision / 2)
        level = self.size * math.log(precision) - 0.5 * squares * precision**2 + float(logs.sum())
        y = self.objective.y.copy()
        weights = np.ones(len(y)) if self.objective.weights is None else self.objective.weights.copy()
        y[rows] += (side / (precision * (hazards + z)) - residuals[rows]) / np.sqrt(weights[rows])
        weights[rows] *= shares
        loss = self.size * math.exp(min(-2 * level / self.size - 1, 600))
        return replace(self.objective, y=y, weights=weights), loss, precision**-2
