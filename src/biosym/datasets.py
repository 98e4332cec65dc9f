"""Simulated data with a known law. Every function is seeded, and `noise` is a standard deviation.

A curve is `(X, y)`, with one sorted column drawn at random over the range. A time course is `(t, X)`: even
times, and a column for each state.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from biosym._errors import InputError
from biosym._expressions import evaluate, parse
from biosym._support.checks import whole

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

Course = tuple[np.ndarray, np.ndarray]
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
"""Seven simulated experiments with realistic values, by name."""


def _course(
    slopes: Callable[..., Sequence[float]], x0: Sequence[float], n: int, t_max: float, noise: float, seed: int
) -> Course:
    from scipy.integrate import solve_ivp

    whole("n, the number of times,", n, 2)
    if not 0 <= noise < np.inf:
        raise InputError(f"noise is a standard deviation, so it must be 0 or more, not {noise!r}.")
    if not 0 < t_max < np.inf:
        raise InputError(f"t_max is the last time, so it must be above 0, not {t_max!r}.")
    t = np.linspace(0, t_max, n)
    solution = solve_ivp(lambda _, x: slopes(*x), (0, t_max), x0, "DOP853", t, rtol=1e-10, atol=1e-13)
    if not solution.success:
        raise InputError(f"With these values the solution blows up before t = {t_max:g}. Check their signs.")
    return t, solution.y.T + np.random.default_rng(seed).normal(0, noise, (n, len(x0)))


def logistic_ode(
    n: int = 100,
    r: float = 0.8,
    K: float = 10.0,
    x0: float = 0.5,
    t_max: float = 10.0,
    noise: float = 0.05,
    seed: int = 0,
) -> Course:
    """x' = r*x*(1 - x/K)"""
    return _course(lambda x: [r * x * (1 - x / K)], [x0], n, t_max, noise, seed)


def decay_ode(
    n: int = 100, k: float = 0.5, x0: float = 5.0, t_max: float = 10.0, noise: float = 0.02, seed: int = 0
) -> Course:
    """x' = -k*x"""
    return _course(lambda x: [-k * x], [x0], n, t_max, noise, seed)


def oscillator_ode(
    n: int = 200,
    omega: float = 2.0,
    damping: float = 0.3,
    x0: Sequence[float] = (1.0, 0.0),
    t_max: float = 10.0,
    noise: float = 0.01,
    seed: int = 0,
) -> Course:
    """Position and velocity: x' = v, v' = -omega**2*x - damping*v"""
    return _course(lambda x, v: [v, -(omega**2) * x - damping * v], x0, n, t_max, noise, seed)


def lotka_volterra_ode(
    n: int = 200,
    alpha: float = 1.1,
    beta: float = 0.4,
    gamma: float = 0.4,
    delta: float = 0.1,
    x0: Sequence[float] = (10.0, 3.0),
    t_max: float = 30.0,
    noise: float = 0.1,
    seed: int = 0,
) -> Course:
    """Prey and predator: x' = alpha*x - beta*x*y, y' = delta*x*y - gamma*y"""
    return _course(lambda x, y: [x * (alpha - beta * y), y * (delta * x - gamma)], x0, n, t_max, noise, seed)


def sir_ode(
    n: int = 100,
    beta: float = 0.5,
    gamma: float = 0.1,
    x0: Sequence[float] = (0.99, 0.01, 0.0),
    t_max: float = 60.0,
    noise: float = 0.005,
    seed: int = 0,
) -> Course:
    """Susceptible, infected and recovered shares: S' = -beta*S*I, I' = beta*S*I - gamma*I, R' = gamma*I"""
    return _course(
        lambda s, i, _: [-beta * s * i, (beta * s - gamma) * i, gamma * i], x0, n, t_max, noise, seed
    )
