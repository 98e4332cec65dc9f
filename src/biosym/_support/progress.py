"""A progress bar for long searches."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

Report = Callable[[float, int], None]

_QUIET_SECONDS = 1.0
_FORMULAS = "formulas (Ctrl-C keeps the best so far)"


@contextmanager
def reporting(
    progress: bool | Callable[[float], None] | None, counted: str = _FORMULAS
) -> Iterator[Report | None]:
    """What a budget reports to: the user's function, a bar, or by default a bar if a run on a terminal is long."""
    if callable(progress):
        yield lambda share, shapes: progress(share)
    elif progress or (progress is None and sys.stderr is not None and sys.stderr.isatty()):
        with ExitStack() as stack:
            yield _Bar(stack, time.perf_counter() + (0 if progress else _QUIET_SECONDS), counted)
    else:
        yield None


class _Bar:
    def __init__(self, stack: ExitStack, due: float, counted: str) -> None:
        self._stack, self._due, self._counted = stack, due, counted
        self._update: Report | None = None

    def __call__(self, share: float, shapes: int) -> None:
        if self._update is None and time.perf_counter() >= self._due:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._stack.enter_context(bar)
            task = bar.add_task("", total=1.0)
            self._update = lambda share, shapes: bar.update(
                task, completed=share, description=f"{shapes:,} {self._counted}"
            )
        if self._update:
            self._update(share, shapes)
