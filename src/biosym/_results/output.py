"""The ways out that fronts, models and systems share. Each loads its machinery when first used."""

from collections.abc import Mapping
from typing import Any

from biosym._support.writing import Where, write_text


class Output:
    def save(self: Any, path: Where, *, data: bool = True) -> None:
        """Writes JSON for `biosym.load`. With `data=False` it holds the findings without the measurements."""
        from biosym._results.files import save

        save(self, path, data)

    def report(self: Any, path: Where) -> None:
        """Writes one HTML page that needs nothing else to be read."""
        from biosym._results.report import page_of

        write_text(path, page_of(self))

    def _repr_html_(self: Any) -> str:
        from biosym._results.report import card_of

        return card_of(self)


class FrontOutput(Output):
    def plot(self: Any, ax: Any = None) -> Any:
        """Each model's error against its complexity. Returns the Matplotlib axes."""
        from biosym._results.plots.figures import plot_front

        return plot_front(self, ax)


class ModelOutput(Output):
    def plot(self: Any, ax: Any = None) -> Any:
        """The data, the law and its bands, above the residuals. Returns the upper Matplotlib axes.

        ax: axes for the upper plot alone, or a pair for both.
        """
        from biosym._results.plots.figures import plot_model

        return plot_model(self, ax)

    def export(
        self: Any, kind: str, path: Where | None = None, *, cells: Mapping[str, str] | None = None
    ) -> str:
        """The law as "python", "r", "excel" or "latex" text, which is also written to any `path`.

        cells: for Excel, each input's cell. By default they are A2, B2 ... in the order of `inputs`.
        """
        from biosym._results.export import export

        return export(self, kind, path, cells=cells)

    def _repr_latex_(self: Any) -> str:
        from biosym._results.export.typesetting import Latex

        return f"$\\displaystyle {Latex().law(self, numbers=True)}$"


class SystemOutput(Output):
    def plot(self: Any, ax: Any = None, *, kind: str | None = None) -> Any:
        """The trajectories beside the phase plane. Returns the first Matplotlib axes.

        ax: axes for one plot, or a pair for both.
        kind: "trajectories" or "phase", for that one alone.
        """
        from biosym._results.plots.figures import plot_system

        return plot_system(self, ax, kind)

    def export(self: Any, kind: str = "sbml", path: Where | None = None, *, run: Any = None) -> str:
        """The equations as "sbml" or "latex" text, which is also written to any `path`.

        run: for SBML, whose initial values and inputs to use; by default the first run's.
        """
        from biosym._results.export import export

        return export(self, kind, path, run=run)
