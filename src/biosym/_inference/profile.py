"""Profile-likelihood intervals with F-based limits (Bates and Watts, 1988), for any fit."""

import math
from collections.abc import Callable

from biosym._inference.significance import t_limit
from biosym._inference.thresholds import RUN_OFF

_MOST_STEPS = 60
_TOLERANCE = 2e-3  # of the limit's t value
_FURTHEST_LOG = 30.0  # past the value, or past 1 for a value that has run off towards 0 or infinity
_FURTHEST_STEPS = 1e7


def profile_interval(
    refit: Callable[[float], float],
    value: float,
    stderr: float,
    dof: float,
    limits: tuple[float, float] = (-math.inf, math.inf),
    positive: bool = False,
    holds_at: Callable[[float], bool] = lambda end: True,
) -> tuple[float, float]:
    """The 95% interval of one parameter. An end that the data do not bound is its limit, or infinite.

    `refit` gives the rise in the loss, in variances, with the parameter held at a value. It is called at
    points that move outwards from `value`, so it can start from its nearest earlier fit. The variance is
    known to `dof` degrees of freedom. A `positive` parameter is followed by factors, down to 0. `holds_at`
    says whether the refit nearest to a value is free of rounding error and overflow.
    """
    low, high = (max(limits[0], 0.0), limits[1]) if positive else limits
    if dof <= 0:
        return low, high
    if stderr == 0:
        return value, value
    goal = t_limit(dof)
    if positive:
        step, furthest = min(goal * stderr / value, 1.0), _FURTHEST_LOG + min(abs(math.log(value)), 240.0)
    else:
        step = min(goal * stderr, 1e3 * abs(value) or math.inf)
        step = step if step < math.inf else 1.0
        furthest = _FURTHEST_STEPS * step

    def end(side: float, limit: float) -> float:
        def at(distance: float) -> float:
            return value * math.exp(side * distance) if positive else value + side * distance

        def excess(distance: float) -> float:
            rise = refit(at(distance))
            return math.inf if math.isnan(rise) else math.sqrt(max(rise, 0.0)) / goal - 1

        room = abs(limit - value) if not positive else abs(math.log(limit / value)) if limit else math.inf
        distance = _crossing(excess, step, min(room, furthest))
        return limit if distance is None else at(distance)

    return _without_false_ends(value, (end(-1.0, low), end(1.0, high)), (low, high), positive, holds_at)


def _without_false_ends(
    value: float,
    ends: tuple[float, float],
    limits: tuple[float, float],
    positive: bool,
    holds_at: Callable[[float], bool],
) -> tuple[float, float]:
    """Where a parameter runs off along a flat valley, the loss also rises where the arithmetic gives out."""
    found = [end for end, limit in zip(ends, limits, strict=True) if end != limit and end]
    sizes = [abs(each) for each in (*found, value) if each]
    if not found or max(sizes) < RUN_OFF * min(sizes):
        return ends
    failing = [end for end in found if not holds_at(end)]
    false = sorted(failing, key=lambda end: abs(math.log(abs(end))))[-1:]
    # Steps by amounts cannot place an end that is so much nearer to 0 than the value is.
    false += [end for end in found if not positive and failing and RUN_OFF * abs(end) < abs(value)]
    low, high = (limit if end in false else end for end, limit in zip(ends, limits, strict=True))
    return low, high


def _crossing(excess: Callable[[float], float], step: float, furthest: float) -> float | None:
    """Where a function that is -1 at 0, and roughly linear, reaches 0. None if not by `furthest`."""
    near, below, far, above = 0.0, -1.0, math.inf, math.inf
    last, before, distance = 0.0, -1.0, min(step, furthest)
    for _ in range(_MOST_STEPS):
        found = excess(distance)
        slope = (found - before) / (distance - last) if distance != last else 0.0
        secant = distance - found / slope if 0 < slope < math.inf else math.inf
        if abs(found) < _TOLERANCE:
            return secant if abs(secant - distance) < 0.02 * distance else distance
        if found < 0:
            near, below = distance, found
        else:
            far, above = distance, found
        if near >= furthest:
            return None
        slow = abs(found) > 0.5 * abs(before)
        last, before = distance, found
        if far == math.inf:
            distance = min(secant, 3 * distance, furthest)
        elif far - near < 1e-7 * far:
            break
        elif near < secant < far and not slow:
            distance = secant
        else:
            share = below / (below - above) if above < math.inf else 0.5
            distance = near + (far - near) * min(max(share, 0.25), 0.75)
    return None if far == math.inf else (near + far) / 2
