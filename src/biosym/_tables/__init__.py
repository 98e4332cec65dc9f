"""Read files as laboratories save them, and get numbers out of tables."""

from biosym._tables.columns import find_column, is_numeric, numeric_column, unit_of
from biosym._tables.read import read_table

__all__ = ["find_column", "is_numeric", "numeric_column", "read_table", "unit_of"]
