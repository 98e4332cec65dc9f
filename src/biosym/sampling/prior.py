"""Ways to make a prior: from a list of names, or from example equations."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from biosym._errors import InputError
from biosym._expressions import Expr, number
from biosym.sampling._equation import Equation, as_equation, is_constant

__all__ = ["get_frequencies", "prior_from_space"]

_KINDS = ("features", "functions", "operators")  # by the number of children


def prior_from_space(space: Iterable[Any]) -> dict[str, float]:
    """Equal weights for these functions, operators or structures."""
    if isinstance(space, str):
        raise InputError(f"prior_from_space takes a list of names, such as [{space!r}].")
    return _shares(Counter(dict.fromkeys(map(str, space), 1)))


def get_frequencies(equations: Iterable[Any]) -> dict[str, Any]:
    """The prior, with conditionals, whose weights are the shares of each part in these equations.

    They may also be text or SymPy expressions. A branch without variables counts as one constant.
    """
    if isinstance(equations, str | Equation):
        equations = [equations]
    structures: Counter[str] = Counter()
    overall = _tallies()
    below: dict[tuple[int, str], dict[str, Counter[str]]] = defaultdict(_tallies)
    for equation in equations:
        expr = _folded(as_equation(equation).expr)
        structures[str(Equation(expr).structure)] += 1
        for node in expr.walk():
            _tally(overall, node)
            for child in node.args:
                _tally(below[len(node.args), node.op], child)
    if not structures:
        raise InputError("There are no equations to learn a prior from. Give at least one.")

    def tables(tallies: dict[str, Counter[str]]) -> dict[str, dict[str, float]]:
        return {kind: _shares(counts) for kind, counts in tallies.items()}

    def conditionals(children: int) -> dict[str, Any]:
        return {name: tables(below[arity, name]) for arity, name in sorted(below) if arity == children}

    return {
        "structures": _shares(structures),
        **tables(overall),
        "function_conditionals": conditionals(1),
        "operator_conditionals": conditionals(2),
    }


def _tallies() -> dict[str, Counter[str]]:
    return {kind: Counter() for kind in _KINDS} | {"features": Counter(constants=0, variables=0)}


def _tally(tallies: dict[str, Counter[str]], node: Expr) -> None:
    if len(node.args) >= len(_KINDS):
        raise InputError(
            f"A prior cannot hold {node.op}, which takes over two arguments. Leave those equations out."
        )
    name = node.op if node.args else "constants" if node.is_number else "variables"
    tallies[_KINDS[len(node.args)]][name] += 1


def _shares(counts: Counter[str]) -> dict[str, float]:
    total = counts.total() or 1
    return {name: count / total for name, count in counts.items()}


def _folded(expr: Expr) -> Expr:
    """The tree with a number in place of each constant, and of each branch made of constants."""
    if not expr.args:
        return number(1) if is_constant(expr.name) else expr
    args = tuple(map(_folded, expr.args))
    return number(1) if all(arg.is_number for arg in args) else Expr(expr.op, args)
