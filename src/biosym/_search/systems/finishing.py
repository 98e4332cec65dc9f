"""From a search's hall to the systems that users see: the best, its rivals, and the front."""

import math
from dataclasses import replace

import numpy as np

from biosym._expressions import Expr, evaluate, symbol
from biosym._expressions.names import letters, renamed
from biosym._inference.verdicts import among_rivals, rival_weights, still_standing
from biosym._model.catalogue.systems import meanings
from biosym._model.dynamics.courses import Courses
from biosym._model.dynamics.estimating import estimate, objective
from biosym._model.dynamics.judging import objection
from biosym._model.dynamics.records import Study, SystemFit
from biosym._model.dynamics.shooting import FINISH, PROFILE, Descent, free_limits
from biosym._results.system import Findings, System
from biosym._search.systems.hall import Trial
from biosym._search.systems.naming import Casting
from biosym._search.systems.search import Search
from biosym._search.systems.sketch import Sketch

_MOST_RIVALS = 8
_MOST_SIMPLER = 5
_NATS_PAST_THE_BEST = 5.0
_SAME = 2e-3  # relative difference between two right-hand sides that are one function written two ways


def finish(search: Search, courses: Courses, rows: np.ndarray, notes: list[str]) -> System:
    """`rows` are the places of the `courses` among the search's own, finer ones."""
    finisher = _Finisher(search, courses, rows, notes)
    ranked = search.hall.ranked()
    ranked = ranked[next(place for place, trial in enumerate(ranked) if finisher.fit(trial)) :]
    rivals = finisher.rivals(ranked)
    fits = [fit for trial in rivals if (fit := finisher.fit(trial))]
    best, smooth = fits[0], search.smooth
    titles = [fit.name or fit.summary(courses.states) for fit in fits]
    titles[0] = best.name or "these equations"
    verdict = objection(best, finisher.shooting, smooth.residuals[rows], smooth.freedom)
    weights = rival_weights([trial.score for trial in rivals]).tolist()
    front = finisher.front(ranked, best)
    return System(
        best, finisher.study, Findings(front, fits, weights, verdict or among_rivals(titles[0], titles[1:]))
    )


