"""The `biosym` command. Its modules import the library only when a command runs, to keep `--help` quick."""

import gc
import sys
from collections.abc import Callable

import typer

from biosym._api.cli.batch import batch
from biosym._api.cli.benchmark import benchmark
from biosym._api.cli.discover import discover
from biosym._api.cli.fit import fit, laws
from biosym._api.cli.inspect import inspect
from biosym._api.cli.ode import ode
from biosym._api.cli.predict import predict
from biosym._api.cli.sample import sample
from biosym._errors import InputError
from biosym._support.wording import printable

app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)

_COMMANDS: list[Callable[..., None]] = [
    discover,
    fit,
    laws,
    ode,
    batch,
    predict,
    inspect,
    benchmark,
]
for _command in _COMMANDS:
    app.command(no_args_is_help=_command is not laws)(_command)
app.command()(sample)  # it needs no arguments


def _show_version(wanted: bool) -> None:
    if wanted:
        import biosym

        print(biosym.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """Find the closed-form law behind biological measurements."""


def main() -> None:
    gc.set_threshold(200_000)  # collecting while the big libraries load costs a fifth of a short run
    try:
        app(prog_name="biosym")
    except InputError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
