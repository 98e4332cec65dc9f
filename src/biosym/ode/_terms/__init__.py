"""What equations are built from: rates, sums of them, and named systems."""
