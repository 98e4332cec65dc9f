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
from biosym.datasets._dynamics import decay_ode, logistic_ode, lotka_volterra_ode, oscillator_ode, sir_ode

__all__ = [
    "BENCHMARKS",
    "Benchmark",
    "damped_oscillation",
    "decay_ode",
    "exponential",
    "gompertz",
    "hill",
    "logistic",
    "logistic_ode",
    "lotka_volterra_ode",
    "michaelis_menten",
    "oscillator_ode",
    "power_law",
    "sir_ode",
]
