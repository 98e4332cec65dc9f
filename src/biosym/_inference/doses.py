"""The dose at which a law reaches a response, or a share of its full effect."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache, partial, reduce
from operator import add, mul
from typing import Literal, NamedTuple

import numpy as np

from biosym._errors import InputError
from biosym._expressions import Expr, call, evaluate, number, symbol
from biosym._expressions.derivatives import jacobian
from biosym._expressions.solving import isolate
from biosym._inference import estimates
from biosym._inference.parameter import Interval, NeverReached, Parameter
from biosym._inference.significance import t_limit
from biosym._inference.spread import Spread
from biosym._inference.summary import Summary
from biosym._inference.thresholds import RUN_OFF
from biosym._inference.uncertainty import Uncertainty
from biosym._model.form import Form
from biosym._model.formulas import split_linear
from biosym._model.grids import by_rank
from biosym._model.inverse import invert
from biosym._model.problem import Derived
from biosym._model.scales import is_log, rescaled
from biosym._model.units.quantities import unit

_DOSE = " dose"  # no user's symbol has a space
_FACTORS = np.geomspace(1, 1e280, 400)
_SETTLED = 1e-9  # of the curve's size
_GRID = 96


class Target(NamedTuple):
    """A `percent` of the way between the plateaus, a `response`, or a `remainder` of the undosed response in %."""

    kind: Literal["percent", "response", "remainder"]
    value: float

    @property
    def name(self) -> str:
        return f"dose_at_{self.value:g}" + ("_percent" if self.kind == "percent" else "")

    @property
    def meaning(self) -> str:
        return {
            "percent": f"input with {self.value:g}% of the full effect",
            "response": f"input at which the response is {self.value:g}",
            "remainder": f"input that leaves {self.value:g}% of the response",
        }[self.kind]


def dose_at(summary: Summary[Form], target: Target) -> Parameter:
    """For a law in one input. If that holds logarithms, the result is the dose itself, as an EC50 is."""
    if summary.verdict == "no_effect":
        return Parameter(math.nan, meaning=target.meaning)
    if summary.curve is None:
        return _typical(summary, target)
    [(name, column)], data = summary.inputs.items(), summary.data
    scale, tested = data.meaning.x_scale(column), data.X[summary.rows, data.inputs.index(name)]
    if is_log(scale):
        tested = evaluate(rescaled(symbol(name), scale, "linear"), {name: tested})
    question = _Question(name, scale, target, tested, float(tested.min()), float(tested.max()))
    crossing = _Crossing(question, summary.predictor, summary.table[summary.curve])
    if math.isnan(crossing.dose):
        found: Parameter = NeverReached(
            math.nan, interval=partial(crossing.bound, summary.spread, summary.curve), meaning=target.meaning
        )
    else:
        found = summary.estimate(Derived(crossing.nearby, target.meaning), crossing.dose)
        if summary.fit and not data.subjects:
            profile = partial(_interval, summary.uncertainty, crossing, summary.curve)
            found = Parameter(found.value, partial(getattr, found, "stderr"), profile, target.meaning)
        found.extrapolated = not question.lowest <= crossing.dose <= question.highest
    found.unit = unit(symbol(name), summary.predictor, summary.values, data, is_log(scale))
    return found


def _typical(summary: Summary[Form], target: Target) -> Parameter:
    """Over the groups that reach it."""
    every = [dose_at(group, target) for group in summary.groups.values()]
    reached = [each for each in every if not math.isnan(each.value)]
    if not reached:
        return next((each for each in every if isinstance(each, NeverReached)), every[0])
    values, errors = np.array([(each.value, each.stderr) for each in reached]).T
    if len(reached) > 1 and np.allclose(values, values[0], rtol=1e-7, atol=0):
        return reached[0]
    factors = bool((values > 0).all())
    value = estimates.typical(values, factors)
    outside = all(each.extrapolated for each in reached)
    spread = estimates.between_groups(value, values, errors, factors)
    return Parameter(value, *spread, target.meaning, outside, reached[0].unit)


class _Question(NamedTuple):
    input: str
    scale: str
    target: Target
    tested: np.ndarray  # as doses
    lowest: float
    highest: float


class _Crossing:
    """Where one curve meets its target, which is where `gap`, a formula in the parameters and the dose, is 0."""

    def __init__(self, question: _Question, form: Form, row: np.ndarray) -> None:
        self.question, self.form, self.named = question, form, form.named(row.tolist())
        self.law = _in_doses(form, question.input, question.scale)
        self.level = self._level()
        self.gap, self._root = _equation(self.law, self.level)
        self.dose = float(evaluate(self._root, self.named)) if self._root else math.nan
        # A formula may give only one of two roots, and then the tested range says which is meant.
        if not question.lowest <= self.dose <= question.highest or question.lowest < 0:
            self._root = None
            self.dose = invert(self._at, evaluate(self.level, self.named), question.tested)

    def _at(self, doses: np.ndarray) -> np.ndarray:
        return evaluate(self.law, self.named | {_DOSE: doses})

    def _level(self) -> Expr:
        kind, value = self.question.target
        if kind == "response":
            return number(value)
        reach = max(self.question.highest, -self.question.lowest)
        end = self._plateau(reach * _FACTORS) if kind == "percent" else None
        # A sigmoid in time or voltage has its other plateau far to the left, and not at 0.
        start = self._plateau(-reach * _FACTORS) if end and not is_log(self.question.scale) else None
        if not start or self._alike(start, end):
            start = self._limit(0.0) or self._plateau(reach / _FACTORS)
        if start and kind == "remainder":
            return value / 100 * start
        if not start or not end or self._alike(start, end):
            raise InputError(
                "This law does not go from one plateau to another, so it has no full effect. Give a response."
            )
        return start + value / 100 * (end - start)

    @cached_property
    def size(self) -> float:
        return float(np.nanmax(np.abs(self._at(self.question.tested))))

    def _alike(self, one: Expr, other: Expr | None) -> bool:
        return (
            other is not None and abs(float(evaluate(one - other, self.named))) < 1e3 * _SETTLED * self.size
        )

    @np.errstate(all="ignore")
    def _plateau(self, doses: np.ndarray) -> Expr | None:
        """The law's limit along these doses, as a formula in the parameters, if it has one."""
        values = self._at(doses)
        # Where the arithmetic gives out, as in x/(1 + x**9), the values stop meaning anything.
        settled = np.flatnonzero(np.abs(values[8:] - values[:-8]) < _SETTLED * self.size)
        settled = settled[settled >= np.nan_to_num(np.abs(np.diff(values[:60]))).argmax()]
        return self._limit(float(doses[settled[0] + 8])) if len(settled) else None

    def _limit(self, dose: float) -> Expr | None:
        value, slopes = jacobian(self.law, self.named | {_DOSE: dose}, self.form.names)
        if not math.isfinite(value):
            return None
        counts = [round(slope) for slope in slopes.tolist()]
        if np.abs(slopes - counts).max() > 1e-6:
            return self.law.substitute({_DOSE: dose})
        # Most are a parameter or a sum of some, and in that form they leave the others free to be solved for.
        rest = float(value) - sum(map(mul, counts, self.named.values()))
        rest = float(f"{rest:.9g}") if rest and abs(rest) > 1e3 * _SETTLED * self.size else 0.0
        return _sum_of(tuple(self.form.names), tuple(counts), rest)

    @cached_property
    @np.errstate(all="ignore")
    def slopes(self) -> np.ndarray:
        """Of the dose, in each parameter."""
        slopes = jacobian(self.gap, self.named | {_DOSE: self.dose}, [*self.form.names, _DOSE])[1]
        return np.asarray(-slopes[:-1] / slopes[-1] if slopes[-1] else 0 * slopes[:-1])

    @property
    def nearby(self) -> Expr:
        """A formula in the parameters with the dose's value and slopes."""
        if self._root:
            return self._root
        slopes = {name: slope for name, slope in self.form.named(self.slopes).items() if slope}
        if self.question.lowest < 0 or not self.dose > 0:
            moves = (slope * (symbol(name) - self.named[name]) for name, slope in slopes.items())
            return reduce(add, moves, number(self.dose))
        factors = []
        for name, slope in slopes.items():
            value, power = self.named[name], slope / self.dose
            if value > 0 and name not in self.form.linear:
                factors.append((symbol(name) / value) ** (power * value))
            else:
                factors.append(call("exp", power * (symbol(name) - value)))
        return reduce(mul, factors, number(self.dose))

    def bound(self, spread: Spread, curve: int) -> Interval:
        """For a target that is never reached: it lies beyond the doses at which the band stays clear of it."""
        doses = by_rank(self.question.tested, _GRID)
        gaps, slopes = jacobian(self.gap, self.named | {_DOSE: doses}, self.form.names)
        errors = np.sqrt(np.abs(np.einsum("ni,ij,nj->n", slopes, spread.covariances[curve], slopes)))
        unclear = np.flatnonzero(~(np.abs(gaps) > t_limit(spread.t_dof) * errors))
        return float(doses[max(unclear[0] - 1, 0) if len(unclear) else -1]), math.inf

    def is_solved(self, pivot: str, solution: Expr) -> bool:
        """One that has no say in where the curve crosses, as a plateau has none in an ED50, comes out as 0/0."""
        found, wanted = float(evaluate(solution, self.named | {_DOSE: self.dose})), self.named[pivot]
        return math.isclose(found, wanted, rel_tol=1e-5) or abs(found - wanted) < 1e-9 * self.size

    def pivots(self) -> list[tuple[str, Expr]]:
        """Parameters that the dose could take the place of, each as a formula in it, the best first."""
        plateaus, others = _solutions(self.form, self.law, self.level)
        pulls = self.form.named(np.abs(self.slopes).tolist())
        # A plateau can put the curve through any point, so its profile meets no edge.
        return [*sorted(plateaus.items(), key=lambda each: -pulls[each[0]]), *others.items()]