class _Finisher:
    def __init__(self, search: Search, courses: Courses, rows: np.ndarray, notes: list[str]) -> None:
        self._search, self._rows, searched = search, rows, search.hall.shooting
        if not searched.whole:
            notes = [
                *notes,
                f"No system followed whole runs, as happens with chaos or chance events, so they were fitted in "
                f"{len(searched.firsts)} stretches. rmse is still that of whole runs.",
            ]
        noise = searched.noise._replace(weights=searched.noise.weights[rows])
        self.study = Study(
            courses, noise, searched.positive, tuple(searched.pieces), (), search.settings, tuple(notes)
        )
        self.shooting = objective(self.study)
        self._random = np.random.default_rng(search.settings.seed)
        self._fits: dict[Trial, SystemFit | None] = {}

    @property
    def _descent(self) -> Descent:
        """The first that can be fitted is the best, and only that needs every digit."""
        return PROFILE if any(self._fits.values()) else FINISH

    def fit(self, trial: Trial) -> SystemFit | None:
        """In the textbook's parameters if it has a name. None if it blows up within a run."""
        if trial not in self._fits:
            castings = self._search.names.of(trial.sketch)
            named = [fit for casting in castings if (fit := self._named(trial, casting))]
            self._fits[trial] = (
                min(named, key=lambda fit: round(fit.score, 1)) if named else self._unnamed(trial)
            )
        return self._fits[trial]

    def _unnamed(self, trial: Trial) -> SystemFit | None:
        variables = self.study.courses.variables
        exprs, values = trial.sketch.expressions(variables, len(self.study.courses.states))
        limits = dict(zip(values, trial.sketch.equations(len(variables)).limits.T, strict=True))
        for key in values:
            # The search keeps a power above 1 as 1 + q, but a reader expects one exponent.
            plain = [_replacing(expr, 1 + symbol(key), symbol("")) for expr in exprs]
            if not any(key in expr.symbols() for expr in plain):
                exprs = [renamed(expr, {"": key}) for expr in plain]
                values[key], limits[key] = values[key] + 1, limits[key] + [1, 1, 0, 0]
        keys = dict.fromkeys(key for expr in exprs for key in expr.symbols() if key in values)
        names = dict(zip(keys, letters([*variables, "t"]), strict=False))
        return estimate(
            self.shooting,
            [renamed(expr, names) for expr in exprs],
            {name: values[key] for key, name in names.items()},
            np.array([limits[key] for key in names]).reshape(-1, 4).T,
            trial.solution.paths[self._rows],
            trial.structure,
            self._descent,
        )

    def _named(self, trial: Trial, casting: Casting) -> SystemFit | None:
        """None if the named system ties constants that the data hold apart."""
        search, paths, variables = self._search, trial.loose_solution.paths, self.study.courses.variables
        points = self._around(paths)
        values = casting.values(points, self._slopes(trial.loose, points), search.courses.span, self._random)
        if values is None:
            return None
        names = {name: name + "_" * (name in variables) for name in casting.names}
        roles = dict(zip(search.rates.variables, variables, strict=True))
        exprs = [renamed(expr, names | roles) for expr in casting.exprs]
        start = dict(zip(names.values(), values.tolist(), strict=True))
        fit = estimate(
            self.shooting,
            exprs,
            start,
            free_limits(values, True),
            paths[self._rows],
            trial.structure,
            self._descent,
        )
        loose = max(len(trial.loose.constants), len(values))
        if not fit or fit.score > self.shooting.score(trial.loose_solution.loss, loose, trial.structure) + 1:
            return None
        if casting.rates != set(trial.sketch.places):
            # An exponent that the search found whole stays so; the system still has its name.
            plain = self._unnamed(trial)
            return plain and replace(plain, name=casting.named.name)
        described = {names[name]: meaning for name, meaning in meanings(casting.named).items()}
        return replace(fit, name=casting.named.name, meanings=described)

    def _around(self, paths: np.ndarray) -> dict[str, np.ndarray]:
        """States near the trajectories but off them, where a conserved total cannot make two forms look alike."""
        rows = np.linspace(0, len(paths) - 1, 64).astype(int)
        points = self._search.courses.points(paths)[rows]
        nudges = np.random.default_rng(0).uniform(0.7, 1.3, points.shape)
        return dict(zip(self._search.rates.variables, (points * nudges).T, strict=True))

    def _slopes(self, sketch: Sketch, points: dict[str, np.ndarray]) -> np.ndarray:
        exprs, values = sketch.expressions(list(points), len(self.study.courses.states))
        return np.column_stack([evaluate(expr, points | values) + np.zeros(64) for expr in exprs])

    def rivals(self, ranked: list[Trial]) -> list[Trial]:
        """The best and the distinct forms beside it. Merely adding a term does not make a rival."""
        structures = [trial.structure - trial.sketch.surcharge for trial in ranked]
        standing = still_standing([trial.score for trial in ranked], structures)
        points = self._around(ranked[0].solution.paths)
        chosen: dict[Trial, np.ndarray] = {}
        for trial in (trial for trial, stands in zip(ranked, standing, strict=True) if stands):
            named = bool(self._search.names.of(trial.sketch))
            padded = any(set(each.loose.form) < set(trial.loose.form) for each in chosen)
            if not named and (padded or len(chosen) >= _MOST_RIVALS):
                continue
            slopes = self._slopes(trial.loose, points)
            copies = (
                np.all(np.abs(slopes - each) <= _SAME * np.abs(each).max(axis=0)) for each in chosen.values()
            )
            if not any(copies) and (fit := self.fit(trial)) and (fit.name or not padded):
                chosen[trial] = slopes
        return list(chosen)

    def front(self, ranked: list[Trial], best: SystemFit) -> list[SystemFit]:
        """Simplest first, each fitting better than the last, and ending soon after the best."""
        # Unlike the ranking of curves, this must choose before it fits: each system costs a simulation.
        size, leaders = len(ranked[0].loose.constants), dict[int, Trial]()
        for trial in ranked:
            leaders.setdefault(len(trial.loose.constants), trial)
        simpler = [leaders[each] for each in sorted(leaders) if each < size][-_MOST_SIMPLER:]
        larger = [
            trial
            for each, trial in leaders.items()
            if each > size and trial.score < ranked[0].score + _NATS_PAST_THE_BEST
        ]
        fits = sorted(
            filter(None, map(self.fit, simpler + larger[:2])), key=lambda fit: (fit.complexity, fit.loss)
        )
        before = [fit for fit in fits if fit.complexity < best.complexity and fit.loss > best.loss]
        after = [fit for fit in fits if fit.complexity > best.complexity]
        front: list[SystemFit] = []
        for fit in [*before, best, *after]:
            last = (front[-1].complexity, front[-1].loss) if front else (0, math.inf)
            if fit.complexity > last[0] and fit.loss < last[1]:
                front.append(fit)
        return front


def _replacing(expr: Expr, old: Expr, new: Expr) -> Expr:
    return new if expr == old else replace(expr, args=tuple(_replacing(arg, old, new) for arg in expr.args))
