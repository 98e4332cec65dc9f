"""Simulated data with a known law. Every function is seeded, and `noise` is a standard deviation."""

from biosym.datasets._curves import (
    BENCHMARKS,
    Benchmark,
    damped_oscillation,
    exponential,
    gompertz,
    hill,
    logistic,
    michaelis_menten,
    power_law,
)

__all__ = [
    "BENCHMARKS",
    "Benchmark",
    "damped_oscillation",
    "exponential",
    "gompertz",
    "hill",
    "logistic",
    "michaelis_menten",
    "power_law",
]
