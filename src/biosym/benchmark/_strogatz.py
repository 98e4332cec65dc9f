"""States along trajectories, started as in the ODE-Strogatz data of La Cava, Danai and Spector (2016)."""

from collections.abc import Callable

import numpy as np

from biosym._expressions import evaluate, parse

_TRAJECTORIES = 4
_DURATION = 10.0
_FRESH_PER_TRAJECTORY = 100

Starts = Callable[[np.random.Generator], np.ndarray]


def _near(x: float, y: float) -> Starts:
    # The original's white noise of 1 dBW and 0.1 dBW.
    return lambda rng: rng.normal([x, y], [10**0.05, 10**0.005], (_TRAJECTORIES, 2))


def _within(low: tuple[float, float], high: tuple[float, float]) -> Starts:
    return lambda rng: rng.uniform(low, high, (_TRAJECTORIES, 2))


_STARTS: dict[str, Starts] = {
    "bacres": _near(5, 10),
    "barmag": _within((0, 0), (2 * np.pi, 2 * np.pi)),
    "glider": _near(5, 0),
    "lv": lambda rng: np.array([[1.0, 3.0], [4.0, 1.0], [8.0, 2.0], [3.0, 3.0]]),
    "predprey": _near(5, 10),
    "shearflow": _within((-np.pi, -np.pi / 2), (np.pi, np.pi / 2)),
    "vdp": _within((0, 0), (1, 1)),
}


def trajectories(
    system: str, equations: list[str], rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`rows` states at even times, and further states at random times on the same trajectories."""
    from scipy.integrate import solve_ivp

    trees = [parse(equation) for equation in equations]

    def rates(_: float, state: np.ndarray) -> list[np.ndarray]:
        return [evaluate(tree, {"x0": state[0], "x1": state[1]}) for tree in trees]

    even = np.linspace(0, _DURATION, -(-rows // _TRAJECTORIES), endpoint=False)
    paths = [
        solve_ivp(rates, (0, _DURATION), start, method="LSODA", rtol=1e-8, atol=1e-10, dense_output=True).sol
        for start in _STARTS[system](rng)
    ]
    fresh = [path(rng.uniform(0, even[-1], _FRESH_PER_TRAJECTORY)).T for path in paths]
    return np.vstack([path(even).T for path in paths])[:rows], np.vstack(fresh)
