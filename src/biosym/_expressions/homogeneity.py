"""How operators carry units. Any other takes a pure number and gives one, except *, / and **."""

# The result has the argument's unit, to this power.
DEGREES = {"neg": 1.0, "abs": 1.0, "relu": 1.0, "inv": -1.0, "sqrt": 0.5, "squared": 2.0, "cubed": 3.0}
# Both arguments have one unit.
COMPARISONS = ("<", "<=", ">", ">=")
ALIKE = ("+", "-", "max", "min", *COMPARISONS)
