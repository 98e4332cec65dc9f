"""Telling a table of records from an array, without loading pandas."""

from collections.abc import Mapping
from typing import Any


def holds_records(X: Any) -> bool:
    """Whether it is a structured array, or a list with a mapping for each row."""
    if isinstance(X, list):
        return bool(X) and all(isinstance(row, Mapping) for row in X)
    return bool(getattr(getattr(X, "dtype", None), "names", None))
