"""The factors that a climb may put into a term, each with its values on the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import numpy as np

from biosym._kernels.tokens import PARAMETER, TERM, TOKEN, Programs, token
from biosym._model.objective import Effort, Objective, summary
from biosym._search.shapes.encoding import decode
from biosym._search.shapes.leaders import NATS_PER_PARAMETER
from biosym._search.shapes.library import BASIC, PAIRS, WIDER, Library, Product
from biosym._search.shapes.shape import INPUT, Term

_SINGLE_POWERS = (1.0, -1.0, 2.0, -2.0, 4.0, -4.0)
_MANY_INPUTS = 6  # from which no factor holds three, and no function two
_DRAWS = 5  # of each function's parameters
_ONLY_DRAW = Effort(starts=1, probes=1, steps=0, tolerance=1.0)


@dataclass(frozen=True, eq=False)
class Columns:
    """Products of factors and their costs. A row of `values`, times its scale, belongs to each.

    Functions come several times, with the parameters that their `programs` hold.
    """

    factors: list[Product]
    costs: np.ndarray
    scales: np.ndarray
    values: np.ndarray
    programs: Programs | None = None

    @cached_property
    def squares(self) -> np.ndarray:
        return self.values**2

    def product(self, index: int) -> Product:
        if self.programs is None:
            return self.factors[index]
        return decode((Term(self.factors[index]),), self.programs.program(index))[0].factors


def monomials(objective: Objective, library: Library, inputs: Sequence[int]) -> Columns:
    """Products of up to three inputs and their inverses."""
    X, powers = objective.X, list(_powers(inputs))
    values, scales = np.ones((len(powers), len(X))), np.ones(len(powers))
    raised = {(c, p): (X[:, c] / library.scales[c]) ** p for c in inputs for p in _SINGLE_POWERS}
    for i, each in enumerate(powers):
        for column, power in each:
            values[i] *= raised[column, power]
            scales[i] *= np.float64(library.scales[column]) ** power
    values[~(np.abs(values) < 1e100)] = 0.0  # a zero dose, which the term may well cancel
    factors = [tuple(library.input(*power) for power in each) for each in powers]
    return Columns(factors, np.array(list(map(library.cost, factors))), scales, values)


def _powers(inputs: Sequence[int]) -> Iterator[tuple[tuple[int, float], ...]]:
    yield ()
    yield from (((column, power),) for column in inputs for power in _SINGLE_POWERS)
    for count in (2, 3) if len(inputs) < _MANY_INPUTS else (2,):
        for some, powers in product(combinations(inputs, count), product((1.0, -1.0), repeat=count)):
            yield tuple(zip(some, powers, strict=True))


def functions(objective: Objective, library: Library, inputs: Sequence[int]) -> Columns:
    """The library's other factors, with their parameters drawn as for a fit."""
    shelves = [BASIC, WIDER, PAIRS] if len(inputs) < _MANY_INPUTS else [BASIC]
    factors, codes, sizes = [], [], []
    for filler in library.fillers(shelves, inputs, 0):
        if all(f.op == INPUT and f.power.is_integer() and f.power != 3 for f in filler.factors):
            continue
        size = np.count_nonzero(np.frombuffer(filler.code, TOKEN)["op"] == PARAMETER)
        copies = _DRAWS if size else 1
        factors += [filler.factors] * copies
        codes += [filler.code + token(TERM)] * copies
        sizes += [size] * copies
    programs, plain = Programs.join(codes), Objective(objective.X, objective.y)
    plain.fit(programs, _ONLY_DRAW)
    programs.tokens["value"][programs.stops - 1] = 1.0
    values = plain.values(programs)
    scales = np.abs(values).max(axis=1)
    values = np.where(((scales > 0) & (scales < np.inf))[:, None], values / scales[:, None], 0.0)
    return Columns(
        factors, summary(programs)[1] + NATS_PER_PARAMETER * np.array(sizes), scales, values, programs
    )
