"""Time courses from differential equations. Each gives `(t, X)`: even times, and a column for each state."""

from collections.abc import Callable, Sequence

import numpy as np

from biosym._errors import InputError
from biosym._support.checks import whole

Course = tuple[np.ndarray, np.ndarray]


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
