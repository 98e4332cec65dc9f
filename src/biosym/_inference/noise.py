"""Which noise model the residuals of a law call for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from biosym._errors import InputError
from biosym._inference.outliers import without_outliers
from biosym._model.likelihood import Likelihood
from biosym._records import LARGEST, Data, Fit, Noise, Options

# The preference for plain least squares, in nats.
NOISE_COSTS = {"constant": 0.0, "poisson": 2.5, "proportional": 3.0, "combined": 4.5}
_CORRELATION_COST = 3.5
_OUTLIER_COST = 3.0

_LEAST_DOF = 5
_DENSE_FROM = 16  # readings in a series
_FLOORS = np.geomspace(1e-3, 1, 13)  # of the largest response
_CORRELATIONS = 1 - np.geomspace(0.9, 0.01, 40)
_WEAKER = (0.97, 0.95, 0.92, 0.88, 0.82, 0.75, 0.6, 0.3)
_STRAYING = 1.3  # truly correlated noise seldom moves a fit further
_REWEIGHTINGS = 8
_WIDE_RANGE = 8
_FEW_ROWS = 40

Choice = tuple[Likelihood, Fit]


def check_noise(data: Data, options: Options) -> None:
    faulty = {"proportional": data.y <= 0, "poisson": data.y < 0}.get(options.noise)
    if faulty is not None and faulty.any():
        raise InputError(
            f"{options.noise.capitalize()} noise cannot give {data.called(int(faulty.argmax()))}. "
            "Use noise='combined', or leave the choice to 'auto'."
        )


def choose_noise(
    plain: Likelihood,
    leaders: Sequence[Fit],
    options: Options,
    under: Likelihood | None = None,
    others: Sequence[Fit] = (),
) -> Choice | None:
    """The likeliest pair of a noise model and one of the leaders, which were fitted `under` a model, or plainly.

    One of the `others` may join them if it is the best in logarithms. None if the options name a noise model
    under which no leader is defined.
    """
    earlier, auto = under.noise.kind if under else "constant", options.noise == "auto"
    y, trials = plain.data.y, []
    kinds = {earlier} - {"constant"}
    if kinds and auto:
        kinds |= {"combined", "proportional"} if y.min() > 0 else {"combined"}
    for fit in leaders:
        trials += [(fit, kind) for kind in sorted(kinds)]
        fit = fit if under in (None, plain) else plain.refit(fit)
        trials += [(fit, kind) for kind in _kinds(plain, fit, options) if kind not in kinds]
    hidden = (
        auto and plain.data.weights is None and 0 < _WIDE_RANGE * y.min() < y.max() and len(y) < _FEW_ROWS
    )
    if others and (hidden or options.noise == "proportional"):
        logged = Likelihood(plain.data, Noise("proportional"))
        best = min(map(logged.refit, others), key=lambda fit: fit.score)
        trials += [(best, "proportional")] * (not auto or _has_scatter(logged, best, _LEAST_DOF))
    choices = [choice for fit, kind in trials if (choice := settle(plain, fit, kind, options.robust))]
    return min(choices, key=total_nats) if len(choices) > 1 else next(iter(choices), None)


def carry_over(choice: Choice, plain: Likelihood, fit: Fit, options: Options) -> Choice:
    """A choice that was made on a sample, applied to all the rows, to which `fit` is the plain fit."""
    kind, lowest = choice[0].noise.kind, plain.data.y.min()
    if (kind == "proportional" and lowest <= 0) or (kind == "poisson" and lowest < 0):
        kind = "combined"  # the sample missed the readings that rule the others out
    return settle(plain, fit, kind, options.robust) or (plain, fit)


def _kinds(plain: Likelihood, fit: Fit, options: Options) -> Iterator[str]:
    """Those worth a refit. A user's weights already say how the noise varies."""
    yield "constant" if options.noise == "auto" else options.noise
    data = plain.data
    if options.noise != "auto" or data.weights is not None or not _has_scatter(plain, fit, _LEAST_DOF):
        return
    means = fit.form.means(data, fit.table)
    sizes = np.abs(means)
    if not sizes.max() > 1.5 * sizes.min():
        return
    gain, lowest = _floor(data, means)[1], data.y.min()
    # A plain fit all but passes through a few large readings, and so hides how noisy they are.
    if lowest > 0 and (gain > 0.5 or (plain.size - fit.count < 16 and data.y.max() > _WIDE_RANGE * lowest)):
        yield "proportional"
    if gain > 1.5:
        yield "combined"
        if lowest >= 0 and not (data.y % 1).any():
            yield "poisson"


