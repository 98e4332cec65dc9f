"""The tree that users hold, and its text as an S-expression."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

from biosym._errors import InputError, unknown_name
from biosym._expressions import Expr, call, parse, symbol, to_text
from biosym._expressions.parsing import MAX_DEPTH, MAX_LENGTH, checked_size
from biosym._search.evolution.genome import depth_of
from biosym.operators import TABLE, lookup
from biosym.sampling import Equation

_WORD = re.compile(r"[()]|`[^`]+`|[^\s()]+")
_OPENS_A_LIST = re.compile(r"\s*\(\s*[^\s()]+[\s()]")


@dataclass(frozen=True, slots=True, repr=False)
class Tree(Equation):
    """An expression tree. It prints as an S-expression, and has all that a sampled `Equation` has."""

    @classmethod
    def parse(cls, text: str) -> "Tree":
        """From `(+ (* x 3.14) y)` or `x*3.14 + y`. Text that reads both ways is an S-expression."""
        if len(text) > MAX_LENGTH or not _OPENS_A_LIST.match(text):
            return cls(parse(text))
        try:
            return cls(_read(text))
        except InputError as as_a_list:
            try:
                return cls(parse(text))
            except InputError as as_infix:
                raise InputError(f"As an S-expression: {as_a_list}\nAs infix: {as_infix}") from None

    @property
    def sexpr(self) -> str:
        return _written(self.expr)

    @property
    def infix(self) -> str:
        return to_text(self.expr)

    @property
    def size(self) -> int:
        """The number of nodes."""
        return self.expr.size()

    @property
    def depth(self) -> int:
        """The most steps from the root to a leaf."""
        return depth_of(self.expr)

    def __repr__(self) -> str:
        return self.sexpr


def _written(expr: Expr) -> str:
    if expr.args:
        name = expr.op if expr.op.rstrip("_") not in ("and", "or", "not") else expr.op[:-1]
        return f"({name} {' '.join(map(_written, expr.args))})"
    return f"`{expr.name}`" if expr.is_symbol and not expr.name.isidentifier() else to_text(expr)


def _read(text: str) -> Expr:
    words = iter(_WORD.findall(text))
    expr = _item(next(words), words, 0)
    if extra := next(words, None):
        raise InputError(f"The tree is complete before {extra!r}. Check its brackets.")
    return checked_size(expr)


def _item(word: str, words: Iterator[str], depth: int) -> Expr:
    if word != "(":
        return _leaf(word)
    name = next(words, ")")
    if (operator := lookup(name)) is None:
        raise unknown_name("operator", name, TABLE)
    args: list[Expr] = []
    for word in words:
        if depth + len(args) > MAX_DEPTH:
            raise InputError(f"The tree nests or chains more than {MAX_DEPTH} operations.")
        if word == ")":
            break
        args.append(_item(word, words, depth + 1))
    else:
        raise InputError(f"The bracket before {name} is never closed.")
    if len(args) == operator.arity:
        return call(operator.name, *args)
    if operator.name == "-" and len(args) == 1:
        return -args[0]
    if operator.name in ("+", "*", "and_", "or_") and len(args) > 2:
        return reduce(lambda a, b: call(operator.name, a, b), args)
    raise InputError(f"{name} takes {operator.arity} argument(s), not {len(args)}.")


def _leaf(word: str) -> Expr:
    if word.isidentifier() and word != "pi":
        return symbol(word)
    if not re.match(r"[-+]?[\w.`]", word) or (leaf := parse(word)).args:
        raise InputError(f"{word!r} is no number or name. Put an operator first in its brackets.")
    return leaf
