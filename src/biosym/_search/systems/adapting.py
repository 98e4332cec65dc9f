"""Changing the objective as the best system improves: longer segments, and the noise that it leaves."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from biosym._model.dynamics.ladder import follows
from biosym._model.dynamics.reweighting import renoised
from biosym._model.dynamics.shooting import Shooting
from biosym._records import Options
from biosym._search.systems.hall import Hall
from biosym._search.systems.sketch import Sketch

_CERTAIN = 5.0  # standard errors
_JOLT = 0.02  # about how far a new candidate's parameters start from their best


def lengthened(hall: Hall, rungs: Sequence[list[int]], leniently: bool, searching: bool) -> Hall:
    """The hall on the longest segments that its best can follow.

    While `searching`, a start that is slightly off must find its way there too, which under chaos it does not.
    """
    shooting, best = hall.shooting, hall.best
    steps: list[Shooting] = []
    before, equations = best.loose_solution, hall.equations(best.loose)
    for pieces in rungs[rungs.index(shooting.pieces) + 1 :]:
        longer = shooting.changed(pieces=pieces)
        after = hall.spend(longer.fit(equations, before.values, before.paths))
        if not follows(shooting, before, longer, after, leniently):
            break
        if searching:
            jolted = after.values * (1 + _JOLT * np.cos(2.4 * np.arange(len(after.values))))
            again = hall.spend(longer.fit(equations, jolted, after.paths))
            if not again.loss < 1.1 * (after.loss + longer.floor):
                break
        shooting, before = longer, after
        steps.append(longer)
    for longer in steps[-1:] if searching or hall.budget.seconds else steps:
        hall = hall.carried_to(longer)
    if steps:
        hall.enter([best.loose.at(before.values)], before.paths, urgent=True)
    return hall


def reweighted(hall: Hall, options: Options) -> Hall:
    """The hall under the noise that its best leaves, if that differs enough to matter."""
    old, counted = hall.shooting.noise, hall.shooting.courses.counted
    new = renoised(hall.shooting, hall.equations(hall.best.loose), hall.best.loose_solution, options)
    used = counted & (old.weights > 0)
    same = np.array_equal(new.weights > 0, old.weights > 0)
    moved = np.std(np.log(new.weights[used] / old.weights[used])) if same and used.any() else math.inf
    if moved < 0.1 and np.abs(new.carry - old.carry).max() < 0.1 and new.kind == old.kind:
        return hall
    return hall.carried_to(hall.shooting.changed(new))


def trim(hall: Hall) -> None:
    """Drops the best's least certain term for as long as that pays."""
    while (best := hall.best).loose.terms:
        solution, flows = best.loose_solution, best.loose.flows
        errors = np.sqrt(np.diag(hall.shooting.covariance(solution)))
        weakest = int(np.argmin((np.abs(solution.values) / errors)[: len(flows)]))
        if abs(solution.values[weakest]) < _CERTAIN * errors[weakest]:
            hall.enter([Sketch.of(flows[:weakest] + flows[weakest + 1 :])], solution.paths, urgent=True)
        if hall.best is best:
            break


def with_challengers_heard(hall: Hall, options: Options) -> Hall:
    """Scores the best named and simpler forms under the noise that each leaves, not only under the best's.

    A flexible form can absorb the slow wander of real readings, and so make it look like evidence.
    """
    ranked, heard = hall.ranked(), {}
    simpler = [trial for trial in ranked if len(trial.loose.constants) < len(ranked[0].loose.constants)]
    challengers = [
        trial for trial in hall.named()[:2] + simpler[:1] if trial.solution.loss < 5 * ranked[0].solution.loss
    ]
    for trial in dict.fromkeys([ranked[0], *challengers] if set(challengers) - {ranked[0]} else []):
        equations, own, fit = hall.equations(trial.sketch), hall.shooting, trial.solution
        for _ in range(2):
            own = own.changed(renoised(own, equations, fit, options))
            if (fit := own.fit(equations, fit.values, fit.paths)).loss == math.inf:
                break
            heard[trial] = own.score(fit.loss, len(fit.values), trial.structure) + own.noise.cost, own
    winner = min(heard, key=lambda trial: heard[trial][0], default=ranked[0])
    if winner is not ranked[0]:
        hall = hall.carried_to(heard[winner][1])
        hall.enter([winner.loose], winner.loose_solution.paths, urgent=True)
    for trial, (score, _) in heard.items():
        known, lead = (hall.trials.get(each.loose.form) for each in (trial, winner))
        if known and lead:
            fair = min(known.score, lead.score + score - heard[winner][0])
            hall.trials[trial.loose.form] = replace(known, score=fair)
    return hall
