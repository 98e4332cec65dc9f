"""From an evolved tree to a formula with named parameters, none of them spare."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from biosym._expressions import Expr, call, number, symbol
from biosym._expressions.expanding import times
from biosym._expressions.names import lettered
from biosym._expressions.numbers import tidy
from biosym._expressions.simplifying import simplified
from biosym._model.formulas import Formula
from biosym._model.objective import Effort, Objective
from biosym._search.evolution.costs import ROUND_EXPONENT, TERM
from biosym._search.interface import Candidate, Task
from biosym._search.refitting import fitted

# How many of an operator's arguments are true or false.
_TESTS = {"and_": 2, "or_": 2, "nor": 2, "not_": 1, "if_then": 1, "if_else": 1}
STEPS = frozenset({"<", "<=", ">", ">=", *_TESTS})

_EXPONENTIAL = frozenset({"exp", "+", "*", "/"})
_GLANCE = Effort(starts=1, probes=1, steps=6, tolerance=1e-10)
_SCALE, _INTERCEPT = "#scale", "#intercept"  # no input can have these names
_SCAN = np.linspace(-1, 1, 41)


@dataclass(frozen=True)
class Refiner:
    """Works on `rows`, which are the task's or a large sample of them. `cost` prices a tree's structure."""

    task: Task
    rows: Objective
    cost: Callable[[Expr], float]
    intercept: bool

    def candidates(self, tree: Expr, trim: bool) -> list[Candidate]:
        """The tree, scaled and fitted to all the rows. To `trim` is to try it without each parameter."""
        spellings = [min(tidy(simplified(tree)), tree, key=self.cost)]
        if trim and _EXPONENTIAL.issubset(self.task.operators):
            spellings.append(simplified(_with_exp(spellings[0])))
        return [self._refined(each, trim) for each in dict.fromkeys(spellings)]

    def _refined(self, tree: Expr, trim: bool) -> Candidate:
        structure = self.cost(tree)
        values = {_SCALE: 1.0, _INTERCEPT: 0.0}
        if tree.is_number:
            expr = symbol(_SCALE)
        else:
            released = _released(_compared(tree) if ">" in self.task.operators else tree, values)
            expr = times(symbol(_SCALE), released)
            if self.intercept:
                expr, structure = expr + symbol(_INTERCEPT), structure + TERM
        best = self._fitted(expr, values, structure)
        if trim and best.loss < math.inf:
            for name in _thresholds(best):
                best = self._scanned(name, best)
            for name in reversed(list(best.values)):
                if name in best.values and best.expr.args:
                    best = next(self._without(name, best), best)
        expr, values = lettered(best.expr, best.values, self.task.inputs)
        if self.rows is self.task.objective:
            return replace(best, expr=expr, values=values)
        return fitted(expr, values, best.structure, self.task)

    def _fitted(self, expr: Expr, values: Mapping[str, float], structure: float) -> Candidate:
        return fitted(expr, values, structure, replace(self.task, objective=self.rows))

    def _scanned(self, name: str, best: Candidate) -> Candidate:
        """With a threshold, which no slope leads to, in the middle of its best stretch on ever finer grids."""
        formula, values = Formula(best.expr, self.task.inputs), np.array(list(best.values.values()))
        column = formula.names.index(name)
        for reach in (1.0, 0.1, 0.01, 0.001):
            starts = np.tile(values, (len(_SCAN), 1))
            starts[:, column] *= 1 + reach * _SCAN
            fits = formula.fit(self.rows, starts, _GLANCE)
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
        is_exponent = parent.op == "**" and parent.args[1] == own
        nearest = round(2 * value) / 2 if abs(value) < 100 else 0
        targets = {"+": [0.0], "-": [0.0], "*": [1.0], "/": [1.0]}.get(parent.op, [])
        if name == _SCALE:
            targets = [1.0] if abs(value - 1) < 1e-6 else []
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


def _with_exp(node: Expr, is_root: bool = True) -> Expr:
    """With its other spellings of an exponential written out, since a formula costs what its cheapest one does.

    At the root, the scale and the intercept make up the rest of tanh.
    """
    args = [_with_exp(arg, False) for arg in node.args]
    if node.op == "**" and args[0].is_number and args[0].value > 0:
        return call("exp", math.log(args[0].value) * args[1])
    if node.op == "tanh" and is_root:
        return 1 / (1 + call("exp", -2 * args[0]))
    return call(node.op, *args) if args else node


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


def _thresholds(candidate: Candidate) -> list[str]:
    steps = (node for node in candidate.expr.walk() if node.op in STEPS)
    tests = [arg for node in steps for arg in node.args[: _TESTS.get(node.op, 2)]]
    return [name for name in candidate.values if any(name in test.symbols() for test in tests)]
