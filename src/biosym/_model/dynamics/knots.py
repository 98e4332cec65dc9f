"""One run's inputs and doses as knots: the times at which the integrator stops.

A row holds a time, the inputs, each route's rate of infusion, and each route's bolus. Between rows the values are
joined by straight lines. A jump is two rows at one time, and the second of them has the boluses.
"""

from collections.abc import Sequence

import numpy as np

NO_ROUTE = -1  # for a dose of nothing, which only makes the integrator start afresh


def distinct(times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times that have a value, and the mean at each."""
    known = ~np.isnan(values)
    moments, first, which = np.unique(times[known], return_index=True, return_inverse=True)
    base = values[known][first]
    return moments, base + np.bincount(which, values[known] - base[which]) / np.bincount(which)


def knots(
    times: np.ndarray, drivers: np.ndarray, held: Sequence[bool], doses: np.ndarray, routes: int
) -> np.ndarray:
    """`doses` has rows of a time, a route, an amount and a duration, which is 0 for a bolus."""
    begins, route, amounts, lengths = doses.T
    series = [distinct(times, column) for column in drivers.T]
    corners, jumps = [times[[0, -1]]], [begins, begins + lengths]
    for (known, values), is_held in zip(series, held, strict=True):
        if is_held:
            jumps.append(known[1:][np.diff(values) != 0])
        else:
            slopes = np.diff(values) / np.diff(known)
            corners.append(known[np.diff(slopes, prepend=0.0, append=0.0) != 0])
    before = np.unique(np.concatenate(jumps))
    before = before[(times[0] <= before) & (before <= times[-1])]
    after = np.unique(np.concatenate([*corners, before]))
    table = [np.concatenate([before, after])]

    def stepped(moments: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`values` has the one before the first moment, and then one from each on."""
        return np.append(
            values[np.searchsorted(moments, before)], values[np.searchsorted(moments, after, "right")]
        )

    for (known, values), is_held in zip(series, held, strict=True):
        table.append(stepped(known[1:], values) if is_held else np.interp(table[0], known, values))
    boluses = np.zeros((routes, len(table[0])))
    for each in range(routes):
        slow, quick = (
            (route == each) & (lengths > 0),
            (route == each) & (lengths == 0) & (begins <= times[-1]),
        )
        moments, rates = np.append(begins[slow], (begins + lengths)[slow]), amounts[slow] / lengths[slow]
        order = np.argsort(moments, kind="stable")
        running = np.cumsum(np.repeat([1, -1], len(rates))[order]) > 0  # so that rounding leaves no trickle
        table.append(
            stepped(moments[order], np.append(0.0, running * np.cumsum(np.append(rates, -rates)[order])))
        )
        np.add.at(boluses[each], len(before) + np.searchsorted(after, begins[quick]), amounts[quick])
    return np.column_stack([*table, *boluses])[np.argsort(table[0], kind="stable")]


def settled(table: np.ndarray, inputs: np.ndarray, length: float) -> np.ndarray:
    """With a time of that `length` under other inputs before the first knot."""
    earlier = np.zeros((2, table.shape[1]))
    earlier[:, 0], earlier[:, 1 : 1 + len(inputs)] = [table[0, 0] - length, table[0, 0]], inputs
    return np.vstack([earlier, table])


def pieces(table: np.ndarray, times: np.ndarray, early: np.ndarray) -> np.ndarray:
    """The last knot before each time. One that is `early` comes before a jump at that very time."""
    last = np.searchsorted(table[:, 0], times, "right") - 1
    return np.where(early & (last > 0) & (table[last - 1, 0] == times), last - 1, last)


def drive(table: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The knots' values at some times."""
    low = np.clip(np.searchsorted(table[:, 0], times, "right") - 1, 0, max(len(table) - 2, 0))
    high = np.minimum(low + 1, len(table) - 1)
    gap = table[high, 0] - table[low, 0]
    share = np.where(gap > 0, (times - table[low, 0]) / np.where(gap > 0, gap, 1.0), 1.0)
    return table[low, 1:] + share[:, None] * (table[high, 1:] - table[low, 1:])
