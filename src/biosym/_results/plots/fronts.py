"""The scene of a front: accuracy against complexity."""

from collections.abc import Sequence

import numpy as np

from biosym._results import Front, Model
from biosym._results.plots import scene
from biosym._results.plots.scene import BLUE, FAINT, Axis, Label, Line, Panel, Points
from biosym._support.wording import clipped


def shown_models(front: Front, most_rivals: int = 6) -> list[Model]:
    """The best, and then the others that a plot or a page shows."""
    return list(dict.fromkeys([front.best, *front.rivals[:most_rivals], *front, *own_formulas(front)]))


def own_formulas(front: Front) -> list[Model]:
    """The user's formulas, each as the front or the rivals have it if they do."""
    known = {model._fit: model for model in (*front, *front.rivals)}
    homes = (home for _, home in front._ranking.compared)
    return [known.get(home, model) for home, model in zip(homes, front.compared, strict=True)]


def front_panel(shown: Sequence, front: Sequence, rivals: Sequence, response: str = "") -> Panel:
    """For models or systems. `shown` starts with the best, and a point links to its place there."""
    sizes, errors = np.array([[each.complexity, each.rmse] for each in shown]).T
    errors = np.maximum(errors, 1e-16 * errors.max())
    label = f"Error in {response} (RMSE)" if 0 < len(response) < 25 else "Error (RMSE)"
    log = scene.wide_range(errors, 3)
    headroom = (
        errors.max() * (errors.max() / errors.min()) ** 0.08 if log else errors.max() + 0.08 * np.ptp(errors)
    )
    panel = Panel(
        Axis.around("Complexity", np.append(sizes, [sizes.min() - 0.5, sizes.max() + 0.5]), whole=True),
        Axis.around(label, np.append(errors, headroom), log),
    )
    steps = [shown.index(each) for each in front]
    panel.marks.append(Line(np.repeat(sizes[steps], 2)[1:], np.repeat(errors[steps], 2)[:-1], FAINT, 1.2))
    kinds = [
        "Recommended" if not place else "Not ruled out" if each in rivals else "Ruled out"
        for place, each in enumerate(shown)
    ]
    for kind, colour, marker, size in (
        ("Ruled out", FAINT, "o", 1.3),
        ("Not ruled out", BLUE, "ring", 1.4),
        ("Recommended", BLUE, "o", 1.8),
    ):
        if places := [place for place, each in enumerate(kinds) if each == kind]:
            links = [(place, shown[place].name or kind) for place in places]
            panel.marks.append(Points(sizes[places], errors[places], colour, marker, size, links))
            panel.legend.insert(0, (kind, panel.marks[-1]))
    if shown[0].name:
        panel.marks.append(Label(sizes[0], errors[0], clipped(shown[0].name, 32)))
    return panel
