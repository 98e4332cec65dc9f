"""Tables with names above their columns."""
