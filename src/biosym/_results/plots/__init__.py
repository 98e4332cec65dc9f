"""Plots. Results are laid out as plain scenes, which Matplotlib draws for users and SVG for reports."""
