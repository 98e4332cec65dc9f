"""Summaries as versioned JSON, and back."""

from biosym._results.files.envelope import read, save

__all__ = ["read", "save"]
