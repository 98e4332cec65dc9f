"""A batch from its checked settings to its rows, in order and one at a time."""

import math
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

import biosym
from biosym._batch.choosing import SEARCHED, plan_for
from biosym._batch.curves import Curves
from biosym._batch.fitting import ENDS, Row, rows_of
from biosym._batch.journal import Journal
from biosym._batch.plan import Plan, Request
from biosym._errors import InputError
from biosym._executors import as_executor, in_order, local_processes
from biosym._expressions import evaluate, parse
from biosym._inference.hypotheses import Hypothesis
from biosym._input.formulas import MAX_PARAMETERS
from biosym._input.settings import fit_options, search_settings, worker_count
from biosym._progress import reporting
from biosym._records import Data
from biosym.laws import CATALOGUE, Law

_LEADING = ("status", "verdict", "law")
_TRAILING = ("rmse", "points", "noise", "formula")
_OTHER = ("other_law", "other_expression", "other_rmse")
# Rough costs, to size the tasks and to tell whether starting processes would pay.
_FIT_SECONDS, _POINT_SECONDS, _SEARCH_SECONDS = 0.003, 0.0002, 0.3
_TASK_SECONDS, _START_SECONDS = 0.25, 2.5
_AHEAD_FOR_EACH, _AHEAD_ON_EXECUTOR = 8, 512
_MOST_PROCESSES = 61  # as many as Windows can wait for
_MOST_LISTED = 12


@dataclass(frozen=True)
class Fitted:
    """One curve with its row of results. `values` are the parameters and derived quantities of `row["formula"]`."""

    label: dict[str, Any]
    data: Data
    row: Mapping[str, Any]
    values: dict[str, float]

    def predict(self, X: Any) -> np.ndarray | None:
        """The batch's law at these inputs, or None if it was not fitted to this curve."""
        return self._at(self.row["formula"], self.values, X)

    def predict_other(self, X: Any) -> np.ndarray | None:
        """The curve's own law, or None if it needs none."""
        return self._at(self.row.get("other_expression"), {}, X)

    def _at(self, text: Any, values: dict[str, float], X: Any) -> np.ndarray | None:
        if not isinstance(text, str):
            return None
        X = np.asarray(X, dtype=float).reshape(-1, len(self.data.inputs))
        expr = parse(text, self.data.inputs)
        return evaluate(expr, values | dict(zip(self.data.inputs, X.T, strict=True))) + np.zeros(len(X))


