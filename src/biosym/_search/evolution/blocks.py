"""The building blocks, one tree at a time. They run the same code as the strategies do on batches."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from biosym._errors import InputError
from biosym._expressions import Expr, symbol
from biosym._expressions.simplifying import simplified
from biosym._kernels.breeding import MAX_SIZE, SHARE, SUBSTITUTE
from biosym._search.evolution.breeding import Breeder, Genes
from biosym._search.evolution.genome import Alphabet, Trees
from biosym._search.evolution.settings import MAX_DEPTH, MAX_POPULATION, check_limits, constant_range
from biosym._search.evolution.tree import Tree
from biosym._support.checks import one_or_more, whole
from biosym.operators import TABLE, resolve
from biosym.sampling import Equation, stream
from biosym.sampling._drawing import checked_seed
from biosym.sampling._equation import check_defined
from biosym.sampling._weights import PriorLike

Names = str | Iterable[str]
Range = tuple[float, float] | None

_USUAL_DEPTH = 4


def generate_population(
    size: int,
    functions: Names = "plain",
    variables: Names = "x",
    constants: Range = (-2.0, 2.0),
    *,
    integers: bool = False,
    min_depth: int = 1,
    max_depth: int | None = None,
    max_size: int = MAX_SIZE,
    prior: PriorLike = None,
    seed: int | None = None,
) -> list[Tree]:
    """`size` different trees, by ramped half-and-half: full and grown ones in turn, at each depth.

    functions: a set such as "plain" or "logical", or names from `biosym.operators`.
    variables, constants: the terminals: names, and a range to draw from, or None. `integers` draws whole ones.
    min_depth, max_depth: the ramp, by default from 1 to 4. A lone leaf has depth 0.
    prior: draw from this prior of `biosym.sampling` instead, whose functions then replace `functions`.
    """
    whole("size", size, 1, MAX_POPULATION)
    if max_depth is None:
        max_depth = (
            max(_USUAL_DEPTH, whole("min_depth", min_depth, 0, MAX_DEPTH)) if prior is None else MAX_DEPTH
        )
    check_limits(min_depth, max_depth, max_size)
    names = _names(variables)
    genes = _genes(functions, names, constants, integers, min_depth, max_depth, max_size)
    breeder = Breeder(genes, Alphabet(names, TABLE), checked_seed(seed))
    draw = (lambda n: breeder.ramped(n, min_depth, max_depth)) if prior is None else _sampler(breeder, prior)
    found = breeder.distinct(draw, size)
    if len(found) < size:
        raise InputError(
            f"Only {len(found)} different trees turned up within these limits, not {size}. "
            "Ask for fewer, or allow more terminals, functions, depth or size."
        )
    return list(map(Tree, found))


def share(
    source: Equation | str,
    target: Equation | str,
    *,
    max_depth: int = MAX_DEPTH,
    max_size: int = MAX_SIZE,
    seed: int | None = None,
) -> Tree:
    """A copy of the target, with a random subtree of the source in place of a random node.

    It equals the target only if no other tree within the limits turns up.
    """
    check_limits(0, max_depth, max_size)
    giver, taker = _expr(source), _expr(target)
    alphabet = Alphabet(_names([*giver.symbols(), *taker.symbols()]), TABLE)
    breeder = Breeder(Genes((), 0, None, False, 0, max_depth, max_size), alphabet, checked_seed(seed))
    child = breeder.vary(SHARE, alphabet.encode([taker], MAX_SIZE), alphabet.encode([giver], MAX_SIZE))
    return Tree(alphabet.decode(child, 0))


def substitute(
    tree: Equation | str,
    functions: Names = "plain",
    variables: Names | None = None,
    constants: Range = (-2.0, 2.0),
    *,
    integers: bool = False,
    seed: int | None = None,
) -> Tree:
    """A copy in which a random node, the root included, is another of the same arity, with the same children.

    The sets are as for `generate_population`. By default the variables are the tree's own.
    """
    expr = _expr(tree)
    names = _names(expr.symbols() if variables is None else variables)
    alphabet = Alphabet(_names([*names, *expr.symbols()]), TABLE)
    genes = _genes(functions, names, constants, integers, 0, MAX_SIZE, MAX_SIZE)
    child = Breeder(genes, alphabet, checked_seed(seed)).vary(SUBSTITUTE, alphabet.encode([expr], MAX_SIZE))
    return Tree(alphabet.decode(child, 0))


def simplify(tree: Equation | str, *, algebra: bool = True) -> Tree:
    """Folds each branch without a variable to one constant, and with `algebra` removes what cancels.

    The value stays the same, up to rounding, wherever it was defined.
    """
    return Tree(simplified(_expr(tree), algebra))


def _expr(tree: Equation | str) -> Expr:
    if not isinstance(tree, Equation | str):
        raise InputError(f"Expected a tree or its text, not {type(tree).__name__}. Give one at a time.")
    expr = (Tree.parse(tree) if isinstance(tree, str) else tree).expr
    if expr.size() > MAX_SIZE:
        raise InputError(f"The tree has {expr.size():,} nodes; the limit is {MAX_SIZE:,}.")
    check_defined(expr.operators())
    return expr


def _names(variables: Names | None) -> list[str]:
    names = one_or_more(variables)
    if not all(name is None or (isinstance(name, str) and name) for name in names):
        raise InputError(f"variables must be names, such as ['x', 'y'], not {variables!r}.")
    return [name for name in dict.fromkeys(names) if name]


def _genes(functions: Names, variables: list[str], constants: Range, integers: bool, *limits: Any) -> Genes:
    if not variables and constants is None:
        raise InputError(
            "There are no terminals to end a branch with. Give variables, or a range of constants."
        )
    return Genes(
        resolve(functions), len(variables), constant_range(constants, integers), bool(integers), *limits
    )


def _sampler(breeder: Breeder, prior: PriorLike) -> Callable[[int], Trees]:
    """Draws the sampler's equations, in our variables, with each of their constants drawn as a terminal."""
    genes, rng, variables = breeder.genes, breeder.rng, list(map(symbol, breeder.alphabet.variables))
    if not variables:
        raise InputError("The sampler's equations need a variable. Name one in variables.")
    equations = stream(prior, len(variables), seed=int(rng.integers(2**62)))
    renamed: dict[str, Expr | float] = {f"x_{i}": each for i, each in enumerate(variables, start=1)}

    def terminal() -> Expr | float:
        if genes.constants is None:
            return variables[rng.integers(len(variables))]
        low, high = genes.constants
        return rng.uniform(low, high + 1) // 1 if genes.integers else rng.uniform(low, high)

    def draw(count: int) -> Trees:
        drawn = [
            e.expr.substitute({c: terminal() for c in e.constants} | renamed)
            for e in islice(equations, count)
        ]
        check_defined(set().union(*map(Expr.operators, drawn)))
        allowed = list(filter(breeder.allows, drawn))
        return breeder.alphabet.encode(allowed, max(map(Expr.size, allowed), default=1))

    return draw
