"""The main jobs: each checks its input, runs a search or a fit, and finishes the result."""
