"""Plates, their maps, and their blanks and controls."""
