"""The accuracy-versus-simplicity front."""

from collections.abc import Sequence
from typing import overload

from biosym._records import Data, Settings
from biosym._results.model import Model


class Front(Sequence[Model]):
    """Models from the simplest on, each fitting better than the last. `best` is the one to believe.

    `notes` say what was assumed about the data, and which rows were left out.
    """

    def __init__(
        self, models: Sequence[Model], best: Model, data: Data, settings: Settings, notes: Sequence[str]
    ) -> None:
        self._models = tuple(models)
        self._data = data
        self._settings = settings
        self.best = best
        self.notes = tuple(notes)

    @overload
    def __getitem__(self, index: int) -> Model: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Model]: ...
    def __getitem__(self, index: int | slice) -> Model | Sequence[Model]:
        return self._models[index]

    def __len__(self) -> int:
        return len(self._models)

    def __repr__(self) -> str:
        lines = [f"  complexity  {'rmse':>10}  {self._data.response} ="]
        for model in self:
            mark = "*" if model is self.best else " "
            lines.append(f"{mark} {model.complexity:>10}  {model.rmse:>10.4g}  {model.expression}")
        return "\n".join([*lines, f"* recommended, from {len(self._data.y):,} rows", *self.notes])
