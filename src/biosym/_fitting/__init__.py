"""One objective: an expression and data give parameters and a score."""
