"""Hard constraints: a quick check on a grid for any candidate, and a proof for those that are returned."""
