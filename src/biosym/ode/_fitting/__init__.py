"""Fitting equations of one form to the readings, by simulation."""
