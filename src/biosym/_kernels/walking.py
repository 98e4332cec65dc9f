"""The walk along a profile likelihood to its two limits. It runs as Python around any refit, or compiled."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from biosym._kernels.compiling import plain

_MOST_STEPS, _MOST_DOUBTS = 60, 3
_TOLERANCE = 2e-3  # of the limit's t value


@plain
def walk(
    refit: Callable[[Any, np.ndarray], float],
    task: Any,
    path: np.ndarray,
    settings: np.ndarray,
    ends: np.ndarray,
) -> bool:
    """Fills a row of `ends` for each side: the last fit's values, and then how far out it is, or NaN if no end.

    `refit(task, values)` fits in place and gives the loss. The rows of `path` are the best values, a mark on those
    to hold, a mark on those that are positive, how each moves with the held ones, and any other starts. Those are
    tried where the loss is above `suspect`; if that happens and `can_draw` them, this gives up and returns False.
    """
    value, by_factors, step, least, limit = (
        settings[0],
        settings[1] > 0,
        settings[2],
        settings[5],
        settings[6],
    )
    suspect, can_draw, size = settings[7], settings[9] > 0, path.shape[1]
    can_level = by_factors and settings[8] > 0  # not from a value that has run off, where all is level
    inner, trial = np.empty(size), np.empty(size)
    for end in range(2):
        side, furthest, best = 2.0 * end - 1, settings[3 + end], ends[end]
        # The excess over the limit is -1 at the best fit, and roughly linear in the distance.
        near, below, far, above = 0.0, -1.0, math.inf, math.inf
        last, before, distance = 0.0, -1.0, min(step, furthest)
        doubts = _MOST_DOUBTS
        for p in range(size):
            inner[p] = best[p] = path[0, p]
        for _ in range(_MOST_STEPS):
            held = value * math.exp(side * distance) if by_factors else value + side * distance
            loss = math.inf
            # A fit further out may have left the valley, so start from the last one inside the limit.
            for attempt in range(len(path) - 2):
                # A leap in the loss may be a start that is stranded, as on a step with no slope to follow.
                if attempt and loss < suspect:
                    break
                for p in range(size):
                    trial[p] = inner[p] if attempt < 2 else path[attempt + 2, p]
                    if path[1, p]:
                        trial[p] = held
                    elif attempt == 0:
                        move = path[3, p] * side * (distance - near) * (value if by_factors else 1.0)
                        # Along a valley that is followed by factors, the others run off by factors too.
                        if (path[2, p] and path[0, p] > 0) or (by_factors and path[0, p] * path[3, p] > 0):
                            trial[p] *= math.exp(min(move / path[0, p], 250.0))
                        else:
                            trial[p] += move
                found = refit(task, trial)
                if found < loss:
                    loss = found
                    for p in range(size):
                        best[p] = trial[p]
            if can_draw and not loss < suspect:
                return False
            excess = math.sqrt(max(loss - least, 0.0) / (limit - least)) - 1
            slope = (excess - before) / (distance - last) if distance != last else 0.0
            secant = distance - excess / slope if 0 < slope < math.inf else math.inf
            if abs(excess) < _TOLERANCE:
                near = far = secant if abs(secant - distance) < 0.02 * distance else distance
                break
            # A profile that has risen and levelled off has no end, whatever the arithmetic does further out.
            if can_level and -0.98 < excess < 0 and distance - last > 2 and abs(excess - before) < _TOLERANCE:
                far = math.inf
                break
            if excess < 0:
                near, below = distance, excess
                for p in range(size):
                    inner[p] = best[p]
            else:
                far, above = distance, excess
            # A leap this close to a good fit may be no rise at all, but a failure from a start further off.
            if far - near < 0.1 * far and below < -0.2 and doubts:
                distance, far, above, doubts = far, math.inf, math.inf, doubts - 1
                continue
            if near >= furthest or far - near < 1e-7 * far:
                break
            slow = abs(excess) > 0.5 * abs(before)
            last, before = distance, excess
            if far == math.inf:
                distance = min(secant, 3 * distance, furthest)
            elif near < secant < far and not slow:
                distance = secant
            else:
                share = below / (below - above) if above < math.inf else 0.5
                distance = near + (far - near) * min(max(share, 0.25), 0.75)
        best[size] = (near + far) / 2 if far < math.inf else math.nan
    return True
