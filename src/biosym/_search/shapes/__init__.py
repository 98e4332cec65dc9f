"""The default strategy: visit each distinct shape once, and solve for its numbers."""
