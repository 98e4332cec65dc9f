"""Differential equations as a predictor."""
