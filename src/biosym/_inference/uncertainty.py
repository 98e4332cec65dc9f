"""Standard errors and intervals of a fit's parameters, and of functions of them."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any

import numpy as np

from biosym._expressions import Expr, call, evaluate, symbol
from biosym._inference import thresholds
from biosym._inference.doubts import doubts
from biosym._inference.fit import Fit
from biosym._inference.profile import Profile
from biosym._inference.significance import around, t_limit
from biosym._inference.solver import refit, solve
from biosym._inference.spread import Spread, population_spread, whole_table
from biosym._model.blocks import Blocks, cross_products, eliminate, root
from biosym._model.catalogue.variants import floors
from biosym._model.form import Form
from biosym._model.predictor import HELD, OWN, TRIAL, Predictor
from biosym._model.problem import Problem

_FEWEST_EFFECTIVE_DOF = 5.0
_DRAWS = 12
_UNBOUNDED = (-math.inf, math.inf)


class Uncertainty:
    """Quantities are formulas in the parameters, and belong to one `curve`."""

    def __init__(self, fit: Fit) -> None:
        predictor, roles = fit.predictor, fit.problem.roles
        if roles.rounded:
            freed = replace(predictor, held=predictor.held - roles.rounded)
            fit = refit(fit, predictor=freed, roles=replace(roles, rounded=frozenset()))
        self.fit = fit
        self._known: dict[tuple[str, int], tuple[float, float]] = {}

    @cached_property
    def _curvature(self) -> tuple[np.ndarray, Blocks]:
        return _curvature(self.fit, self.fit.table)

    @cached_property
    @np.errstate(all="ignore")  # a variance that overflows is as good as infinite
    def spread(self) -> Spread:
        if self.fit.population:
            return population_spread(self.fit)
        fit, noise, blocks = self.fit, self.fit.likelihood.noise, self._curvature[1]
        dof, rho = fit.dof + self._idle, noise.correlation
        variance = fit.working.squares / dof if dof > 0 else math.inf
        t_dof = min(dof, max(dof * (1 - rho) / (1 + rho), _FEWEST_EFFECTIVE_DOF))
        if noise.fixed_scale:
            variance, t_dof = 1.0, math.inf
        if fit.problem.data.subjects and not fit.count:
            table = whole_table(fit)
            none = np.zeros((*table.shape, table.shape[1]))
            return Spread(table, none, none[:, :, :0], variance, dof, t_dof)
        scale = variance if t_dof > 0 else 1.0
        links = blocks.links @ root(scale * blocks.common) if blocks.common.size else blocks.links
        covariances = scale * blocks.within + links @ links.mT
        return Spread(fit.table, covariances, links, variance, dof, t_dof, doubts=tuple(doubts(fit, blocks)))

    @property
    def _idle(self) -> int:
        """How many of the fitted values only make up for others, and so cost no degree of freedom."""
        if not self.undetermined:
            return 0
        places = [self.fit.predictor.names.index(name) for name in self.undetermined]
        moments = self._curvature[0].sum(axis=0)[np.ix_(places, places)]
        scales = np.sqrt(moments.diagonal()) + 1e-150
        sizes = np.linalg.eigvalsh(np.nan_to_num(moments / scales / scales[:, None]))
        return int(np.count_nonzero(sizes < 1 / thresholds.REDUNDANT))

    @cached_property
    def raised(self) -> "Uncertainty | None":
        """Of the same law with a baseline, unless the data have shown that to be next to nothing."""
        fit, form, naming = self.fit, self.fit.predictor, self.fit.naming
        if not naming or not naming.raised or fit.dof < 2 or fit.is_exact or not isinstance(form, Form):
            return None
        wider = _raised(form, naming.raised, tuple(floors(naming.key, fit.problem.data).items()))
        [name] = set(wider.names) - set(form.names)
        columns = form.named(fit.table.T) | {name: np.zeros(len(fit.table))}
        roles = replace(
            fit.problem.roles, shared=(*fit.problem.roles.shared, name) if len(fit.table) > 1 else ()
        )
        problem = replace(fit.problem, predictor=wider, naming=None, roles=roles)
        found = Uncertainty(solve(problem, np.column_stack([columns[each] for each in wider.names]), TRIAL))
        if not found.fit.loss < math.inf:
            return None
        values, _, errors = found.spread.linearised(symbol(name), wider.names)
        furthest = abs(values[0]) + t_limit(found.spread.t_dof) * errors[0]
        return None if furthest < thresholds.NEXT_TO_NOTHING * np.ptp(fit.problem.data.y) else found

    @cached_property
    @np.errstate(all="ignore")
    def undetermined(self) -> list[str]:
        """Parameters whose effect the other values can undo, whatever they are, as with `a` and `b` in `a*b*x`.

        One that is redundant only at the fit, as a Km far above every reading is, may still have a bound.
        """
        fit, predictor = self.fit, self.fit.predictor
        suspects = _redundant(fit.problem, *self._curvature)
        if suspects.any():
            tables = np.clip(predictor.draws(fit.problem.data, fit.table, _DRAWS), *predictor.limits)
            tables = [each for each in tables if np.isfinite(predictor.means(fit.problem.data, each)).all()]
            votes = [_redundant(fit.problem, *_curvature(fit, table)) for table in tables]
            # At some values one of them hardly counts in the product, and so seems to be determined.
            suspects &= np.mean([suspects, *votes], axis=0) > 0.75
        # A bound on one of them, other than its sign, bounds the rest too.
        ends = predictor.limits[:, suspects]
        if np.any(np.isfinite(ends) & (ends != 0)):
            return []
        return [name for name, suspect in zip(predictor.parameters, suspects, strict=False) if suspect]

    @cached_property
    def run_off(self) -> set[str]:
        """With subjects there is no profile, so nothing bounds the values of a fit that has run down a valley."""
        predictor = self.fit.predictor
        if not self.fit.population:
            return set()
        names = set(compress(predictor.names, _redundant(self.fit.problem, *self._curvature)))
        if names - set(self.undetermined):
            names |= set(predictor.free) - set(predictor.linear)
        return names

    @cached_property
    def is_profiled(self) -> bool:
        """Otherwise intervals are first-order."""
        return not (self.fit.problem.data.subjects or self.fit.predictor.is_costly(self.fit.table))

    def interval(self, quantity: Expr, curve: int) -> tuple[float, float]:
        """A simplification that the data have not established does not narrow it."""
        low, high = self.own_interval(quantity, curve)
        if low < high and self.raised:
            wider = self.raised.interval(quantity, curve)
            return min(low, wider[0]), max(high, wider[1])
        return low, high

    def own_interval(self, quantity: Expr, curve: int) -> tuple[float, float]:
        """By profile likelihood, unless the quantity cannot be solved for any one parameter."""
        fit, predictor = self.fit, self.fit.predictor
        named, slots = fit.named(curve), predictor.named(fit.problem.slots[curve])
        free = [name for name in quantity.symbols() if slots[name] != HELD]
        if not free:
            return (float(evaluate(quantity, named)),) * 2
        if quantity.is_symbol:
            return self._parameter_interval(quantity.name, curve)
        if len(free) == 1:
            ends = self._parameter_interval(free[0], curve)
            if mapped := _through(quantity, named, free[0], ends):
                return mapped
        values, slopes, errors = self.spread.linearised(quantity, predictor.names)
        value, error = float(values[curve]), float(errors[curve])
        columns = named if len(fit.table) == 1 else predictor.named(fit.table.T)
        for pivot in [name for name in free if name not in fit.problem.roles.shared] or free:
            movable = pivot not in predictor.bounds and set(free) <= set(predictor.parameters)
            if movable and (changed := _in_terms_of(predictor, quantity, pivot, columns)):
                return self.in_place_of(pivot, changed, values, slopes, curve)
        widening = self.spread.widening(slopes[curve], curve)
        if not math.isfinite(value):
            return _UNBOUNDED
        return around(value, widening * (error / value if value > 0 else error), self.spread.t_dof, value > 0)

    def in_place_of(
        self, pivot: str, changed: Predictor, values: np.ndarray, slopes: np.ndarray, curve: int
    ) -> tuple[float, float]:
        """The interval of a quantity that `changed` calls `pivot`, from its values and slopes on every curve."""
        predictor, moves = self.fit.predictor, self._moves(slopes[curve], curve)
        table, place = self.fit.table.copy(), predictor.names.index(pivot)
        table[:, place], moves[:, place] = values, (moves * slopes).sum(axis=1)
        order = [predictor.names.index(name) for name in changed.names]
        table, moves = table.take(order, axis=1), moves.take(order, axis=1)
        with np.errstate(all="ignore"):
            variance = abs(slopes[curve] @ self.spread.covariances[curve] @ slopes[curve])
        error = math.sqrt(variance) if variance < math.inf else math.inf
        problem, widening = (
            replace(self.fit.problem, predictor=changed),
            self.spread.widening(slopes[curve], curve),
        )
        return self._profile(problem, table, pivot, curve, error, widening, moves)

    def _parameter_interval(self, name: str, curve: int) -> tuple[float, float]:
        fit, place = self.fit, self.fit.predictor.names.index(name)
        slots = fit.problem.slots[:, place]
        curve = curve if slots[curve] == OWN else int(np.argmax(slots == slots[curve]))
        if (name, curve) not in self._known:
            error = math.sqrt(abs(self.spread.covariances[curve, place, place]))
            slopes = np.zeros(fit.table.shape[1])
            slopes[place] = 1.0
            widening, moves = self.spread.widening(slopes, curve), self._moves(slopes, curve)
            self._known[name, curve] = self._profile(
                fit.problem, fit.table, name, curve, error, widening, moves
            )
        return self._known[name, curve]

    @np.errstate(all="ignore")
    def _moves(self, slopes: np.ndarray, curve: int) -> np.ndarray:
        """How the table moves, to first order, as the quantity with these slopes is forced up by 1 on a curve."""
        links = self.spread.links
        moves = links @ (slopes @ links[curve])
        moves[curve] = self.spread.covariances[curve] @ slopes
        moves /= slopes @ moves[curve]
        return np.where(np.isfinite(moves), moves, 0.0)

    @np.errstate(all="ignore")
    def _profile(
        self,
        problem: Problem,
        table: np.ndarray,
        name: str,
        curve: int,
        error: float,
        widening: float,
        moves: np.ndarray,
    ) -> tuple[float, float]:
        fit, spread, predictor = self.fit, self.spread, problem.predictor
        place = predictor.names.index(name)
        value, limits = float(table[curve, place]), predictor.bounds.get(name, _UNBOUNDED)
        positive = bool(value > 0 and predictor.by_factors[place])
        if name in self.undetermined and predictor is fit.predictor:  # or else it stands for a quantity
            return max(limits[0], 0.0) if positive else limits[0], limits[1]
        if (
            fit.loss <= fit.likelihood.floor
            and 0 < spread.t_dof < math.inf
            and error <= 1e-3 * max(abs(value), 1e-9)
        ):
            return around(value, error, spread.dof, False)
        if fit.likelihood.counted:
            variance = spread.variance
        elif fit.likelihood.noise.fixed_scale:
            variance = 1.0
        else:
            variance = max(fit.loss, fit.likelihood.floor) / max(spread.dof, 1)
        profile = Profile(
            problem,
            table,
            curve,
            name,
            moves,
            fit.loss,
            variance * widening**2,
            spread.t_dof,
            self._is_stranded,
        )
        # A step of one standard error could leap the values near 0 that the data rule out, as for a large Km.
        vague = not positive and error > value > 0 and name not in predictor.linear
        if vague and (ends := profile.interval(error * widening, True))[0] > 0:
            return ends
        return profile.interval(error * widening, positive)

    @cached_property
    def _is_stranded(self) -> bool:
        errors = np.sqrt(np.abs(self.spread.covariances.diagonal(axis1=1, axis2=2)))
        return bool(
            (errors > thresholds.RUNAWAY_ERROR * self.fit.table)[:, self.fit.predictor.by_factors].any()
        )


@np.errstate(all="ignore")
def _curvature(fit: Fit, table: np.ndarray) -> tuple[np.ndarray, Blocks]:
    problem = fit.problem
    moments = cross_products(problem.linear_terms(table, fit.working.objective)[:, :-1], problem.data.edges)
    return moments, eliminate(moments, problem.slots)


def _redundant(problem: Problem, moments: np.ndarray, blocks: Blocks) -> np.ndarray:
    """For each name: whether the others make up for it on every curve."""
    slots, alone = problem.slots, moments.diagonal(axis1=1, axis2=2)
    alone = np.where(slots == OWN, alone, alone.sum(axis=0))
    inflation = alone * blocks.covariances().diagonal(axis1=1, axis2=2)
    return np.asarray(((slots != HELD) & ((alone == 0) | (inflation > thresholds.REDUNDANT))).all(axis=0))


@np.errstate(all="ignore")
def _through(
    quantity: Expr, named: dict[str, float], name: str, ends: tuple[float, float]
) -> tuple[float, float] | None:
    """The quantity at the ends of its one parameter's interval, unless it has a pole or a turn between them."""
    value, (low, high) = named[name], ends
    reach = 1e3 * (abs(value) or 1.0)
    between = np.linspace(max(low, value - reach), min(high, value + reach), 9)
    found = evaluate(quantity, named | {name: np.sort([low, value, high, *between])})
    steps = np.diff(found)
    if np.isnan(found).any() or ((steps > 0).any() and (steps < 0).any()):
        return None
    return float(found.min()), float(found.max())


