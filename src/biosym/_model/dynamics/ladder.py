"""From short segments to whole runs: the steps on the way, and whether a fit can take the next."""

import math

import numpy as np

from biosym._model.dynamics.courses import Courses
from biosym._model.dynamics.shooting import Shooting, Solution


def ladder(courses: Courses, freedom: np.ndarray) -> list[list[int]]:
    """Numbers of segments for each run, from short ones that any equation can follow to whole runs."""
    pieces = []
    for rows, wiggles in zip(courses.slices, freedom, strict=True):
        times = len(np.unique(courses.times[rows][courses.seen[rows].any(axis=1)]))
        pieces.append(max(1, min(times // 5, int(wiggles / 3))))
    rungs = [pieces]
    while max(rungs[-1]) > 1:
        rungs.append([max(1, round(count / 3.5)) for count in rungs[-1]])
    return rungs


def follows(short: Shooting, before: Solution, long: Shooting, after: Solution, leniently: bool) -> bool:
    """Whether a fit on longer segments is about as good, given the initial values that it does without."""
    ratio = (after.loss + long.floor) / (before.loss + short.floor)
    saved = short.stretches.nuisances - long.stretches.nuisances
    if short.size * math.log(ratio) < saved * math.log(max(short.size, 8)):
        return True
    return leniently and ratio < (5 if after.loss < 0.2 * long.spread else 1.5)
