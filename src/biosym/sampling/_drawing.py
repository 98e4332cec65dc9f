"""Drawing equations: first a structure, then each node's content given its parent."""

from bisect import bisect
from collections.abc import Callable, Iterator
from itertools import islice
from numbers import Integral
from random import Random
from typing import Any

from biosym._collector import collector_paused
from biosym._errors import InputError
from biosym._expressions import Expr, symbol
from biosym.sampling._equation import Equation, check_defined
from biosym.sampling._feasibility import check_sizes, check_structures
from biosym.sampling._reducing import Reducer
from biosym.sampling._structures import MAX_NODES, Structure, count, depths_of, draw_structure, thresholds
from biosym.sampling._weights import Prior, PriorLike, Tables, read_prior

MAX_VARIABLES = 10_000
MAX_LIST = 10_000_000

_SMALLEST, _USUAL_LARGEST = 3, 6
_PATIENCE = 20_000  # redraws in a row
_PATIENCE_PER_FIND = 30  # the last equations of a large space are rarer than those of a small one
_TRIES_PER_BRANCH = 12
_REDRAWS_PER_NODE = 20
_CONSTANTS = [symbol(f"c_{i}") for i in range(1, MAX_NODES // 2 + 1)]


def sample(
    n: int = 1,
    prior: PriorLike = None,
    max_num_variables: int = 1,
    *,
    depth: int | None = None,
    max_depth: int | None = None,
    unique: bool = False,
    reduced: bool = False,
    seed: int | None = None,
) -> list[Equation]:
    """A list of `n` random equations.

    prior: a dictionary of weights (see docs/sampling.md), the path of one in JSON, or "biology".
    max_num_variables: each variable is drawn from x_1 up to this one.
    depth: the number of NODES, not of levels. All structures of that size are equally likely.
    max_depth: the same, for all structures from 3 nodes up to this many. Either replaces the prior's.
    unique: never give one tree twice.
    reduced: give only equations that do not simplify, and that are finite somewhere.
    seed: one seed gives the same equations in every process. By default each call differs.
    """
    equations = stream(
        prior, max_num_variables, depth=depth, max_depth=max_depth, unique=unique, reduced=reduced, seed=seed
    )
    # Trees hold no cycles, yet searching them for some takes longer than drawing them.
    with collector_paused():
        return list(islice(equations, whole("n", n, 0, MAX_LIST)))


def stream(
    prior: PriorLike = None,
    max_num_variables: int = 1,
    *,
    depth: int | None = None,
    max_depth: int | None = None,
    unique: bool = False,
    reduced: bool = False,
    seed: int | None = None,
) -> Iterator[Equation]:
    """The equations of `sample`, without end. Memory stays constant unless `unique` is set."""
    weights = read_prior(prior)
    random = Random(checked_seed(seed)).random  # the one method whose sequence Python promises to keep
    structure = _structure_source(weights, depth, max_depth, random)
    variables = whole("max_num_variables", max_num_variables, 1, MAX_VARIABLES)
    filler = (_ReducingFiller if reduced else _Filler)(weights, variables, random)
    if unique or reduced:
        return _selected(structure, filler, unique, reduced)
    return map(Equation, map(filler.fill, iter(structure, None)))


def whole(name: str, value: Any, least: int, most: float) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"to {most:,}" if most < float("inf") else "up"
        raise InputError(f"{name} must be a whole number from {least} {span}, not {value!r}.")
    return int(value)


def checked_seed(seed: Any) -> int | None:
    return None if seed is None else whole("seed", seed, 0, float("inf"))


def _structure_source(
    prior: Prior, depth: int | None, max_depth: int | None, random: Callable[[], float]
) -> Callable[[], Structure]:
    if depth is not None and max_depth is not None:
        raise InputError("Give depth or max_depth, not both.")
    if depth is None and max_depth is None and prior.structures is not None:
        if not prior.structures:
            raise InputError(
                "prior['structures'] has no weight above 0. Give one some weight, or leave it out."
            )
        check_structures(prior, prior.structures)
        listed, limits = list(prior.structures), thresholds(prior.structures.values())
        return lambda: listed[bisect(limits, random())]
    if depth is not None:
        least = most = whole("depth, the number of nodes,", depth, 1, MAX_NODES)
    else:
        largest = _USUAL_LARGEST if max_depth is None else max_depth
        least, most = _SMALLEST, whole("max_depth, the number of nodes,", largest, _SMALLEST, MAX_NODES)
    check_sizes(prior, range(least, most + 1))
    limits = thresholds(map(count, range(least, most + 1)))
    return lambda: draw_structure(least + bisect(limits, random()), random)


class _Menu:
    """One parent's weights, ready to draw from."""

    def __init__(self, tables: Tables) -> None:
        self.names = [list(table) for table in tables]
        self.limits = [thresholds(table.values()) if table else [] for table in tables]
        self.constant = p = tables.features.get("constants", 0.0)
        # The chance that a given one of two leaves is a constant, if not both are: p(1 - p)/(1 - p**2).
        self.constant_in_pair = p / (1 + p)


class _Filler:
    """Gives each node of a structure its content."""

    def __init__(self, prior: Prior, variables: int, random: Callable[[], float]) -> None:
        self._random = random
        self._root = _Menu(prior.overall)
        self._menus = {name: _Menu(prior.below(name)) for name in prior.names()}
        self._variables = [symbol(f"x_{i}") for i in range(1, variables + 1)]
        self._constants_used = 0
        self.redraws = 0

    def fill(self, structure: Structure) -> Expr:
        self._constants_used = 0
        return self._branch(structure, self._root) if structure else self._leaf(self._root)

    def _branch(self, structure: Structure, above: _Menu) -> Expr:
        arity = len(structure)
        name = above.names[arity][bisect(above.limits[arity], self._random())]
        menu, left, right = self._menus[name], structure[0], structure[-1]
        if arity == 1:
            return Expr(name, (self._branch(left, menu) if left else self._variable(),))
        if left or right:
            first = self._branch(left, menu) if left else self._leaf(menu)
            return Expr(name, (first, self._branch(right, menu) if right else self._leaf(menu)))
        chance = self._random()
        if chance < menu.constant_in_pair:
            return Expr(name, (self._constant(), self._variable()))
        second = self._constant() if chance < 2 * menu.constant_in_pair else self._variable()
        return Expr(name, (self._variable(), second))

    def _leaf(self, menu: _Menu) -> Expr:
        return self._constant() if self._random() < menu.constant else self._variable()

    def _variable(self) -> Expr:
        return self._variables[int(self._random() * len(self._variables))]

    def _constant(self) -> Expr:
        self._constants_used += 1
        return _CONSTANTS[self._constants_used - 1]


class _StuckError(Exception):
    """No reduced content was found for a branch."""


class _ReducingFiller(_Filler):
    """Redraws only the branch that simplifies. Whole large trees would almost never pass at once."""

    def __init__(self, prior: Prior, variables: int, random: Callable[[], float]) -> None:
        check_defined(prior.names())
        super().__init__(prior, variables, random)
        self._reducer = Reducer()
        self._last_redraw = 0

    def fill(self, structure: Structure) -> Expr:
        self._last_redraw = self.redraws + _REDRAWS_PER_NODE * len(depths_of(structure))
        return super().fill(structure)

    def _branch(self, structure: Structure, above: _Menu) -> Expr:
        constants_used = self._constants_used
        for _ in range(_TRIES_PER_BRANCH):
            self._constants_used = constants_used
            try:
                if self._reducer.accepts(branch := super()._branch(structure, above)):
                    return branch
            except _StuckError:
                pass  # another name for this node may give its children better weights
            self.redraws += 1
            if self.redraws > self._last_redraw:
                break
        raise _StuckError


def _selected(
    structure: Callable[[], Structure], filler: _Filler, unique: bool, reduced: bool
) -> Iterator[Equation]:
    seen: set[Expr] = set()
    found = 0
    while filler.redraws < _PATIENCE + _PATIENCE_PER_FIND * len(seen):
        try:
            expr = filler.fill(structure())
        except _StuckError:
            continue
        if unique:
            seen.add(expr)
            if len(seen) == found:
                filler.redraws += 1
                continue
        found, filler.redraws = found + 1, 0
        yield Equation(expr)
    wanted = " and ".join(["unique"] * unique + ["reduced"] * reduced)
    raise InputError(
        f"The prior ran out of {wanted} equations after {found:,}: {filler.redraws:,} redraws gave no more. "
        "Ask for fewer, or allow other sizes, more variables or more operators."
    )