def _in_terms_of(predictor: Predictor, quantity: Expr, pivot: str, named: dict[str, Any]) -> Predictor | None:
    """With the symbol `pivot` as the quantity, if on every curve that is linear in it, or in logarithms."""
    # Beside a value that has all but vanished, a wrong solution would pass; so the last probe has none.
    probe = {name: np.append(named[name], 0.3 + 0.07 * i) for i, name in enumerate(quantity.symbols())}
    probe[pivot] *= 1.37
    value = evaluate(quantity, probe)
    for solution, changed in _solutions(predictor, quantity, pivot):
        agrees = abs(evaluate(solution, probe | {pivot: value}) - probe[pivot]) < 1e-7 * abs(probe[pivot])
        if agrees[:-1].all() and (agrees[-1] or not np.isfinite(value[-1])):
            return changed
    return None


@lru_cache(maxsize=256)
def _raised(form: Form, expr: Expr, bounds: tuple[tuple[str, tuple[float, float]], ...]) -> Form:
    return replace(form, expr=expr, bounds={**dict(bounds), **form.bounds}, mirrors=())


@lru_cache(maxsize=512)
def _solutions(predictor: Predictor, quantity: Expr, pivot: str) -> list[tuple[Expr, Predictor]]:
    given, found = symbol(pivot), []
    zero, one, e = (quantity.substitute({pivot: anchor}) for anchor in (0.0, 1.0, math.e))
    for solution, positive in (
        (call("exp", call("log", given / one) / call("log", e / one)), True),
        ((given - zero) / (one - zero), False),
        (call("log", given / zero) / call("log", one / zero), True),
    ):
        signs = predictor.positive | {pivot} if positive else predictor.positive - {pivot}
        found.append((solution, predictor.rewritten({pivot: solution}, signs)))
    return found
