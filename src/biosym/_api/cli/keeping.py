"""The options for keeping a result: `--save`, `--no-data` and `--report`."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from biosym._errors import InputError
from biosym._support.wording import printable
from biosym._support.writing import writable

Save = Annotated[
    str | None, typer.Option(metavar="FILE", help="Save the result as JSON, for `biosym predict`.")
]
SaveData = Annotated[bool, typer.Option("--data/--no-data", help="Whether --save includes the measurements.")]
Report = Annotated[str | None, typer.Option(metavar="FILE", help="Write a report, as one HTML page.")]
Resume = Annotated[str | None, typer.Option(metavar="FILE", help="Continue the search that was saved here.")]

_READ, _WRITTEN = ("file", "layout", "prior", "saved", "resume"), ("out", "save", "report")


def check_outputs(given: dict[str, Any]) -> None:
    """Before any work: that each file can be written, and is none of the command's other files."""
    named = {name: os.path.expanduser(given[name]) for name in _READ + _WRITTEN if given.get(name)}
    for name in named.keys() & _WRITTEN:
        target = writable(named[name])
        for other, path in named.items():
            exists = target.exists() and os.path.exists(path)
            same = target.samefile(path) if exists else str(target) == os.path.realpath(path)
            if same and other != name and (name, other) != ("save", "resume"):
                raise InputError(
                    f"--{name} would overwrite {path}, which this command also uses. Name another file."
                )


@dataclass(frozen=True)
class Keeper:
    save: str | None
    data: bool
    report: str | None

    @property
    def checkpoint(self) -> Callable[[Any], None] | None:
        return self._try_saving if self.save else None

    def _try_saving(self, result: Any) -> None:
        """A checkpoint that fails must not cost the search."""
        try:
            self._save(result)
        except InputError as error:
            print(printable(f"No checkpoint: {error}"), file=sys.stderr)

    def _save(self, result: Any) -> None:
        result.save(self.save, data=self.data)

    def keep(self, result: Any) -> None:
        if self.save:
            self._save(result)
        if self.report:
            result.report(self.report)
