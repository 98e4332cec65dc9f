"""Time courses as a plain record."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from biosym._model.observations import Factor

# An input that changes between fewer than this share of its readings is a setting, not a trend.
_SETTING_SHARE = 0.25
_LEAST_TO_JUDGE = 12  # readings in a run
_JUMP = 5.0  # times the largest of the next few steps


@dataclass(frozen=True, eq=False)
class Courses:
    """Rows sorted by run and then by time. Run r is rows `edges[r]` to `edges[r + 1]`.

    `readings` has a column per state and `drivers` one per input, with NaN for a missing value.
    `states` and `inputs` are the formulas' symbols for `columns`, which lists both in that order.
    `censoring` is -1 where a reading is only an upper limit, and +1 where it is a lower one.
    """

    times: np.ndarray
    readings: np.ndarray
    censoring: np.ndarray
    drivers: np.ndarray
    edges: np.ndarray
    runs: tuple[str, ...]
    states: tuple[str, ...]
    inputs: tuple[str, ...]
    columns: tuple[str, ...]
    time: str = "t"
    notes: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()  # the table's own names for `columns`, which may state units
    group: Factor | None = None  # of each run
    # In place of what the rows would give, where some of them are left out:
    kept_scales: tuple[float, ...] = ()
    kept_settings: tuple[bool, ...] = ()

    @property
    def slices(self) -> list[slice]:
        return [slice(first, stop) for first, stop in pairwise(self.edges.tolist())]

    @property
    def variables(self) -> tuple[str, ...]:
        return self.states + self.inputs

    @cached_property
    def run_of(self) -> np.ndarray:
        """Each row's run."""
        return np.repeat(np.arange(len(self.runs)), np.diff(self.edges))

    @cached_property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.readings)

    @cached_property
    def absent(self) -> np.ndarray:
        """Per row and state: whether it reads 0 throughout that run, as a species left out of a flask does."""
        return (np.fmax.reduceat(np.abs(self.readings), self.edges[:-1]) == 0)[self.run_of]

    @cached_property
    def counted(self) -> np.ndarray:
        """The readings that carry noise."""
        return self.seen & ~self.absent

    @cached_property
    def false_starts(self) -> np.ndarray:
        """First readings that lie far on the side to which the run then moves, as a bubble in a well gives.

        Elsewhere that could be a quick transient, but a lone state with no input never turns back.
        """
        found = np.zeros(self.readings.shape, bool)
        for rows in self.slices if len(self.variables) == 1 else ():
            places = rows.start + np.flatnonzero(self.seen[rows, 0])
            y = self.readings[places, 0]
            if len(y) >= _LEAST_TO_JUDGE:
                jump, trend = y[0] - y[1], np.median(y[-3:]) - np.median(y[1:4])
                steps = np.abs(np.diff(y[1:6])).max()
                found[places[0]] = jump * trend > 0 and min(abs(jump), abs(trend)) > _JUMP * steps
        return found

    @cached_property
    def scales(self) -> np.ndarray:
        """Each state's root mean square. One with no readings takes the largest of the others."""
        if self.kept_scales:
            return np.array(self.kept_scales)
        squares = np.where(self.counted, self.readings, 0.0) ** 2
        scales = np.sqrt(squares.sum(axis=0) / np.maximum(self.counted.sum(axis=0), 1))
        return np.where(scales > 0, scales, scales.max() or 1.0)

    @cached_property
    def depths(self) -> np.ndarray:
        """Each state's lowest reading as a share of its scale; 1 if it is not above zero throughout."""
        lowest = np.where(self.counted, self.readings / self.scales, 1.0).min(axis=0)
        return np.where(lowest > 0, lowest, 1.0)

    @cached_property
    def span(self) -> float:
        """The length of the longest run."""
        return max(float(np.ptp(self.times[rows])) for rows in self.slices)

    @cached_property
    def cycles(self) -> np.ndarray:
        """For each run: about how many times a state swings from high to low and back."""
        counts = np.zeros(len(self.runs))
        for run, rows in enumerate(self.slices):
            for values in (each[~np.isnan(each)] for each in self.readings[rows].T):
                centred = values - values.sum() / max(len(values), 1)
                sides = np.sign(centred[centred**2 * len(values) > 0.5 * centred @ centred])
                counts[run] = max(counts[run], np.count_nonzero(np.diff(sides)) / 2)
        return counts

    @cached_property
    def settings(self) -> list[bool]:
        """For each input: whether it holds its value until the next reading, and is not joined by lines."""
        if self.kept_scales:
            return list(self.kept_settings)
        held = []
        for column in self.drivers.T:
            steps = np.concatenate([np.diff(_readings(self.times[r], column[r])[1]) for r in self.slices])
            held.append(bool(np.count_nonzero(steps) <= _SETTING_SHARE * len(steps)))
        return held

    @cached_property
    def knots(self) -> list[np.ndarray]:
        return [knots(self.times[rows], self.drivers[rows], self.settings) for rows in self.slices]

    @cached_property
    def driven(self) -> np.ndarray:
        """The inputs' values on every row."""
        parts = [drive(each, self.times[rows]) for each, rows in zip(self.knots, self.slices, strict=True)]
        return np.concatenate(parts)

    def points(self, paths: np.ndarray) -> np.ndarray:
        """The states on `paths` beside the inputs: a column for each of the `variables`."""
        return np.hstack([paths, self.driven])

    def misses(self, paths: np.ndarray) -> np.ndarray:
        """The readings less the `paths`; 0 at a gap, and where a path keeps within a reading's limit."""
        errors = np.nan_to_num(self.readings - paths)
        return np.where(self.censoring * errors < 0, 0.0, errors)

    def outline(self) -> Courses:
        """It keeps when each state was read, and not what: 1 stands for any reading that is not `absent`."""
        clocks = np.array([column == self.time for column in self.columns[len(self.states) :]], dtype=bool)
        return replace(
            self,
            readings=np.where(self.seen, self.counted, np.nan),
            censoring=np.zeros_like(self.censoring),
            drivers=np.where(clocks, self.times[:, None], 0.0),
            kept_scales=tuple(self.scales.tolist()),
            kept_settings=tuple(self.settings),
        )

    def of_run(self, run: int) -> Courses:
        """One run alone, with the sizes and the kinds of input that all of them show."""
        rows = self.slices[run]
        return replace(
            self,
            times=self.times[rows],
            readings=self.readings[rows],
            censoring=self.censoring[rows],
            drivers=self.drivers[rows],
            edges=np.array([0, rows.stop - rows.start]),
            runs=self.runs[run : run + 1],
            group=None,
            kept_scales=tuple(self.scales.tolist()),
            kept_settings=tuple(self.settings),
        )

    def refined(self, least: int) -> tuple[Courses, np.ndarray]:
        """With empty rows added until each run has about `least` times; and where the old rows now stand."""
        added = []
        for rows in self.slices:
            times = np.unique(self.times[rows])
            parts = -(-least // len(times))
            added.append((times[:-1] + np.outer(np.arange(1, parts) / parts, np.diff(times))).ravel())
        finer, places = self.with_times(added)
        return finer, places[: len(self.times)]

    def with_times(self, added: list[np.ndarray]) -> tuple[Courses, np.ndarray]:
        """With empty rows at these times of each run; and where the old rows, and then the new ones, stand."""
        times = np.concatenate([self.times, *added])
        runs = np.append(self.run_of, np.repeat(np.arange(len(added)), [len(each) for each in added]))
        order = np.lexsort((times, runs))

        def padded(table: np.ndarray, blank: float) -> np.ndarray:
            return np.pad(table, ((0, len(times) - len(table)), (0, 0)), constant_values=blank)[order]

        finer = replace(
            self,
            times=times[order],
            readings=padded(self.readings, np.nan),
            censoring=padded(self.censoring, 0),
            drivers=padded(self.drivers, np.nan),
            edges=np.searchsorted(runs[order], np.arange(len(self.runs) + 1)),
        )
        return finer, np.argsort(order)


def run_label(key: Hashable) -> str:
    """30 and 30.0 are one run, but 1000001 and 1000002 are two."""
    if isinstance(key, tuple):
        return ", ".join(map(run_label, key))
    return f"{key:.15g}" if isinstance(key, float) else str(key)


def _readings(times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times that have a value, and the mean at each."""
    known = ~np.isnan(values)
    distinct, first, which = np.unique(times[known], return_index=True, return_inverse=True)
    base = values[known][first]
    return distinct, base + np.bincount(which, values[known] - base[which]) / np.bincount(which)


def knots(times: np.ndarray, drivers: np.ndarray, settings: list[bool]) -> np.ndarray:
    """Rows of a time and the inputs' values, to be joined by lines. A jump is two rows at one time."""
    series = [_readings(times, column) for column in drivers.T]
    corners, jumps = [times[[0, -1]]], [np.empty(0)]
    for (known, values), held in zip(series, settings, strict=True):
        (jumps if held else corners).append(known[1:][np.diff(values) != 0] if held else known)
    before = np.unique(np.concatenate(jumps))
    after = np.unique(np.concatenate([*corners, before]))
    table = [np.concatenate([before, after])]
    for (known, values), held in zip(series, settings, strict=True):
        latest = np.concatenate([np.searchsorted(known, before), np.searchsorted(known, after, "right")]) - 1
        table.append(values[np.maximum(latest, 0)] if held else np.interp(table[0], known, values))
    return np.column_stack(table)[np.argsort(table[0], kind="stable")]


def drive(table: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The inputs' values at some times, from their knots."""
    low = np.clip(np.searchsorted(table[:, 0], times, "right") - 1, 0, max(len(table) - 2, 0))
    high = np.minimum(low + 1, len(table) - 1)
    gap = table[high, 0] - table[low, 0]
    share = np.where(gap > 0, (times - table[low, 0]) / np.where(gap > 0, gap, 1.0), 1.0)
    return table[low, 1:] + share[:, None] * (table[high, 1:] - table[low, 1:])
