"""Tables of doses and readings, as NONMEM and nlmixr2 write them."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import reduce
from operator import mul
from typing import Any

import numpy as np
import pandas as pd

from biosym._arguments.arrays import exact_column, refuse_any
from biosym._errors import InputError
from biosym._expressions import Expr, evaluate, number, to_text
from biosym._model.dynamics.courses import run_label
from biosym._support.wording import some

MAX_DOSES = 1_000_000
_ITEMS = ("amt", "rate", "dur", "ii", "addl", "evid", "mdv", "cmt", "dvid", "dv", "ss", "cens")
_CODED = 100  # from this EVID on, its hundreds are the compartment, as in nlmixr2's older tables


class Records:
    """The standard columns that a table has, in any case. Those that are `taken` have other roles."""

    def __init__(self, table: pd.DataFrame, taken: Collection[Hashable]) -> None:
        self.table = table
        spelled = {str(label).strip().lower(): label for label in table.columns if label not in taken}
        self.labels = {item: spelled[item] for item in _ITEMS if item in spelled}

    def numbers(self, item: str) -> np.ndarray:
        """An empty cell, or no such column, reads 0."""
        if item not in self.labels:
            return np.zeros(len(self.table))
        return np.nan_to_num(exact_column(self.table, self.labels[item]))

    def names(self, item: str) -> np.ndarray:
        """Empty for a missing value."""
        cells = self.table[self.labels[item]].tolist() if item in self.labels else [None] * len(self.table)
        return np.array(["" if pd.isna(cell) else run_label(cell).strip().strip(".") for cell in cells])

    def are_readings(self) -> np.ndarray:
        return (self.numbers("evid") == 0) & (self.numbers("mdv") == 0)

    def with_kinds_apart(self, keys: Sequence[Any]) -> pd.DataFrame:
        """With a column for each of the `keys` that is a kind of reading in DVID, or else in CMT."""
        item = "dvid" if "dvid" in self.labels else "cmt"
        if item not in self.labels or "dv" not in self.labels:
            return self.table
        table, column, kinds = self.table, self.labels["dv"], self.names(item)
        read = self.are_readings() & (self.numbers("amt") == 0) & table[column].notna().to_numpy()
        present = list(dict.fromkeys(kinds[read].tolist()))
        for key in map(run_label, keys):
            if key in present and key not in table.columns:
                table = table.assign(**{key: table[column].where(kinds == key)})
            elif key.lower() == "dv" and len(present) > 1:
                raise InputError(
                    f"{column!r} holds several kinds of reading, by {self.labels[item]!r}: {some(present)}. "
                    f"Give observe a formula for each kind that is to be fitted, as in {{{present[0]!r}: 'C'}}."
                )
        return table

    def amounts(self, amounts: Mapping[str, np.ndarray], states: Sequence[str], alike: bool) -> np.ndarray:
        """What each row gives by each route. CMT chooses among the routes if it varies, or if they are `alike`."""
        table, evid = self.table, self.numbers("evid")
        given = np.nan_to_num(np.column_stack(list(amounts.values())), posinf=np.inf, neginf=np.inf)
        coded = (evid > _CODED) & (evid < _CODED**2) & (evid % _CODED == 1)
        refuse_any(table, evid == 3, "resets the system (EVID 3). Make each occasion a run instead")
        refuse_any(
            table, ~np.isin(evid, (0, 1, 2, 4)) & ~coded, "has an EVID other than 0, 1, 2, 4 or a bolus's"
        )
        if evid.any():
            refuse_any(
                table,
                np.isin(evid, (0, 2)) & (self.numbers("amt") != 0),
                "has an AMT, but its EVID is no dose",
            )
            given[np.isin(evid, (0, 2))] = 0.0
        dosed = given.any(axis=1)
        refuse_any(table, np.isinf(given).any(axis=1), "has a dose that is not finite")
        refuse_any(
            table,
            dosed & (self.numbers("ss") != 0),
            "is a dose at steady state (SS). Write out the doses with II and ADDL",
        )
        places = np.where(coded, (evid // _CODED).astype(int).astype(str), self.names("cmt"))
        if (places[dosed] != "").all() and (alike or len(set(places[dosed])) > 1):
            given *= np.column_stack(
                [np.isin(places, (name, str(states.index(name) + 1))) for name in amounts]
            )
            numbered = ", ".join(f"{place} is {name}" for place, name in enumerate(states, 1))
            refuse_any(
                table, dosed & ~given.any(axis=1), f"doses a CMT that doses does not name. Here {numbered}"
            )
        if not dosed.any():
            raise InputError("No row holds a dose. Check the formula in doses, and any filter on the rows.")
        return np.asarray(given)

    def schedule(self, given: np.ndarray, times: np.ndarray, runs: np.ndarray) -> np.ndarray:
        """Rows of a run, a time, a route, an amount, a duration, and a place in the table (a repeat is last)."""
        table, dosed = self.table, given.any(axis=1) & (runs >= 0)
        rate, duration, interval, extra = (
            self.numbers(item) * dosed for item in ("rate", "dur", "ii", "addl")
        )
        refuse_any(
            table,
            (rate < 0) | (duration < 0),
            "has a negative RATE or DUR. An infusion's length cannot be fitted",
        )
        refuse_any(table, (extra < 0) | (extra % 1 > 0), "has an ADDL that is no count of further doses")
        refuse_any(table, (extra > 0) & (interval <= 0), "has further doses (ADDL), but no interval (II)")
        if extra.sum() > MAX_DOSES:
            raise InputError(f"ADDL gives {extra.sum():,.0f} doses; the limit is {MAX_DOSES:,}.")
        whole = np.abs(self.numbers("amt") if "amt" in self.labels else given.sum(axis=1))
        implied = whole / np.where(rate > 0, rate, 1.0)
        clash = (rate > 0) & (duration > 0) & ~np.isclose(implied, duration, rtol=0.02)
        refuse_any(table, clash, "has both a RATE and a DUR, and they disagree")
        duration = np.where(rate > 0, implied, duration)
        rows, routes = np.nonzero(given * dosed[:, None])
        counts = extra[rows].astype(int) + 1
        repeat = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        rows, routes = np.repeat(rows, counts), np.repeat(routes, counts)
        # 3*0.1 must fall on a reading at 0.3.
        moments = np.array([float(f"{each:.14g}") for each in times[rows] + repeat * interval[rows]])
        columns = (
            runs[rows],
            np.where(repeat, moments, times[rows]),
            routes,
            given[rows, routes],
            duration[rows],
        )
        doses = np.column_stack([*columns, np.where(repeat, len(table), rows)])
        return doses[np.lexsort(doses.T[::-1])]


def split_dose(
    state: str, expr: Expr, columns: Mapping[str, Hashable], table: pd.DataFrame
) -> tuple[np.ndarray, Expr]:
    """`F*AMT/V` is an amount on each row, AMT, and the gain that multiplies it, F/V."""
    data, rest = [], []

    def sort(node: Expr, power: int) -> None:
        if node.op in ("*", "/"):
            sort(node.args[0], power)
            sort(node.args[1], power if node.op == "*" else -power)
        elif node.symbols() and set(node.symbols()) <= set(columns):
            data.append(node**power if power < 0 else node)
        else:
            rest.append((node, power))

    sort(expr, 1)
    if not data:
        raise InputError(
            f"The dose of {state!r}, {to_text(expr)}, must be a column of amounts or a multiple of one, "
            f"such as F*AMT/V. The columns are: {some(map(str, table.columns), 20)}."
        )
    amount = reduce(mul, data)
    cells = {name: exact_column(table, columns[name]) for name in amount.symbols()}
    values = evaluate(amount, cells)
    first = np.nan_to_num(cells[next((name for name in cells if name.lower() == "amt"), next(iter(cells)))])
    if "amt" in map(str.lower, cells):
        refuse_any(
            table, (first != 0) & np.isnan(values), f"has a dose, but lacks a value for {to_text(amount)}"
        )
    above = [node for node, power in rest if power > 0]
    gain = reduce(mul, above) if above else number(1)
    return values, reduce(lambda total, node: total / node, [node for node, power in rest if power < 0], gain)


def read_before_doses(
    doses: np.ndarray, places: np.ndarray, runs: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Which rows stand in the table before all the doses at their time."""
    first = pd.Series(doses[:, 5]).groupby([doses[:, 0].astype(int), doses[:, 1]]).min()
    return np.asarray(places < first.reindex(pd.MultiIndex.from_arrays([runs, times])).to_numpy())
