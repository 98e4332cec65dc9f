"""Random trees, and the moves that make new trees from old ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from biosym._expressions import Expr
from biosym._kernels import breeding
from biosym._search.evolution.genome import Alphabet, Trees, depth_of
from biosym.operators import TABLE

_USUAL = {"+": 4, "*": 4, "-": 2, "/": 2, "if_else": 4}  # times as likely as another operator
_CONSTANT_SHARE = 0.3
_PATIENCE = 300  # repeats in a row, after which there are taken to be no more trees


@dataclass(frozen=True)
class Genes:
    """What new nodes are made of, and the limits on a tree. `constants` is their range, or None for none."""

    functions: Sequence[str]
    variables: int
    constants: tuple[float, float] | None
    integers: bool
    min_depth: int
    max_depth: int
    max_size: int
    constant_branches: bool = True


class Breeder:
    """New variables are the alphabet's first ones."""

    def __init__(self, genes: Genes, alphabet: Alphabet, seed: int | None) -> None:
        self.genes, self.alphabet, self.rng = genes, alphabet, np.random.default_rng(seed)
        self.rules = np.zeros(1, breeding.RULES)
        rules = self.rules[0]
        for name in ("variables", "integers", "min_depth", "max_depth", "max_size", "constant_branches"):
            rules[name] = getattr(genes, name)
        if genes.constants:
            rules["low"], rules["high"] = genes.constants
            rules["constant_share"] = _CONSTANT_SHARE if genes.variables else 1.0
        functions = [alphabet.codes[name] for name in genes.functions for _ in range(_USUAL.get(name, 1))]
        rules["functions"][: len(functions)], rules["choices"] = functions, len(functions)
        rules["arities"][list(alphabet.codes.values())] = [TABLE[name].arity for name in alphabet.codes]
        rules["random"] = self.rng.integers(2**63)
        self._grown = 0

    def allows(self, expr: Expr) -> bool:
        genes = self.genes
        return expr.size() <= genes.max_size and genes.min_depth <= depth_of(expr) <= genes.max_depth

    def ramped(self, count: int, shallowest: int, deepest: int) -> Trees:
        """Koza's ramped half-and-half: a full tree and a grown one at each depth in turn, less those too large."""
        turns, trees = self._grown + np.arange(count), Trees.blank(count, self.genes.max_size)
        self._grown += count
        depths = shallowest + turns // 2 % (deepest - shallowest + 1)
        breeding.grow(self.rules, depths, turns % 2 == 0, shallowest, trees.tokens, trees.sizes)
        return trees[np.flatnonzero(trees.sizes)]

    def distinct(self, draw: Callable[[int], Trees], count: int) -> list[Expr]:
        """That many different trees, or as many as there seem to be."""
        found: dict[bytes, Expr] = {}
        repeats = 0
        while len(found) < count and repeats < _PATIENCE + 10 * len(found):
            before, trees = len(found), draw(count - len(found))
            for row in range(len(trees)):
                if trees.code(row) not in found:
                    found[trees.code(row)] = self.alphabet.decode(trees, row)
            repeats = 0 if len(found) > before else repeats + count - before
        return list(found.values())

    def vary(self, moves: np.ndarray | int, trees: Trees, mates: Trees | None = None) -> Trees:
        """Makes the moves in place, with each tree's shares coming from its mate."""
        mates = trees if mates is None else mates
        breeding.vary(
            self.rules, np.full(len(trees), moves), trees.tokens, trees.sizes, mates.tokens, mates.sizes
        )
        return trees