# The curves of a batch ask the same of one form, so the formulas are kept.
@lru_cache(maxsize=256)
def _equation(law: Expr, level: Expr) -> tuple[Expr, Expr | None]:
    return law - level, isolate(law, _DOSE, level)


@lru_cache(maxsize=256)
def _sum_of(names: tuple[str, ...], counts: tuple[int, ...], rest: float) -> Expr:
    terms = [count * symbol(name) for name, count in zip(names, counts, strict=True) if count]
    return reduce(add, terms, number(rest))


@lru_cache(maxsize=256)
def _solutions(form: Form, law: Expr, level: Expr) -> tuple[dict[str, Expr], dict[str, Expr]]:
    """For those parameters that enter linearly, and for those that stand in the law once."""
    splits = {name: split_linear(law - level, [name]) for name in form.linear}
    isolated = {
        name: isolate(law, name, level) for name in (*form.paces, *form.free) if name not in form.held
    }
    return (
        {name: -parts[""] / parts[name] for name, parts in splits.items() if parts and "" in parts},
        {name: solution for name, solution in isolated.items() if solution},
    )


@lru_cache(maxsize=256)
def _in_doses(form: Form, name: str, scale: str) -> Expr:
    return form.expr.substitute({name: rescaled(symbol(_DOSE), "linear", scale)})


