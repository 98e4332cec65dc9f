"""What users get back: thin fronts over plain records."""

from biosym._results.front import Front
from biosym._results.model import Model
from biosym._results.parameter import Parameter

__all__ = ["Front", "Model", "Parameter"]
