"""How readings scatter: the likelihood under each noise model, and the choice among them."""
