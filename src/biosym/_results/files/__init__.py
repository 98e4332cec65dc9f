"""Saving results as versioned JSON, and loading them again."""

from biosym._results.files.files import load, save

__all__ = ["load", "save"]