def _interval(uncertainty: Uncertainty, known: _Crossing, curve: int) -> Interval:
    """A baseline that the data have not ruled out may move the dose, or put the target out of reach."""
    low, high = _profiled(uncertainty, known, curve)
    if uncertainty.raised:
        wider = _profiled(uncertainty.raised, known, curve)
        low, high = min(low, wider[0]), max(high, wider[1])
    # So far beyond the doses, an end is set by the law's tail and not by any reading.
    return low, math.inf if high > RUN_OFF * known.question.highest > known.dose else high


def _profiled(uncertainty: Uncertainty, known: _Crossing, curve: int) -> Interval:
    fit, question = uncertainty.fit, known.question
    if fit.predictor is known.form and len(fit.table) == 1:
        every = [known]
    else:
        every = [_Crossing(question, fit.predictor, row) for row in fit.table]
    own, doses = every[curve], np.array([each.dose for each in every])
    if math.isnan(own.dose):
        return own.bound(uncertainty.spread, curve)
    for pivot, solution in own.pivots():
        if pivot in fit.problem.roles.shared and not np.ptp(doses) < 1e-7 * abs(own.dose):
            continue
        if all(each.is_solved(pivot, solution) for each in every):
            changed = _with_dose_as(own.form, pivot, solution, question.lowest >= 0 < min(doses.tolist()))
            slopes = np.array([each.slopes for each in every])
            return uncertainty.in_place_of(pivot, changed, doses, slopes, curve)
    return uncertainty.own_interval(own.nearby, curve)


@lru_cache(maxsize=256)
def _with_dose_as(form: Form, pivot: str, solution: Expr, positive: bool) -> Form:
    signs = form.positive | {pivot} if positive else form.positive - {pivot}
    changed = form.rewritten({pivot: solution.substitute({_DOSE: symbol(pivot)})}, signs)
    return replace(changed, bounds={name: ends for name, ends in form.bounds.items() if name != pivot})