class Job:
    """Takes the arguments of `discover_each` that decide the results. `columns` is set before the first row."""

    def __init__(
        self,
        table: Any,
        by: Any,
        y: Any,
        x: Any,
        law: str | Law | None,
        *,
        start: Mapping[str, float] | None,
        fixed: Mapping[str, float] | None,
        bounds: Mapping[str, Sequence[float | None]] | None,
        weights: str | None,
        noise: str,
        robust: bool,
        seed: int,
        effort: float,
    ) -> None:
        if law is None and (start or fixed or bounds):
            raise InputError("start, fixed and bounds name the parameters of a law. Give law as well.")
        search = search_settings("plain", seed, effort, None)
        law = law.key if isinstance(law, Law) else law
        self.settings = Request(
            law, fit_options(noise, robust), start, fixed, bounds, search.seed, search.effort
        )
        self.curves = Curves(table, by, y, x, weights)
        self.notes = self.curves.notes
        if law is not None:
            self._wanted(Plan(law))  # a fault in the formula is no one curve's, so it stops the batch

    def rows(
        self,
        executor: Any = None,
        workers: int | None = None,
        out: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        progress: bool | Callable[[float], None] | None = None,
    ) -> Generator[Row, None, None]:
        """Each is saved before it is yielded. Those that `out` already holds are not fitted again."""
        mapper = partial(in_order, as_executor(executor), _AHEAD_ON_EXECUTOR)
        cores = worker_count(workers, useful=_MOST_PROCESSES)
        with ExitStack() as stack:
            journal = None if out is None else stack.enter_context(Journal(out, self._identity(), overwrite))
            self.resumed = done = journal.count if journal else 0
            seconds = self._seconds_each() * (len(self.curves) - done)
            if self.settings.law is None and not done:
                seconds += _SEARCH_SECONDS * self.settings.effort * min(len(self.curves), SEARCHED)
            if executor is None and cores > 1 and seconds > _START_SECONDS:
                cores = min(cores, math.ceil(seconds))
                pool = stack.enter_context(local_processes(cores))
                mapper = partial(in_order, pool, _AHEAD_FOR_EACH * cores, cancel=False)
            report = stack.enter_context(reporting(progress, "curves")) or (lambda share, count: None)
            report(done / len(self.curves), done)
            channels = range(len(self.curves.channel_names))
            saved = [Plan(**each) for each in journal.plans] if journal else []
            self._adopt(saved or [plan_for(self.curves, each, self.settings, mapper) for each in channels])
            fresh = self._fresh(done, mapper)
            stack.callback(fresh.close)
            if journal:
                plain = self.curves.labels.map(lambda cell: str(cell).isascii()).all(axis=None)
                journal.begin([asdict(each) for each in self.plans], self.columns, bool(plain))
            for count, cells in enumerate(
                chain(journal.rows(), journal.saving(fresh)) if journal else fresh, 1
            ):
                row = dict(zip(self.columns, cells, strict=True))
                self._tally(row)
                report(count / len(self.curves), count)
                yield row
            if journal:
                journal.finish()

    def fitted(
        self, rows: Iterable[Mapping[str, Any]], places: Iterable[int] | None = None
    ) -> Iterator[Fitted]:
        """`rows` are the batch's in order, or else those at `places`."""
        for index, row in zip(range(len(self.curves)) if places is None else places, rows, strict=True):
            values = {name: row[columns[0]] for name, columns in self._estimates.items()}
            label = {name: row[name] for name in self.columns[: len(self.curves.keys)]}
            yield Fitted(
                label, self.curves[index].data, row, {n: v for n, v in values.items() if pd.notna(v)}
            )

    @property
    def types(self) -> dict[str, type]:
        """Columns of numbers stay so even when they are empty."""
        names = [*chain(*self._estimates.values()), "rmse", "other_rmse"]
        return {name: float for name in names if name in self.columns}

    @property
    def summary(self) -> list[str]:
        """What was found, in a few lines."""
        lines = []
        for name, plan in zip(self.curves.channel_names, self.plans, strict=True):
            law = CATALOGUE[plan.law].name if plan.law in CATALOGUE else plan.law
            found = "Fitted" if self.settings.law else "Suits most curves"
            text = f"{found}: {law}{', with a baseline' * plan.baseline}." if law else "No law was found."
            lines.append(f"Channel {name}. {text}" if name else text)
        for status, count in self.counts.most_common():
            some = ", ".join(self._examples[status]) + ", ..." * (count > _MOST_LISTED)
            lines.append(f"{count:>7,}  {status:<14}  {some * (status != 'ok')}".rstrip())
        return lines

    def _tally(self, row: Row) -> None:
        self.counts[row["status"]] += 1
        if self.counts[row["status"]] <= _MOST_LISTED:
            label = "/".join(map(str, islice(row.values(), len(self.curves.keys))))
            self._examples.setdefault(row["status"], []).append(label)

    def _identity(self) -> dict[str, str]:
        return {
            "data": self.curves.fingerprint(),
            "settings": repr(self.settings),
            "version": biosym.__version__,
        }

    def _seconds_each(self) -> float:
        fit = _FIT_SECONDS + _POINT_SECONDS * min(float(self.curves.sizes.mean()), 2000)
        return fit + 0.1 * _SEARCH_SECONDS * self.settings.effort * (self.settings.law is None)

    def _wanted(self, plan: Plan) -> Hypothesis:
        """The law as it would apply to a curve with readings to spare."""
        data = self.curves[int(self.curves.sizes.argmax())].data
        if not len(data.y):
            raise InputError(f"No row has values for both {data.response!r} and {data.columns[0]!r}.")
        data = data.take(np.arange(MAX_PARAMETERS + len(data.y)) % len(data.y))
        return plan.wanted(replace(data, censoring=0 * data.censoring), self.settings)

    def _sized(self, plan: Plan) -> Plan:
        if not plan.law:
            return plan
        wanted = self._wanted(replace(plan, baseline=False))
        return replace(plan, fewest_points=len((wanted.form or wanted.variants[0].form).free))

    def _quantities(self, plan: Plan) -> list[str]:
        """The names that a row may have estimates for."""
        if not plan.law:
            return []
        wanted = self._wanted(plan)
        names = wanted.form.names if wanted.form else []
        for each in sorted(wanted.variants, key=lambda variant: -len(variant.form.names)):
            names = [*names, *each.form.names]
        return list(dict.fromkeys([*names, *(name for v in wanted.variants for name in v.naming.derived)]))

    def _adopt(self, plans: list[Plan]) -> None:
        """Lays out the columns. Where two would have one name, the findings keep it, and then the labels."""
        self.plans, self.counts = [self._sized(plan) for plan in plans], Counter[str]()
        self._examples: dict[str, list[str]] = {}
        self._trailing = [*_TRAILING, *_OTHER * (self.settings.law is None), "notes"]
        taken = {*_LEADING, *self._trailing, *_OTHER}

        def unused(name: str) -> str:
            while name in taken:
                name += "_"
            taken.add(name)
            return name

        labels = [unused(str(label)) for label in self.curves.labels]
        names = dict.fromkeys(
            name for plan in plans for name in self._quantities(replace(plan, baseline=False))
        )
        self._estimates = {name: [unused(name + end) for end in ENDS] for name in names}
        self.columns = [*labels, *_LEADING, *chain(*self._estimates.values()), *self._trailing]

    def _fresh(self, done: int, mapper: Callable[..., Iterator[Any]]) -> Generator[list[Any], None, None]:
        total = len(self.curves)
        size = max(1, min(int(_TASK_SECONDS / self._seconds_each()), total // 32))
        calls = (
            (
                [self.curves[index] for index in range(first, min(first + size, total))],
                self.plans,
                self.settings,
            )
            for first in range(done, total, size)
        )
        labels = self.curves.labels.iloc[done:].itertuples(index=False, name=None)
        for rows in mapper(rows_of, calls):
            for (findings, estimates), label in zip(rows, labels, strict=False):
                numbers = (estimates.get(name, [None] * len(ENDS)) for name in self._estimates)
                cells = [
                    *label,
                    *map(findings.get, _LEADING),
                    *chain(*numbers),
                    *map(findings.get, self._trailing),
                ]
                yield [_plain(cell) for cell in cells]


def _plain(cell: Any) -> Any:
    """As JSON and a spreadsheet hold it."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, str | int | float):
        return cell if cell == cell else None
    return None if cell is None or cell is pd.NA or cell is pd.NaT else str(cell)