def _has_scatter(likelihood: Likelihood, fit: Fit, dof: int) -> bool:
    return likelihood.size - fit.count >= dof and fit.loss < math.inf and not likelihood.is_exact(fit.loss)


@np.errstate(all="ignore")
def _floor(data: Data, means: np.ndarray, outliers: tuple[int, ...] = ()) -> tuple[float, float]:
    """The likeliest floor of combined noise about these means, and its gain in nats over constant noise."""
    usable = (data.censoring == 0) & ((means != 0) | (data.y != 0))
    usable[list(outliers)] = False
    rows = np.flatnonzero(usable)[:: 1 + len(means) // 5000]
    largest = float(np.abs(means).max()) or 1.0
    squares, variances = (
        ((data.y - means)[rows] / largest) ** 2,
        (means[rows] / largest) ** 2 + _FLOORS[:, None] ** 2,
    )
    if not squares.any():
        return largest, 0.0
    gains = len(rows) * np.log(squares.sum() / (squares / variances).sum(axis=1)) - np.log(variances).sum(
        axis=1
    )
    return largest * float(_FLOORS[gains.argmax()]), 0.5 * float(gains.max())


def settle(plain: Likelihood, fit: Fit, kind: str, robust: bool) -> Choice | None:
    """The fit under one kind of noise, with its outliers and its correlation if `robust`."""
    likelihood = plain
    if kind == "proportional":
        likelihood, fit = _log_normal(plain.data, fit)
    elif kind != "constant":
        likelihood, fit = _reweighted(plain.data, Noise(kind), fit)
    elif len(plain.censored):
        likelihood = Likelihood(plain.data, Noise(means=fit.form.means(plain.data, fit.table)))
    if not fit.loss < math.inf:
        return None
    if robust and _has_scatter(likelihood, fit, 1):
        likelihood, fit = without_outliers(likelihood, fit)
        if likelihood.noise.outliers and kind in ("combined", "poisson"):
            likelihood, fit = _reweighted(plain.data, likelihood.noise, fit)
        if _is_series(likelihood.data) and _has_scatter(likelihood, fit, _LEAST_DOF):
            return _with_correlation(likelihood, fit)
    return likelihood, fit


def _log_normal(data: Data, fit: Fit) -> Choice:
    likelihood = Likelihood(data, Noise("proportional"))
    refit = likelihood.refit(fit)
    if not refit.loss < likelihood.size:
        # The plain fit dips to zero or below. One that minds the small readings will not.
        relative = Likelihood(data, Noise("combined", data.y))
        refit = min(refit, likelihood.refit(relative.refit(fit)), key=lambda each: each.loss)
    if refit.loss < math.inf:
        means = fit.form.means(data, refit.table)
        likelihood.noise = Noise("proportional", means, 1e-2 * float(data.y.min()))
    return likelihood, refit


def _reweighted(data: Data, noise: Noise, fit: Fit) -> Choice:
    """Weights from the fitted means, and means from the weighted fit, until they agree."""
    for _ in range(_REWEIGHTINGS):
        means = fit.form.means(data, fit.table)
        if not np.abs(means).max() < 1e3 * LARGEST:
            return Likelihood(data, Noise()), replace(fit, loss=math.inf)
        floor = _floor(data, means, noise.outliers)[0] if noise.kind == "combined" else 0.0
        likelihood = Likelihood(data, replace(noise, means=means, floor=floor))
        before, fit = fit.loss, likelihood.refit(fit)
        if not abs(fit.loss - before) > 1e-3 * before or fit.loss == math.inf:
            break
    return likelihood, fit


def _is_series(data: Data) -> bool:
    """One input, sampled densely and without replicates, so that each row has one row before it."""
    rows = len(data.y)
    if rows < _DENSE_FROM * len(data.slices) or data.settings[-1] + 1 < 0.9 * rows:
        return False
    return data.X.shape[1] == 1


def _with_correlation(likelihood: Likelihood, fit: Fit) -> Choice:
    """Allows for AR(1) residuals where that pays. The restricted likelihood gives the correlation, since a fit
    absorbs the slowest part of the noise and so leaves residuals that understate it.
    """
    before, after = likelihood.neighbours
    residuals = likelihood.residuals(fit.form, fit.table)
    if residuals[before] @ residuals[after] < 1.5 * fit.loss / math.sqrt(likelihood.size):
        return likelihood, fit
    data, columns = likelihood.data, likelihood.linear_terms(fit)
    columns[likelihood.censored] = 0.0
    previous, chained = np.zeros_like(columns), np.zeros((len(columns), 1))
    previous[after], chained[after] = columns[before], 1.0
    rho = _CORRELATIONS[:, None, None]
    squares, volumes = np.zeros(len(rho)), np.zeros(len(rho))
    for rows in data.slices:
        scales = np.linalg.norm(columns[rows], axis=0) + 1e-150
        now, past = columns[rows] / scales, previous[rows] / scales
        later, cross = (now * chained[rows]).T @ now, now.T @ past
        moments = (
            now.T @ now - later + (later - rho * (cross + cross.T) + rho**2 * (past.T @ past)) / (1 - rho**2)
        )
        pivots = np.linalg.cholesky(moments + 1e-9 * np.eye(len(scales))).diagonal(axis1=1, axis2=2)
        squares += (pivots[:, -1] * scales[-1]) ** 2
        volumes += np.log(pivots[:, :-1]).sum(axis=1)
    nats = 0.5 * (likelihood.size - fit.count) * np.log(squares) + 0.5 * len(after) * np.log(
        1 - _CORRELATIONS**2
    )
    correlation = float(_CORRELATIONS[np.argmin(nats + volumes)])
    return min(
        [(likelihood, fit), through_the_points(likelihood, fit, correlation, _STRAYING)], key=total_nats
    )


def through_the_points(independent: Likelihood, fit: Fit, correlation: float, straying: float) -> Choice:
    """The fit under the strongest correlation, up to the given one, that raises its RMSE by at most `straying`.

    A law misses a real curve smoothly. That looks like a correlation near 1, under which a fit follows the
    curve's slopes and can pass well clear of its level, so that a plateau would be misreported.
    """
    for each in (correlation, *(weaker for weaker in _WEAKER if weaker < correlation)):
        correlated = Likelihood(independent.all_rows, replace(independent.noise, correlation=each))
        refit = correlated.refit(fit)
        if refit.loss < math.inf:
            misses = independent.residuals(refit.form, refit.table)
            if misses @ misses <= straying**2 * fit.loss:
                return correlated, refit
    return independent, fit


def total_nats(choice: Choice) -> float:
    """The description length of all the readings, in terms that compare across noise models."""
    likelihood, fit = choice
    noise, y, size = likelihood.noise, likelihood.all_rows.y, likelihood.size
    misfit = 0.5 * size * math.log(2 * math.pi * math.e * max(fit.loss, likelihood.exact.floor) / size)
    # With few readings to spare, a fit can make any kind of noise look right.
    caution = len(y) / max(len(y) - fit.count, 1)
    nats = misfit + likelihood.offset + caution * NOISE_COSTS[noise.kind]
    nats += _CORRELATION_COST * bool(noise.correlation)
    if noise.outliers:
        nats += len(noise.outliers) * (math.log(len(y) * np.ptp(y)) + _OUTLIER_COST)
    return nats + parameter_nats(fit.count, len(y)) + fit.structure


def parameter_nats(count: int, rows: int) -> float:
    return count * (0.5 * math.log(rows) + 1.5) + count * (count + 1) / max(rows - count - 1, 0.25)
