"""Plumbing that every layer may use. None of it knows of laws or data."""
