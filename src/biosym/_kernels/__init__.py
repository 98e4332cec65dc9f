"""The only Numba code: arrays in, arrays out. Importing `tokens` alone does not load Numba."""
