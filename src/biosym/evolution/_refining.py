"""From an evolved tree to a formula with named parameters, none of them spare."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from string import ascii_lowercase

import numpy as np

from biosym._expressions import Expr, call, number, symbol
from biosym._expressions.numbers import tidy
from biosym._fitting.formulas import Formula
from biosym._fitting.objective import Effort, Objective
from biosym._search.interface import Candidate, Task
from biosym.evolution._costs import ROUND_EXPONENT, TERM
from biosym.evolution._simplifying import simplified

_TESTS = {
    "and_": 2,
    "or_": 2,
    "nor": 2,
    "not_": 1,
    "if_then": 1,
    "if_else": 1,
}  # arguments that are true or false
STEPS = frozenset({"<", "<=", ">", ">=", *_TESTS})

_REFIT = Effort(starts=1, probes=1, steps=40, tolerance=1e-10)
_SCALE, _INTERCEPT = "#scale", "#intercept"  # no input can have these names
_SCAN = np.linspace(-1, 1, 41)


@dataclass(frozen=True)
class Refiner:
    """Works on `rows`, which are the task's or a large sample of them. `cost` prices a tree's structure."""

    task: Task
    rows: Objective
    cost: Callable[[Expr], float]
    intercept: bool

    def candidate(self, tree: Expr, trim: bool) -> Candidate:
        """The tree, scaled and fitted to all the rows. To `trim` is to try it without each parameter."""
        structure, tree = min(((self.cost(t), t) for t in (tidy(simplified(tree)), tree)), key=lambda p: p[0])
        values = {_SCALE: 1.0, _INTERCEPT: 0.0}
        if tree.is_number:
            expr = symbol(_SCALE)
        else:
            expr = _scaled(_released(_compared(tree) if ">" in self.task.operators else tree, values))
            expr, structure = (
                (expr + symbol(_INTERCEPT), structure + TERM) if self.intercept else (expr, structure)
            )
        best = self._fitted(expr, values, structure)
        if trim and best.loss < math.inf:
            for name in _thresholds(best):
                best = self._scanned(name, best)
            for name in reversed(list(best.values)):
                if name in best.values and best.expr.args:
                    best = next(self._without(name, best), best)
        if self.rows is not self.task.objective:
            best = replace(self, rows=self.task.objective)._fitted(best.expr, best.values, best.structure)
        return self._named(best)

    def _fitted(self, expr: Expr, values: Mapping[str, float], structure: float) -> Candidate:
        formula = Formula(expr, self.task.inputs)
        fits = formula.fit(self.rows, np.array([values[name] for name in formula.names]), _REFIT)
        loss, fitted = float(fits.losses[0]), dict(zip(formula.names, fits.values[0].tolist(), strict=True))
        score = self.rows.description_length(loss, len(fitted) * len(self.rows.parts), structure)
        return Candidate(expr, fitted, loss, structure, float(score))

    def _scanned(self, name: str, best: Candidate) -> Candidate:
        """With a threshold, which no slope leads to, in the middle of its best stretch on ever finer grids."""
        formula, values = Formula(best.expr, self.task.inputs), np.array(list(best.values.values()))
        column = formula.names.index(name)
        for reach in (1.0, 0.1, 0.01, 0.001):
            starts = np.tile(values, (len(_SCAN), 1))
            starts[:, column] *= 1 + reach * _SCAN
            fits = formula.fit(self.rows, starts, _REFIT._replace(steps=6))
            tied = np.flatnonzero(fits.losses <= max(fits.losses.min() * (1 + 1e-6), self.rows.floor))
            values = fits.values[tied[len(tied) // 2]]
        return self._fitted(best.expr, dict(zip(formula.names, values.tolist(), strict=True)), best.structure)

    def _without(self, name: str, best: Candidate) -> Iterator[Candidate]:
        """Better candidates that state a round number in place of this parameter.

        A term may vanish and an exponent be rounded on the evidence. Any other constant depends on the units,
        so it goes only if that loses nothing: the others make up for it, or the data are exact.
        """
        value, own = best.values[name], symbol(name)
        parent = next(node for node in best.expr.walk() if own in node.args)
        is_term, is_exponent = parent.op in ("+", "-"), parent.op == "**" and parent.args[1] == own
        nearest = round(2 * value) / 2 if abs(value) < 100 else 0
        targets = [0.0] if is_term else [1.0] if parent.op in ("*", "/") else []
        if name == _SCALE:
            targets = [1.0] * (abs(value - 1) < 1e-6)
        elif nearest and (is_exponent or abs(nearest - value) < 1e-6):
            targets.append(nearest)
        elif name != _INTERCEPT and not is_exponent and name not in _thresholds(best):
            targets.append(math.copysign(1, value))
        for target in dict.fromkeys(targets):
            extra = -TERM if target == 0 else ROUND_EXPONENT * (is_exponent and target != 1)
            rounded = tidy(simplified(best.expr.substitute({name: number(target)})))
            trial = self._fitted(rounded, best.values, best.structure + extra)
            lossless = trial.loss <= max(best.loss * (1 + 1e-6), self.rows.floor)
            if trial.score < best.score and (lossless or is_exponent or target == 0):
                yield trial

    def _named(self, candidate: Candidate) -> Candidate:
        """With parameters a, b, c ... in reading order."""
        letters = (
            letter + str(n or "") for n in count() for letter in ascii_lowercase if letter not in "eijlo"
        )
        names = dict(
            zip(candidate.values, (each for each in letters if each not in self.task.inputs), strict=False)
        )
        expr = candidate.expr.substitute({old: symbol(new) for old, new in names.items()})
        return replace(
            candidate, expr=expr, values={names[old]: value for old, value in candidate.values.items()}
        )


def _released(node: Expr, values: dict[str, float]) -> Expr:
    """With a parameter for each number, and that first in a product. Adds the numbers to `values`."""
    if node.is_number:
        values[name := f"#{len(values)}"] = node.value
        return symbol(name)
    args = node.args[::-1] if node.op == "*" and node.args[1].is_number else node.args
    return call(node.op, *(_released(arg, values) for arg in args)) if args else node


def _compared(node: Expr) -> Expr:
    """With `u > v` for a test of `u - v`."""
    args = list(map(_compared, node.args))
    for place in range(_TESTS.get(node.op, 0)):
        if args[place].op == "-":
            args[place] = call(">", *args[place].args)
    return call(node.op, *args) if args else node


def _scaled(expr: Expr) -> Expr:
    """The scale goes inside a product, to print without brackets."""
    if expr.op in ("*", "/"):
        return call(expr.op, _scaled(expr.args[0]), expr.args[1])
    return symbol(_SCALE) * expr


def _thresholds(candidate: Candidate) -> list[str]:
    steps = (node for node in candidate.expr.walk() if node.op in STEPS)
    tests = [arg for node in steps for arg in node.args[: _TESTS.get(node.op, 2)]]
    return [name for name in candidate.values if any(name in test.symbols() for test in tests)]
