"""Standard errors and intervals of a fit's parameters, and of functions of them."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from biosym._expressions import Expr, call, evaluate, symbol
from biosym._expressions.derivatives import jacobian
from biosym._inference.groups import around
from biosym._inference.profile import profile_interval
from biosym._model.form import eliminate, group_moments, inverse, is_computable
from biosym._model.likelihood import Likelihood
from biosym._model.objective import Effort
from biosym._records import Fit, Form, Spread

_REFIT = Effort(starts=1, probes=1, steps=100, tolerance=1e-6)
_FEWEST_EFFECTIVE_DOF = 5.0
_UNBOUNDED = (-math.inf, math.inf)


class Uncertainty:
    """Quantities are formulas in the parameters, and belong to one `group`: 0 if there are none."""

    def __init__(self, likelihood: Likelihood, fit: Fit) -> None:
        if fit.rounded:
            fit = likelihood.refit(replace(fit, form=replace(fit.form, held=fit.form.held - fit.rounded)))
        self.likelihood, self.fit = likelihood, fit
        self._known: dict[tuple[str, int], tuple[float, float]] = {}
        self._in_groups: dict[Expr, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    @cached_property
    @np.errstate(all="ignore")  # a variance that overflows is as good as infinite
    def spread(self) -> Spread:
        likelihood, fit, form = self.likelihood, self.fit, self.fit.form
        objective, squares, dof = likelihood.objective, fit.loss, likelihood.size - fit.count
        if len(likelihood.censored):
            objective, _, variance = likelihood.linearised(form, fit.table)
            squares = variance * likelihood.size
        variance = squares / dof if dof > 0 else math.inf
        moments = group_moments(form, objective, likelihood.data, fit.table, likelihood.logged)[:, :-1, :-1]
        own = [place for place, name in enumerate(form.names) if name in form.free and name not in fit.shared]
        links, within = eliminate(moments, own, [form.names.index(name) for name in fit.shared])
        if fit.shared:
            common = inverse((links.mT @ moments @ links).sum(axis=0))
            units = np.sqrt(common.diagonal())
            sizes, directions = np.linalg.eigh(common / np.outer(units, units))
            links = links @ (units[:, None] * directions * np.sqrt(sizes.clip(0)))
        scale = variance if dof > 0 else 1.0
        rho = likelihood.noise.correlation
        t_dof = min(dof, max(dof * (1 - rho) / (1 + rho), _FEWEST_EFFECTIVE_DOF))
        return Spread(scale * (within + links @ links.mT), math.sqrt(scale) * links, variance, dof, t_dof)

    def linearised(self, quantity: Expr) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each group: the quantity, its derivatives in the parameters, and its standard error."""
        names, spread = self.fit.form.names, self.spread
        if quantity.is_symbol and spread.dof > 0:
            place = names.index(quantity.name)
            variances, slopes = np.abs(spread.covariances[:, place, place]), np.zeros(self.fit.table.shape)
            slopes[:, place] = 1.0
            return self.fit.table[:, place], slopes, np.sqrt(np.where(np.isnan(variances), np.inf, variances))
        values, slopes = jacobian(quantity, dict(zip(names, self.fit.table.T, strict=True)), names)
        with np.errstate(all="ignore"):
            variances = np.abs(np.einsum("gi,gij,gj->g", slopes, spread.covariances, slopes))
        errors = np.sqrt(np.where(np.isnan(variances), np.inf, variances))
        return values, slopes, errors if spread.dof > 0 else np.where(errors == 0, 0.0, np.inf)

    def in_groups(self, quantity: Expr) -> tuple[np.ndarray, np.ndarray]:
        """The quantity in each group, and its standard error."""
        return self._linear(quantity)[::2]

    def _linear(self, quantity: Expr) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if (found := self._in_groups.get(quantity)) is None:
            found = self._in_groups[quantity] = self.linearised(quantity)
        return found

    def interval(self, quantity: Expr, group: int) -> tuple[float, float]:
        """By profile likelihood, unless the quantity cannot be solved for any one parameter."""
        fit, form = self.fit, self.fit.form
        if quantity.name in form.free:
            return self._parameter_interval(quantity.name, group)
        named = fit.named(group)
        free = [name for name in quantity.symbols() if name not in form.held]
        if not free:
            return (float(evaluate(quantity, named)),) * 2
        if len(free) == 1:
            ends = np.array(self._parameter_interval(free[0], group))
            low, high = np.sort(evaluate(quantity, named | {free[0]: ends}))
            if not math.isnan(high):
                return float(low), float(high)
        values, slopes, errors = self._linear(quantity)
        value, error = float(values[group]), float(errors[group])
        for pivot in [name for name in free if name not in fit.shared] or free:
            if pivot not in form.bounds and (changed := _in_terms_of(form, quantity, pivot, named)):
                table = np.column_stack(
                    [values if n == pivot else fit.table[:, form.names.index(n)] for n in changed.names]
                )
                along = form.named(self._direction(slopes[group], group)) | {pivot: 1.0}
                return self._profile(
                    changed, table, pivot, group, error, np.array([along[n] for n in changed.names])
                )
        if not math.isfinite(value):
            return _UNBOUNDED
        return around(value, error / value if value > 0 else error, self.spread.t_dof, value > 0)

    def _parameter_interval(self, name: str, group: int) -> tuple[float, float]:
        form, group = self.fit.form, 0 if name in self.fit.shared else group
        if (name, group) not in self._known:
            place = form.names.index(name)
            error = math.sqrt(abs(self.spread.covariances[group, place, place]))
            along = self._direction(np.eye(len(form.names))[place], group)
            self._known[name, group] = self._profile(form, self.fit.table, name, group, error, along)
        return self._known[name, group]

    def _direction(self, slopes: np.ndarray, group: int) -> np.ndarray:
        """How the parameters move, to first order, as the quantity with these slopes is forced up by 1."""
        with np.errstate(all="ignore"):
            moves = self.spread.covariances[group] @ slopes
            moves /= slopes @ moves
        return np.where(np.isfinite(moves), moves, 0.0)

    def _profile(
        self, form: Form, table: np.ndarray, name: str, group: int, error: float, along: np.ndarray
    ) -> tuple[float, float]:
        fit, place = self.fit, form.names.index(name)
        value, pinned = float(table[group, place]), None if name in fit.shared else group
        rows = range(len(table)) if pinned is None else [group]
        positive = value > 0 and name in form.positive
        by_factors = np.array([each in form.positive for each in form.names]) & (table[group] > 0)
        with np.errstate(all="ignore"):
            along = np.where(by_factors, along / table[group], along) * (value if positive else 1.0)
        along[[each in fit.shared and pinned is not None for each in form.names]] = 0.0
        visited, paths = [(0.0, table)], list(zip(along.tolist(), by_factors.tolist(), strict=True))
        beyond = fit.loss * (1 + 4 / max(self.spread.dof, 1))

        def refit(held: float) -> float:
            position = math.log(held / value) if positive else held - value
            # A fit further out may have left the valley, so start from the nearest one on the way here.
            inner = (each for each in visited if 0 <= each[0] / position <= 1) if position else visited
            start_at, nearest = max(inner, key=lambda each: abs(each[0]))
            best = nearest, math.inf
            for distance in (position - start_at, 0.0):
                start = nearest.copy()
                for row in rows:
                    start[row] = _moved(nearest[row].tolist(), paths, distance)
                    start[row, place] = held
                found = self.likelihood.solve(form, start, fit.shared, (pinned, name), _REFIT)
                best = found if found[1] < best[1] else best
                if best[1] < beyond + 3 * (beyond - fit.loss):
                    break
            if best[1] < math.inf:
                visited.append((position, best[0]))
            return best[1]

        if fit.loss <= self.likelihood.exact.floor and self.spread.dof > 0:
            return around(value, error, self.spread.dof, False)

        def holds_at(end: float) -> bool:
            position = math.log(end / value) if positive else end - value
            nearest = min(visited, key=lambda each: abs(each[0] - position))[1]
            return is_computable(form, self.likelihood.data, nearest)

        limits = form.bounds.get(name, _UNBOUNDED)
        return profile_interval(
            refit, value, error, fit.loss, self.spread.dof, limits, positive, self.spread.t_dof, holds_at
        )


