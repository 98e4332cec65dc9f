"""Saving results as versioned JSON, and loading them again."""

from biosym._storage.files import load, save

__all__ = ["load", "save"]
