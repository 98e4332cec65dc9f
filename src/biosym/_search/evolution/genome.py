"""Trees in the form that evolves: rows of the kernels' own postfix tokens."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from biosym._expressions import Expr, call, number, symbol
from biosym._expressions.inlining import inline
from biosym._kernels.tokens import CONSTANT, INPUT, OPCODE, TOKEN, token
from biosym.operators import TABLE

_NODE = np.dtype((np.void, TOKEN.itemsize))  # NumPy copies these far faster than records


@dataclass(slots=True, eq=False)
class Trees:
    """A batch. A score is a description length, and an error the root mean square or mean absolute residual."""

    nodes: np.ndarray
    sizes: np.ndarray
    scores: np.ndarray
    errors: np.ndarray

    @classmethod
    def blank(cls, count: int, width: int) -> Trees:
        unscored = np.full((2, count), math.inf)
        return cls(np.zeros((count, width), _NODE), np.zeros(count, np.int64), *unscored)

    @property
    def tokens(self) -> np.ndarray:
        return self.nodes.view(TOKEN)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Any) -> Trees:
        """A copy of the rows with these numbers."""
        return Trees(
            self.nodes.take(rows, 0), self.sizes.take(rows), self.scores.take(rows), self.errors.take(rows)
        )

    def __setitem__(self, rows: Any, new: Trees) -> None:
        self.nodes[rows], self.sizes[rows] = new.nodes, new.sizes
        self.scores[rows], self.errors[rows] = new.scores, new.errors

    def __add__(self, other: Trees) -> Trees:
        return Trees(
            *(np.concatenate([getattr(self, name), getattr(other, name)]) for name in self.__slots__)
        )

    def best(self, count: int | None = None) -> Trees:
        """The defined ones, best first."""
        order = np.argsort(self.scores, kind="stable")[:count]
        return self[order[self.scores[order] < math.inf]]

    def code(self, row: int) -> bytes:
        return self.nodes[row, : self.sizes[row]].tobytes()


class Alphabet:
    """The codes of some variables and operators. Operators with a formula count down from 127."""

    def __init__(self, variables: Sequence[str], operators: Iterable[str]) -> None:
        self.variables = list(variables)
        composed = [name for name in dict.fromkeys(operators) if name not in OPCODE]
        self.codes = OPCODE | {name: 127 - place for place, name in enumerate(composed)}
        self._names = {code: name for name, code in self.codes.items()}
        self._columns = {name: column for column, name in enumerate(variables)}
        written = [self._formula(name) for name in composed]
        self.formulas = np.zeros((len(written), max(map(len, written), default=0)), TOKEN)
        for row, formula in zip(self.formulas, written, strict=True):
            row[: len(formula)] = formula
            row["role"][: len(formula)] = 1

    def _formula(self, name: str) -> np.ndarray:
        arguments = TABLE[name].arguments
        return Alphabet(arguments, ()).postfix(inline(call(name, *map(symbol, arguments))))

    def postfix(self, expr: Expr) -> np.ndarray:
        def code(node: Expr) -> bytes:
            if node.args:
                return b"".join(map(code, node.args)) + token(self.codes[node.op])
            return (
                token(CONSTANT, node.value) if node.is_number else token(INPUT, arg=self._columns[node.name])
            )

        return np.frombuffer(code(expr), TOKEN)

    def encode(self, exprs: Sequence[Expr], width: int) -> Trees:
        trees = Trees.blank(len(exprs), width)
        for row, tokens in enumerate(map(self.postfix, exprs)):
            trees.nodes[row, : len(tokens)], trees.sizes[row] = tokens.view(_NODE), len(tokens)
        return trees

    def decode(self, trees: Trees, row: int) -> Expr:
        stack: list[Expr] = []
        for op, _, column, _, value in trees.tokens[row, : trees.sizes[row]].tolist():
            if op < 0:
                stack.append(symbol(self.variables[column]) if op == INPUT else number(value))
            else:
                count = TABLE[self._names[op]].arity
                stack[-count:] = [Expr(self._names[op], tuple(stack[-count:]))]
        return stack[0]


def depth_of(expr: Expr) -> int:
    return 1 + max(map(depth_of, expr.args)) if expr.args else 0
