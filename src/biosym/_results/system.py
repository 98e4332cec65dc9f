"""What users get back: thin fronts over the records."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from biosym._errors import unknown_name
from biosym._expressions import Expr, evaluate, to_sympy, to_text
from biosym._expressions.numbers import tidy
from biosym._inference.verdicts import Verdict
from biosym._model.dynamics.records import Study, SystemFit
from biosym._model.dynamics.simulation import simulate
from biosym._model.units.parameters import rate_unit
from biosym._results.inputs import bind
from biosym._results.output import SystemOutput
from biosym._results.parameter import Parameter
from biosym._support.wording import some

_RUNS_LISTED = 6


class Findings(NamedTuple):
    """What a search found beside its best. `weights` go with `rivals`."""

    front: Sequence[SystemFit]
    rivals: Sequence[SystemFit]
    weights: Sequence[float]
    verdict: Verdict


class System(SystemOutput, Mapping[str, "Equation"]):
    """Fitted differential equations. `system[state]` is that state's equation."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, fit: SystemFit, study: Study, findings: Findings) -> None:
        self._fit, self._study, self._findings = fit, study, findings
        self._courses = study.courses

    def __getitem__(self, state: str) -> Equation:
        for index, names in enumerate(zip(self._courses.states, self._courses.columns, strict=False)):
            if state in names or state == index:
                return Equation(self, index)
        raise KeyError(str(unknown_name("state", state, self)))

    def __iter__(self) -> Iterator[str]:
        return iter(self._courses.states)

    def __len__(self) -> int:
        return len(self._courses.states)

    @property
    def name(self) -> str | None:
        """The textbook's name for these equations, if they have one."""
        return self._fit.name

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Those of all the equations. One that occurs in several is one parameter."""
        from biosym._model.dynamics.estimating import interval

        fit, courses = self._fit, self._courses
        rates = dict(zip(courses.states, fit.exprs, strict=True))
        columns = dict(zip(courses.variables, courses.columns, strict=True))
        columns |= dict(zip(courses.variables, courses.headers, strict=False))
        return {
            name: Parameter(
                value,
                math.sqrt(variance),
                partial(interval, self._study, fit, name),
                fit.meanings.get(name, ""),
                unit=rate_unit(name, rates, fit.values, columns, courses.time),
            )
            for (name, value), variance in zip(fit.values.items(), np.diag(fit.covariance), strict=True)
        }

    @property
    def initial(self) -> dict[str, dict[str, float]]:
        """For each run, each state's fitted value at the run's first time. Runs without labels count from "1"."""
        return {
            run: dict(zip(self, values, strict=True))
            for run, values in zip(self._courses.runs, self._fit.initial.tolist(), strict=True)
        }

    @property
    def rmse(self) -> float:
        """The root mean squared error of whole simulated runs, over all readings, unweighted."""
        counts = self._courses.seen.sum(axis=0)
        return math.hypot(*np.nan_to_num(self._fit.rmse, posinf=math.inf) * np.sqrt(counts / counts.sum()))

    @property
    def complexity(self) -> int:
        """The number of operators, variables and constants in all the formulas."""
        return self._fit.complexity

    @property
    def noise(self) -> str:
        """The kind of noise that the fit assumed."""
        return self._study.noise.kind

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed about the data, and which rows were left out."""
        strays = [
            f"{state} at {time:g}{f' in run {run}' * (len(self.initial) > 1)}"
            for run, time, state in self.outliers
        ]
        listed = some(strays, 8)
        notes = [f"Outliers, left out of the fit: {listed}."] * bool(strays)
        if (carry := self._study.noise.carry.max()) > 0:
            notes.append(
                f"The errors are correlated in time (up to {carry:.2f}); the intervals allow for that."
            )
        return (*self._courses.notes, *self._study.notes, *notes)

    @property
    def outliers(self) -> list[tuple[str, float, str]]:
        """The run, the time and the state of each gross outlier. They count in `rmse`, but do not bend the fit."""
        courses = self._courses
        rows, states = np.nonzero(courses.seen & (self._study.noise.weights == 0))
        return [
            (courses.runs[courses.run_of[row]], float(courses.times[row]), courses.states[state])
            for row, state in zip(rows, states, strict=True)
        ]

    @cached_property
    def front(self) -> list[System]:
        """Systems from the simplest on, each fitting better than the last. The best is among them."""
        return [self._sibling(fit) for fit in self._findings.front]

    @cached_property
    def rivals(self) -> list[System]:
        """The distinct forms that the data cannot rule out, the best first."""
        return [self._sibling(fit) for fit in self._findings.rivals]

    @property
    def weight(self) -> float:
        """This form's share of the belief among the rivals, or 0 if it is not one of them."""
        return dict(zip(self._findings.rivals, self._findings.weights, strict=True)).get(self._fit, 0.0)

    @property
    def verdict(self) -> Verdict:
        return self._findings.verdict

    def _sibling(self, fit: SystemFit) -> System:
        return self if fit is self._fit else System(fit, self._study, self._findings)

    def simulate(self, x0: Any, t: Any, inputs: Mapping[str, Any] | None = None) -> np.ndarray:
        """The states at the times `t`, a row for each, starting from `x0` at the earliest. NaN after a blow-up.

        x0: a value for each state, in order or by name.
        inputs: for each input that the equations use, a number, a value for each time, or a function of time.
        """
        exprs = [expr.substitute(self._fit.values) for expr in self._fit.exprs]
        return simulate(exprs, self._courses, x0, t, inputs)

    def summary(self) -> str:
        """The formulas on one line."""
        return self._fit.summary(self._courses.states)

    def __repr__(self) -> str:
        clock = self._courses.time if self._courses.time.isidentifier() else "t"
        lines = [self.name] if self.name else []
        lines += [
            f"  {_change(state)}/{_change(clock)} = {equation.formula}" for state, equation in self.items()
        ]
        width = max(map(len, self.parameters), default=0)
        lines += [
            f"  {name:<{width}}  {each!r}{f' {each.unit}' * bool(each.unit)}  {each.meaning}".rstrip()
            for name, each in self.parameters.items()
        ]
        for run, values in list(self.initial.items())[:_RUNS_LISTED]:
            label = f" in run {run}" if len(self.initial) > 1 else ""
            lines.append(
                f"Initial values{label}: " + ", ".join(f"{state} {x:.4g}" for state, x in values.items())
            )
        if len(self.initial) > _RUNS_LISTED:
            lines.append(f"The other {len(self.initial) - _RUNS_LISTED:,} runs are in `initial`.")
        lines.append(f"rmse {self.rmse:.4g}, {self.noise} noise, {self._courses.seen.sum():,} readings")
        if self is self.rivals[0]:
            lines.append(str(self.verdict))
            for rival in self.rivals if len(self.rivals) > 1 else ():
                lines.append(
                    f"  {rival.weight:>4.0%}  {rival.summary()}{f'  ({rival.name})' * bool(rival.name)}"
                )
        return "\n".join([*lines, *self.notes])


