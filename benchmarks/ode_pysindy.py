"""PySINDy in its weak form, tuned for each data set: the best of many settings, chosen by simulation."""

import warnings
from itertools import product

import numpy as np
import pysindy
from scipy.signal import savgol_filter

_DEGREES = (1, 2, 3)
_WINDOWS = (0.04, 0.1)  # half-widths of the test functions, as shares of the run
_THRESHOLDS = (0.001, 0.01, 0.03, 0.1, 0.3, 1.0)
_SUBSTEPS = 4


def weak_sindy(X: list[np.ndarray], t: np.ndarray, seed: int) -> list[str]:
    """Polynomial right-hand sides. PySINDy takes no missing values, so those are interpolated."""
    X = [np.column_stack([np.interp(t, t[~np.isnan(x)], x[~np.isnan(x)]) for x in run.T]) for run in X]
    states = X[0].shape[1]
    powers = pysindy.PolynomialLibrary(max(_DEGREES)).fit(X[0]).powers_
    models = []
    np.random.seed(seed)  # PySINDy places its test functions with the global generator
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for degree, window in product(_DEGREES, _WINDOWS):
            library = pysindy.WeakPDELibrary(
                pysindy.PolynomialLibrary(degree), spatiotemporal_grid=t, K=100, H_xt=window * np.ptp(t)
            )
            # The weak features are built once, and thresholded many times.
            optimizer = pysindy.SINDy(pysindy.STLSQ(threshold=0), library).fit(X, [t] * len(X)).optimizer
            features = np.asarray(optimizer.Theta_)
            targets = np.vstack([library.convert_u_dot_integral(run) for run in X])
            for threshold in _THRESHOLDS:
                found = pysindy.STLSQ(threshold=threshold, alpha=1e-6).fit(features, targets).coef_
                models.append(np.pad(found, ((0, 0), (0, len(powers) - found.shape[1]))))
    best = _best_by_simulation(np.array(models), powers, np.array(X), t)
    terms = ["".join(f"*x{i}**{power}" for i, power in enumerate(row) if power) for row in powers]
    return [
        " + ".join(f"{amount:.10g}{term}" for amount, term in zip(best[i], terms, strict=True) if amount)
        or "0"
        for i in range(states)
    ]


def _best_by_simulation(models: np.ndarray, powers: np.ndarray, X: np.ndarray, t: np.ndarray) -> np.ndarray:
    """By the BIC of whole runs from the smoothed first readings, all at once by the classical Runge-Kutta."""

    def slopes(x: np.ndarray) -> np.ndarray:
        return np.einsum("msk,mrk->mrs", models, np.prod(x[:, :, None] ** powers, axis=-1))

    x = np.tile(savgol_filter(X, 5, 2, axis=1)[:, 0], (len(models), 1, 1))
    squares = np.zeros((len(models), X.shape[2]))
    with np.errstate(all="ignore"):
        for row, step in enumerate(np.diff(t) / _SUBSTEPS, 1):
            for _ in range(_SUBSTEPS):
                a = slopes(x)
                b = slopes(x + step / 2 * a)
                c = slopes(x + step / 2 * b)
                x = x + step / 6 * (a + 2 * b + 2 * c + slopes(x + step * c))
            squares += np.sum((x - X[:, row]) ** 2, axis=1)
        costs = X[..., 0].size * np.log(squares).sum(axis=1) + np.log(X.size) * np.count_nonzero(
            models, axis=(1, 2)
        )
    return models[np.argmin(np.nan_to_num(costs, nan=np.inf))]
