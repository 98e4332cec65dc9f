"""Population searches, and the building blocks that they are made of. See docs/strategies.md."""

from biosym._search.evolution.blocks import generate_population, share, simplify, substitute
from biosym._search.evolution.strategies import DifferenceFirefly, Firefly, Genetic, ImmunePlasma
from biosym._search.evolution.tree import Tree

__all__ = [
    "DifferenceFirefly",
    "Firefly",
    "Genetic",
    "ImmunePlasma",
    "Tree",
    "generate_population",
    "share",
    "simplify",
    "substitute",
]
