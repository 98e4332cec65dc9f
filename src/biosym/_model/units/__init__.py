"""Units: read from text, carried through a formula to its parameters, and combined into pure numbers."""
