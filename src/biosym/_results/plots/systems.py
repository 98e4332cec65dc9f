"""The scenes of a system: trajectories and the phase plane."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from biosym._errors import InputError
from biosym._expressions import evaluate
from biosym._model.dynamics.courses import drive
from biosym._results.plots import scene
from biosym._results.plots.scene import FAINT, INK, Axis, Line, Mark, Panel, Points
from biosym._support.wording import clipped

if TYPE_CHECKING:
    from biosym.ode import System

_MOST_RUNS = 12


def lost_inputs(system: System) -> list[str]:
    """The columns that its equations need, but that were left out when it was saved."""
    courses, used = system._courses, {name for expr in system._fit.exprs for name in expr.symbols()}
    inputs = zip(courses.inputs, courses.columns[len(system) :], strict=True)
    return [
        column
        for name, column in inputs
        if system._study.withheld and name in used and column != courses.time
    ]


class Trajectories:
    """Each run simulated from its fitted initial values, with its own inputs."""

    def __init__(self, system: System, most_points: int = 5000, steps: int = 300) -> None:
        if lost := lost_inputs(system):
            raise InputError(f"A plot needs the values of {lost[0]!r}, but this was saved without its data.")
        self._system, self._courses = system, system._courses
        courses, withheld = system._courses, system._study.withheld
        self._runs = range(min(len(courses.runs), _MOST_RUNS))
        self._drawn = scene.thinned(len(courses.times), most_points // len(system)) & (not withheld)
        spans = (courses.times[rows] for rows in courses.slices[:_MOST_RUNS])
        self._times = [np.linspace(times[0], times[-1], steps) for times in spans]
        self._paths = [self._simulated(run) for run in self._runs]
        self._colours = scene.colours(len(self._runs))

    def _simulated(self, run: int) -> np.ndarray:
        system, courses = self._system, self._courses
        # Near time 0 the solver can take the tiny first steps that a tiny initial value calls for.
        began = 0.0 if courses.time in courses.columns[len(system) :] else self._times[run][0]

        def level(column: int, time: float) -> float:
            return drive(courses.knots[run], np.array([began + time]))[0, column]

        inputs = {name: partial(level, column) for column, name in enumerate(courses.inputs)}
        return system.simulate(system._fit.initial[run], self._times[run] - began, inputs)

    def _readings(self, run: int) -> np.ndarray:
        rows = np.arange(len(self._drawn))[self._courses.slices[run]]
        return rows[self._drawn[rows]]

    def panels(self) -> list[Panel]:
        """One for all the states if they come from one run and are alike in size, or else one for each."""
        scales = self._courses.scales
        if len(self._runs) == 1 and scales.max() < 12 * scales.min():
            return [self.together()]
        panels = [self._over_time([state]) for state in range(len(scales))]
        for panel in panels[1:]:
            panel.legend, panel.title = [], ""
        return panels

    def together(self) -> Panel:
        return self._over_time(list(range(len(self._system))))

    def _over_time(self, states: list[int]) -> Panel:
        courses, system = self._courses, self._system
        by_run = len(states) == 1 and len(self._runs) > 1
        by_state = scene.colours(len(system))
        size = scene.point_size(int(self._drawn.sum()) * len(states))
        lines: list[Line] = []
        points: list[Points] = []
        for run, state in ((run, state) for run in self._runs for state in states):
            colour, rows = self._colours[run] if by_run else by_state[state], self._readings(run)
            lines.append(Line(self._times[run], self._paths[run][:, state], colour))
            rows = rows[courses.seen[rows, state]]
            x, y = courses.times[rows], courses.readings[rows, state]
            strays = system._study.noise.weights[rows, state] == 0
            points += scene.readings(x, y, courses.censoring[rows, state], strays, colour, size)
        heights = np.concatenate([each.y for each in lines] + [each.y for each in points])
        label = courses.columns[states[0]] if len(states) == 1 else "State"
        panel = Panel(
            Axis.around(courses.time, np.concatenate(self._times)),
            Axis.around(label, heights, system.noise == "proportional" and scene.wide_range(heights, 1000)),
            [*lines, *points],
            title=clipped(system.name or "", 60),
        )
        if len(states) > 1:
            panel.legend = [scene.key(courses.columns[state], by_state[state]) for state in states]
        return self._with_runs(panel) if by_run else panel

    def phase(self) -> Panel:
        """The first two states against each other, over arrows of the flow; or one state's rate against itself."""
        courses, system = self._courses, self._system
        lines: list[Line] = []
        marks: list[Mark] = []
        for run, path, colour in zip(self._runs, self._paths, self._colours, strict=True):
            if len(system) == 1:
                path = np.column_stack([path, self._rates(run)])
            else:
                x, y = courses.readings[self._readings(run), :2].T
                marks.append(
                    Points(x, y, colour if len(self._runs) > 1 else INK, size=scene.point_size(len(x)))
                )
            lines.append(Line(path[:, 0], path[:, 1], colour))
            marks.append(Points(path[:1, 0], path[:1, 1], colour, "ring", 1.5))
        labels = (*courses.columns[: len(system)], f"Rate of change of {courses.columns[0]}")
        drawn = [each for each in (*lines, *marks) if isinstance(each, Line | Points)]
        x_axis, y_axis = (Axis.around(labels[i], np.concatenate([each[i] for each in drawn])) for i in (0, 1))
        panel = self._with_runs(Panel(x_axis, y_axis, [*self._flow(x_axis, y_axis), *lines, *marks]))
        panel.legend.append(("Start", marks[-1]))
        return panel

    def _rates(self, run: int) -> np.ndarray:
        """Of a lone state, along its run."""
        courses, fit, times = self._courses, self._system._fit, self._times[run]
        driven = drive(courses.knots[run], times).T
        inputs = [
            times if column == courses.time else driven[i] for i, column in enumerate(courses.columns[1:])
        ]
        values = dict(zip(courses.variables, [self._paths[run][:, 0], *inputs], strict=True))
        return np.broadcast_to(evaluate(fit.exprs[0], values | fit.values), len(times))

    def _flow(self, across: Axis, up: Axis, count: int = 13) -> list[Line]:
        """Only two states and no inputs make a flow that a plane can show."""
        fit, states = self._system._fit, self._courses.states
        if len(states) != 2 or any(
            name in self._courses.inputs for expr in fit.exprs for name in expr.symbols()
        ):
            return []
        width, height = across.high - across.low, up.high - up.low
        centres = (np.arange(count) + 0.5) / count
        places = (centres[:, None] + 1j * centres).ravel()
        values = dict(
            zip(states, (across.low + width * places.real, up.low + height * places.imag), strict=True)
        )
        dx, dy = (evaluate(expr, values | fit.values) for expr in fit.exprs)
        with np.errstate(all="ignore"):
            heading = np.broadcast_to(dx / width + 1j * dy / height, places.shape)
            heading = 0.24 / count * heading / np.abs(heading)
        gap = complex(np.nan, np.nan)
        arrows = (
            places[:, None] + heading[:, None] * np.array([-1, 1, gap, 0.3 + 0.35j, 1, 0.3 - 0.35j, gap])
        ).ravel()
        return [Line(across.low + width * arrows.real, up.low + height * arrows.imag, FAINT, 0.6)]

    def _with_runs(self, panel: Panel) -> Panel:
        runs = self._courses.runs
        if len(runs) > 1:
            panel.legend_title = (
                "Run" if len(runs) <= _MOST_RUNS else f"First {_MOST_RUNS} of {len(runs):,} runs"
            )
            panel.legend = list(map(scene.key, runs, self._colours))
        return panel
