"""The saved form of a system of differential equations."""

from dataclasses import dataclass, replace

import numpy as np

from biosym._inference.verdicts import Verdict
from biosym._model.dynamics.records import Study, SystemFit
from biosym._model.observations import LARGEST
from biosym._results.files import checks
from biosym._results.files.curves import WITHHELD
from biosym._results.system import Findings, System


@dataclass(frozen=True)
class SavedSystem:
    """`fits` starts with the system's own. `front` and `rivals` are places in it.

    Simulation needs each state's `scales`, and to know which inputs are `stepped`, with or without the data.
    """

    study: Study
    fits: tuple[SystemFit, ...]
    front: tuple[int, ...]
    rivals: tuple[int, ...]
    weights: tuple[float, ...]
    verdict: Verdict
    scales: tuple[float, ...]
    stepped: tuple[bool, ...]

    @staticmethod
    def of(system: System, data: bool) -> "SavedSystem":
        found, study, courses = system._findings, system._study, system._courses
        fits = list(dict.fromkeys([system._fit, *found.front, *found.rivals]))
        front, rivals = (tuple(map(fits.index, each)) for each in (found.front, found.rivals))
        if not data and not study.withheld:
            fits, study = [_with_intervals(system._sibling(fit)) for fit in fits], _outline(study)
        known = tuple(found.weights), found.verdict, tuple(courses.scales), tuple(courses.settings)
        return SavedSystem(study, tuple(fits), front, rivals, *known)

    def restored(self) -> System:
        courses, places = self.study.courses, range(len(self.fits))
        checks.systems(self.fits, self.study)
        checks.require(self.rivals and all(each in places for each in self.front + self.rivals), "rivals")
        checks.require(len(self.weights) == len(self.rivals), "weights")
        checks.require(
            (len(self.scales), len(self.stepped)) == (len(courses.states), len(courses.inputs)), "scales"
        )
        checks.require(all(0 < each < LARGEST for each in self.scales), "scales")
        vars(courses).update(scales=np.array(self.scales), settings=list(self.stepped))
        front, rivals = ([self.fits[place] for place in each] for each in (self.front, self.rivals))
        return System(self.fits[0], self.study, Findings(front, rivals, self.weights, self.verdict))


def _with_intervals(system: System) -> SystemFit:
    """The values that segments restart from follow the readings closely, so they go too."""
    intervals = {name: each.interval for name, each in system.parameters.items()}
    return replace(system._fit, intervals=intervals, restarts=system._fit.initial)


def _outline(study: Study) -> Study:
    """It keeps when each state was read, and not what was read."""
    courses = study.courses
    outline = replace(
        courses,
        readings=np.where(courses.seen, 0.0, np.nan),
        censoring=np.zeros_like(courses.censoring),
        drivers=np.zeros_like(courses.drivers),
    )
    noise = study.noise._replace(weights=np.sign(study.noise.weights))
    return replace(study, courses=outline, noise=noise, notes=(*study.notes, WITHHELD), withheld=True)
