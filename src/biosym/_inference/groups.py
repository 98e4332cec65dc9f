"""One law for several groups: which parameters they share, and what is typical of the rest."""

import math
from dataclasses import replace

import numpy as np

from biosym._errors import unknown_name
from biosym._inference.significance import t_limit
from biosym._model.likelihood import Likelihood
from biosym._model.objective import Effort
from biosym._records import Fit

_VARIES_BELOW = 0.01  # the p-value at which groups are taken to differ
_TRIAL = Effort(starts=1, probes=1, steps=40, tolerance=1e-7)


def share(likelihood: Likelihood, fit: Fit, wanted: tuple[str, ...] | None) -> Fit:
    """The fit with the `wanted` parameters shared, or else each in turn that an F-test finds alike."""
    if len(fit.table) == 1:
        return fit
    if wanted is not None:
        return likelihood.refit(_sharing(fit, tuple(name for name in fit.form.free if name in wanted)))

    def alike(trial: Fit) -> bool:
        return trial.loss < math.inf and (
            likelihood.is_exact(trial.loss) or likelihood.chance(trial, fit) > _VARIES_BELOW
        )

    undecided = list(fit.form.free)
    while undecided:
        trials = {name: likelihood.refit(_sharing(fit, (*fit.shared, name)), _TRIAL) for name in undecided}
        undecided = sorted((name for name in undecided if alike(trials[name])), key=lambda n: trials[n].loss)
        if undecided:
            fit = trials[undecided.pop(0)]
    return likelihood.refit(replace(fit, shared=tuple(name for name in fit.form.free if name in fit.shared)))


def _sharing(fit: Fit, shared: tuple[str, ...]) -> Fit:
    # The lower median is a value that some group has, so it keeps a sign that an average could lose.
    middle = np.sort(fit.table, axis=0)[(len(fit.table) - 1) // 2]
    return replace(
        fit, shared=shared, table=np.where([n in shared for n in fit.form.names], middle, fit.table)
    )


def check_shared(fit: Fit, wanted: tuple[str, ...] | None) -> None:
    for name in wanted or ():
        if name not in fit.form.names:
            raise unknown_name("parameter to share", name, fit.form.names)


def typical(values: np.ndarray, by_factors: bool) -> float:
    """The mean over groups; the geometric one for a quantity that varies `by_factors`."""
    return float(np.exp(np.log(values).mean()) if by_factors else values.mean())


@np.errstate(all="ignore")
def between_groups(
    values: np.ndarray, errors: np.ndarray, by_factors: bool
) -> tuple[float, tuple[float, float]]:
    """The standard error and interval of the typical value, with each group as one observation.

    `errors` are the groups' own standard errors, which set a floor under the spread.
    """
    centre = typical(values, by_factors)
    if by_factors:
        values, errors = np.log(values), errors / values
    error = max(float(values.std(ddof=1)), float(np.median(errors))) / math.sqrt(len(values))
    return centre * error if by_factors else error, around(centre, error, len(values) - 1, by_factors)


def around(centre: float, error: float, dof: float, by_factors: bool) -> tuple[float, float]:
    """A t interval. If `by_factors`, `error` is that of the logarithm."""
    reach = t_limit(dof) * error if dof > 0 else math.inf
    if not by_factors:
        return centre - reach, centre + reach
    factor = math.exp(reach) if reach < 700 else math.inf
    return centre / factor, centre * factor
