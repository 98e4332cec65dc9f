"""Trees without content: read from lists of depths, counted, and drawn uniformly."""

import re
from bisect import bisect
from collections.abc import Callable, Iterable
from functools import cache
from itertools import accumulate

from biosym._errors import InputError
from biosym._expressions.parsing import MAX_DEPTH

MAX_NODES = 1000

# A node is the tuple of its children: none for a leaf, one for a function, two for an operator.
Structure = tuple["Structure", ...]
Uniform = Callable[[], float]

_DEPTHS = re.compile(r"\[\s*[0-9]{1,4}(\s*,\s*[0-9]{1,4})*\s*\]")


def read_structure(key: object) -> Structure:
    """The tree whose nodes lie at these depths, in preorder."""
    text = str(list(key) if isinstance(key, tuple) else key).strip()

    def malformed(cause: str) -> InputError:
        return InputError(f"The prior's structure {text[:80]!r} {cause}.")

    if not _DEPTHS.fullmatch(text):
        raise malformed("is no list of depths. Write it as '[0, 1, 1]'")
    depths = [int(depth) for depth in text[1:-1].split(",")]
    if len(depths) > MAX_NODES or max(depths) > MAX_DEPTH:
        raise malformed(f"is too large: the limits are {MAX_NODES:,} nodes and {MAX_DEPTH} levels")
    if depths[0] != 0 or 0 in depths[1:]:
        raise malformed("must have one root: a 0 at its start, and nowhere else")
    path: list[list[Structure]] = []  # the children so far of each node that is still open
    for place, depth in enumerate([*depths, 1], start=1):
        if depth > len(path):
            raise malformed(f"skips a level at node {place}. A child lies 1 below its parent")
        while len(path) > depth:
            closed = tuple(path.pop())
            path[-1].append(closed)
            if len(path[-1]) > 2:
                raise malformed("gives a node three children. An operator has two, and a function one")
        path.append([])
    return tuple(path[0])


def depths_of(structure: Structure, depth: int = 0) -> list[int]:
    return [depth, *(each for child in structure for each in depths_of(child, depth + 1))]


def thresholds(weights: Iterable[float]) -> list[float]:
    """Bisecting these with a uniform number in [0, 1) picks an index in proportion to its weight."""
    *sums, total = accumulate(weights)
    return [each / total for each in sums]


_COUNTS = [0, 1, 1]


def count(nodes: int) -> int:
    """How many structures have this many nodes: a Motzkin number."""
    for n in range(len(_COUNTS), nodes + 1):
        _COUNTS[n : n + 1] = [((2 * n - 1) * _COUNTS[n - 1] + 3 * (n - 2) * _COUNTS[n - 2]) // (n + 1)]
    return _COUNTS[nodes]


@cache
def _scaled_count(nodes: int) -> float:
    """Counts grow about threefold with each node. Floats multiply faster than their hundreds of digits."""
    return float(count(nodes) / 3**nodes)


@cache
def _splits(nodes: int) -> list[float]:
    """Thresholds for the size of an operator's left child, with 0 standing for a function."""
    pairs = (_scaled_count(left) * _scaled_count(nodes - 1 - left) for left in range(1, nodes - 1))
    return thresholds([_scaled_count(nodes - 1), *pairs])


def draw_structure(nodes: int, random: Uniform) -> Structure:
    """One of the structures of this size, all equally likely."""
    if nodes <= 2:
        return ((),) if nodes == 2 else ()
    if left := bisect(_splits(nodes), random()):
        return draw_structure(left, random), draw_structure(nodes - 1 - left, random)
    return (draw_structure(nodes - 1, random),)