class Equation:
    """One state's rate of change."""

    def __init__(self, system: System, index: int) -> None:
        self._system, self._index, self._courses = system, index, system._courses
        self._expr, self._values = system._fit.exprs[index], system._fit.values

    @property
    def formula(self) -> str:
        """The right-hand side in Python syntax, with named parameters."""
        return to_text(self._expr)

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {name: self._system.parameters[name] for name in self._expr.symbols() if name in self._values}

    @property
    def expression(self) -> str:
        """The formula with its numbers, to enough digits to stay well within their uncertainty."""
        return to_text(self._rounded)

    @property
    def rmse(self) -> float:
        """The root mean squared error of this state's simulated runs; NaN if it was not observed."""
        return float(self._system._fit.rmse[self._index])

    @property
    def complexity(self) -> int:
        return self._expr.size()

    def predict(self, X: Any) -> np.ndarray:
        """The rate of change for each row of states and inputs. A table's columns are matched by name."""
        variables = self._courses.variables
        bindings, rows = bind(
            X, self._courses.columns, variables, [v for v in variables if v in self._expr.symbols()]
        )
        return np.array(np.broadcast_to(evaluate(self._expr, bindings | self._values), rows))

    def sympy(self) -> Any:
        """The right-hand side as a SymPy expression, with the parameters at full precision."""
        return to_sympy(self._expr.substitute(self._values))

    def latex(self) -> str:
        """`expression`, typeset."""
        import sympy

        return str(sympy.latex(to_sympy(self._rounded)))

    def __repr__(self) -> str:
        return f"{self._courses.states[self._index]}' = {self.expression}"

    @cached_property
    def _rounded(self) -> Expr:
        # All equations are rounded as one, so that a shared parameter reads the same in each.
        fit = self._system._fit
        spreads = np.sqrt(np.diag(fit.covariance))
        rounded = {}
        for (name, value), spread in zip(fit.values.items(), spreads, strict=True):
            digits = math.ceil(math.log10(abs(value) / spread)) + 2 if value and 0 < spread < math.inf else 4
            rounded[name] = float(f"{value:.{min(max(digits, 4), 8) if spread else 17}g}")
        return tidy(self._expr.substitute(rounded))


def _change(name: str) -> str:
    return f"d{name}" if len(name) <= 2 else f"d({name})"
