"""The one expression type, and its ways to and from text, NumPy and SymPy."""

from biosym._expressions.names import identifiers
from biosym._expressions.parsing import parse
from biosym._expressions.printing import to_sympy, to_text
from biosym._expressions.tree import Expr, call, evaluate, number, symbol

__all__ = ["Expr", "call", "evaluate", "identifiers", "number", "parse", "symbol", "to_sympy", "to_text"]