def _moved(values: list[float], paths: list[tuple[float, bool]], distance: float) -> list[float]:
    """Each path is a slope, and whether it is that of a logarithm. For so few numbers, floats beat arrays."""
    return [
        value * math.exp(max(-250.0, min(slope * distance, 250.0)))
        if by_factors
        else value + slope * distance
        for value, (slope, by_factors) in zip(values, paths, strict=True)
    ]


def _in_terms_of(form: Form, quantity: Expr, pivot: str, named: dict[str, float]) -> Form | None:
    """The form with the symbol `pivot` standing for the quantity, if that is linear in it, or in logarithms."""
    probe = named | {pivot: 1.37 * named[pivot]}
    value = evaluate(quantity, probe)
    for solution, changed in _solutions(form, quantity, pivot):
        if abs(evaluate(solution, probe | {pivot: value}) - probe[pivot]) < 1e-7 * abs(probe[pivot]):
            return changed
    return None


@lru_cache(maxsize=512)
def _solutions(form: Form, quantity: Expr, pivot: str) -> list[tuple[Expr, Form]]:
    given, found = symbol(pivot), []
    zero, one, e = (quantity.substitute({pivot: anchor}) for anchor in (0.0, 1.0, math.e))
    for solution, positive in (
        (call("exp", call("log", given / one) / call("log", e / one)), True),
        ((given - zero) / (one - zero), False),
        (call("log", given / zero) / call("log", one / zero), True),
    ):
        signs = form.positive | {pivot} if positive else form.positive - {pivot}
        found.append(
            (
                solution,
                replace(form, expr=form.expr.substitute({pivot: solution}), positive=signs, mirrors=()),
            )
        )
    return found
