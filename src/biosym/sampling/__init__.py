"""Random equations from a prior, for benchmarks and training sets. See docs/sampling.md."""

from biosym.sampling._data import export_to_srbench, instantiate_constants, sample_data
from biosym.sampling._distances import normalized_tree_distance, prediction_distance
from biosym.sampling._drawing import sample, stream
from biosym.sampling._equation import Equation
from biosym.sampling.prior import get_frequencies, prior_from_space

__all__ = [
    "Equation",
    "export_to_srbench",
    "get_frequencies",
    "instantiate_constants",
    "normalized_tree_distance",
    "prediction_distance",
    "prior_from_space",
    "sample",
    "sample_data",
    "stream",
]
