"""Verdicts that do not depend on the rivals: too few points, no change, or a poor fit."""

import math

import numpy as np

from biosym._inference.verdicts import Verdict
from biosym._model.dynamics.records import SystemFit
from biosym._model.dynamics.shooting import Shooting

_LEAST_DOF = 3
_MISFIT_THAT_MATTERS = 0.03  # of the readings' spread
_CLOSELY = 0.03  # of the variance: chaos can be followed this well for a stretch, but chance cannot
_POOR = 2.5  # times the variance that a free curve leaves
_BEYOND_DOUBT = 3.3  # standard errors of that ratio's logarithm


def objection(
    fit: SystemFit, shooting: Shooting, free_residuals: np.ndarray, freedom: np.ndarray
) -> Verdict | None:
    """`free_residuals` are those of a smooth curve through each run, with that run's `freedom` for each state."""
    varies = shooting.spread > shooting.floor
    if varies and (fit.dof < _LEAST_DOF or shooting.size < fit.initial.size + 5):
        return Verdict(
            "too_few_points", f"{shooting.size} readings are too few to test a differential equation."
        )
    if all(expr.is_number and expr.value == 0 for expr in fit.exprs):
        flat = Verdict("no_effect", "The readings show no change over time beyond their noise.")
        return (_misfit(fit, shooting, free_residuals, freedom) if varies else None) or flat
    if not shooting.whole and fit.loss > _CLOSELY * shooting.spread:
        return Verdict(
            "poor_fit", "No equations follow whole runs, so a state, an input or chance is probably at work."
        )
    return _misfit(fit, shooting, free_residuals, freedom)


def _misfit(
    fit: SystemFit, shooting: Shooting, free_residuals: np.ndarray, freedom: np.ndarray
) -> Verdict | None:
    noise = shooting.loss_of(free_residuals) / shooting.size
    # The loss is of whitened residuals, which correlation in time makes no smaller than the raw ones.
    ratio = fit.loss / fit.dof / max(noise, 1e-300)
    spent = freedom.sum() * shooting.courses.seen.any(axis=0).sum()
    error = math.sqrt(2 / fit.dof + 2 / max(shooting.size - spent, 1))
    matters = fit.loss > _MISFIT_THAT_MATTERS**2 * shooting.spread
    if matters and ratio > _POOR and math.log(ratio) > _BEYOND_DOUBT * error:
        return Verdict(
            "poor_fit",
            f"The trajectories miss the readings by {math.sqrt(ratio):.2g} times their noise, "
            "so a state, an input or a term is probably missing.",
        )
    return None
