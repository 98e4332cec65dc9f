"""Where work runs: in this process, in local processes, or on a user's executor or Dask cluster."""

import logging
import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import contextmanager
from typing import Any, TypeVar

from biosym._errors import InputError

Result = TypeVar("Result")

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_IDLE_SECONDS = 20
_CONNECT_SECONDS = 10


def as_executor(given: Any) -> Executor | None:
    if given is None or isinstance(given, Executor):
        return given
    if hasattr(given, "get_executor"):
        return given.get_executor(pure=False)  # a Dask client, whose own futures are of another kind
    raise InputError(f"executor must be a concurrent.futures executor or a Dask client, not {given!r}.")


@contextmanager
def connected(scheduler: str | None) -> Iterator[Executor | None]:
    """The Dask cluster at this address, if one is given."""
    if scheduler is None:
        yield None
        return
    if not scheduler.strip():
        raise InputError("--scheduler is empty. Give the address that `dask scheduler` printed.")
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'biosym-laws[dask]'.") from None
    # If the scheduler is lost, the client logs pages of tracebacks, and `explaining_losses` says it in a line.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler!r} ({error}). Give the address that `dask scheduler` printed."
        ) from None
    with client:
        if not client.nthreads():
            print("The scheduler has no workers yet. The work starts when one joins.", file=sys.stderr)
        yield as_executor(client)


@contextmanager
def explaining_losses() -> Iterator[None]:
    """Turn the loss of a worker or a scheduler into a message that says how to go on."""
    try:
        yield
    except Exception as error:
        is_dasks = any(kind.__module__.startswith("distributed") for kind in type(error).__mro__)
        if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
            loss = "A worker was killed, perhaps for lack of memory; fewer workers need less."
        elif is_dasks or isinstance(error, CancelledError):
            loss = "The connection to the Dask scheduler was lost. Start it again."
        else:
            raise
        raise InputError(
            f"{loss} To continue, run the command again, without --overwrite: a batch keeps what --out "
            "holds, and a search goes on with --resume and the file of --save."
        ) from None


@contextmanager
def local_processes(count: int) -> Iterator[Executor]:
    """Processes that neither fork this one nor import its main script. They stay a while, for the next call."""
    from loky import get_reusable_executor

    pool = get_reusable_executor(
        count, timeout=_IDLE_SECONDS, initializer=_serve, initargs=(os.getpid(),), env=_ONE_THREAD
    )
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise


def _serve(parent: int) -> None:
    """Ctrl-C is the parent's to handle. If the parent is killed, a worker would wait for it for ever."""

    def follow() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, which nobody here can act on
    if os.name == "posix":  # elsewhere a launcher may stand between the two
        threading.Thread(target=follow, daemon=True).start()


def in_order(
    executor: Executor | None,
    ahead: int,
    function: Callable[..., Result],
    calls: Iterable[tuple[Any, ...]],
    cancel: bool = True,
) -> Iterator[Result]:
    """As `Executor.map`, but with at most `ahead` calls under way, so that memory does not grow with them.

    `cancel` is False for local processes: they are killed instead, and loky fails on futures already cancelled.
    """
    if executor is None:
        yield from (function(*arguments) for arguments in calls)
        return
    waiting: deque[Future[Result]] = deque()
    try:
        for arguments in calls:
            waiting.append(executor.submit(function, *arguments))
            while waiting and (len(waiting) >= ahead or waiting[0].done()):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        if cancel:
            for future in waiting:
                future.cancel()
