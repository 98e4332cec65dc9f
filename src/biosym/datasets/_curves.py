"""Curves of one input. X has one column, sorted and drawn at random over the range."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from biosym._errors import InputError
from biosym._expressions import evaluate, parse
from biosym._support.checks import whole

Data = tuple[np.ndarray, np.ndarray]
Range = tuple[float, float]

_MICHAELIS_MENTEN = "V*x0/(K + x0)"
_HILL = "V*x0**n/(K**n + x0**n)"
_LOGISTIC = "L/(1 + exp(-k*(x0 - m)))"
_GOMPERTZ = "A*exp(-b*exp(-k*x0))"
_EXPONENTIAL = "A*exp(-k*x0)"
_POWER_LAW = "a*x0**b"


@dataclass(frozen=True)
class Benchmark:
    """A simulated experiment: its true `law` in x0, with `parameters`. Call it for `(X, y)`."""

    law: str
    parameters: Mapping[str, float]
    x_range: Range
    noise: float
    description: str = ""
    log_spaced: bool = False

    def __call__(self, n: int = 80, *, noise: float | None = None, seed: int = 0) -> Data:
        noise = self.noise if noise is None else noise
        low, high = self.x_range
        whole("n, the number of rows,", n, 1)
        if not 0 <= noise < np.inf:
            raise InputError(f"noise is a standard deviation, so it must be 0 or more, not {noise!r}.")
        if not (0 if self.log_spaced else -np.inf) < low < high < np.inf:
            above = ", both above 0" if self.log_spaced else ""
            raise InputError(f"x_range must be (low, high){above}, not {self.x_range!r}.")
        rng = np.random.default_rng(seed)
        share = np.sort(rng.random(n))
        x = low * (high / low) ** share if self.log_spaced else low + (high - low) * share
        y = evaluate(parse(self.law), {"x0": x, **self.parameters})
        if not np.isfinite(y).all():
            raise InputError(
                f"{self.law} with {dict(self.parameters)} is undefined at x0 = {x[~np.isfinite(y)][0]:g}. "
                "Change the parameters or x_range."
            )
        return x[:, None], y + noise * rng.standard_normal(n)


def michaelis_menten(
    n: int = 150,
    V: float = 1.0,
    K: float = 2.0,
    *,
    noise: float = 0.02,
    seed: int = 0,
    x_range: Range = (0.05, 10.0),
) -> Data:
    """`V*x/(K + x)`"""
    return Benchmark(_MICHAELIS_MENTEN, {"V": V, "K": K}, x_range, noise)(n, seed=seed)


def hill(
    n: int = 150,
    V: float = 1.0,
    K: float = 2.0,
    n_hill: float = 2.0,
    *,
    noise: float = 0.02,
    seed: int = 0,
    x_range: Range = (0.05, 10.0),
) -> Data:
    """`V*x**n_hill/(K**n_hill + x**n_hill)`"""
    return Benchmark(_HILL, {"V": V, "K": K, "n": n_hill}, x_range, noise)(n, seed=seed)


def logistic(
    n: int = 150,
    L: float = 1.0,
    k: float = 1.2,
    m: float = 5.0,
    *,
    noise: float = 0.02,
    seed: int = 0,
    x_range: Range = (0.0, 10.0),
) -> Data:
    """`L/(1 + exp(-k*(x - m)))`"""
    return Benchmark(_LOGISTIC, {"L": L, "k": k, "m": m}, x_range, noise)(n, seed=seed)


def gompertz(
    n: int = 150,
    A: float = 1.0,
    b: float = 5.0,
    k: float = 0.7,
    *,
    noise: float = 0.02,
    seed: int = 0,
    x_range: Range = (0.0, 10.0),
) -> Data:
    """`A*exp(-b*exp(-k*x))`"""
    return Benchmark(_GOMPERTZ, {"A": A, "b": b, "k": k}, x_range, noise)(n, seed=seed)


def exponential(
    n: int = 150,
    A: float = 1.0,
    k: float = 0.5,
    *,
    noise: float = 0.02,
    seed: int = 0,
    x_range: Range = (0.0, 10.0),
) -> Data:
    """`A*exp(-k*x)`"""
    return Benchmark(_EXPONENTIAL, {"A": A, "k": k}, x_range, noise)(n, seed=seed)


def power_law(
    n: int = 150,
    a: float = 1.0,
    b: float = 0.75,
    *,
    noise: float = 0.02,
    seed: int = 0,
    x_range: Range = (0.05, 10.0),
) -> Data:
    """`a*x**b`"""
    return Benchmark(_POWER_LAW, {"a": a, "b": b}, x_range, noise)(n, seed=seed)


def damped_oscillation(
    n: int = 150,
    A: float = 1.0,
    g: float = 0.3,
    w: float = 3.0,
    *,
    noise: float = 0.02,
    seed: int = 0,
    x_range: Range = (0.0, 10.0),
) -> Data:
    """`A*exp(-g*t)*sin(w*t)`"""
    return Benchmark("A*exp(-g*x0)*sin(w*x0)", {"A": A, "g": g, "w": w}, x_range, noise)(n, seed=seed)


# The noise of each is about 5% of the response's standard deviation.
BENCHMARKS: dict[str, Benchmark] = {
    "michaelis_menten": Benchmark(
        _MICHAELIS_MENTEN, {"V": 118.0, "K": 0.85}, (0.05, 10.0), 1.0, "rate (µM/min) by substrate (mM)"
    ),
    "hill_dose_response": Benchmark(
        _HILL, {"V": 96.0, "K": 2.4, "n": 2.3}, (0.05, 10.0), 1.5, "response (%) by dose (µM)"
    ),
    "exponential_association": Benchmark(
        "A*(1 - exp(-k*x0))", {"A": 64.0, "k": 0.07}, (0.0, 60.0), 0.8, "bound ligand (RU) by time (s)"
    ),
    "pharmacokinetic_decay": Benchmark(
        _EXPONENTIAL, {"A": 42.0, "k": 0.23}, (0.0, 24.0), 0.5, "plasma concentration (mg/L) by time (h)"
    ),
    "kleiber_allometry": Benchmark(
        _POWER_LAW,
        {"a": 70.0, "b": 0.75},
        (0.02, 500.0),
        80.0,
        "metabolic rate (kcal/day) by body mass (kg)",
        log_spaced=True,
    ),
    "logistic_growth": Benchmark(
        _LOGISTIC, {"L": 1.3, "k": 0.62, "m": 10.8}, (0.0, 24.0), 0.026, "optical density by time (h)"
    ),
    "gompertz_growth": Benchmark(
        _GOMPERTZ, {"A": 850.0, "b": 6.2, "k": 0.28}, (0.0, 24.0), 16.0, "tumour volume (mm³) by time (days)"
    ),
}
