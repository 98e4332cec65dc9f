"""The stopwatch of the run in progress, in the process that hosts a method."""

import time

_started = [0.0, 0.0]


def restart_clock() -> None:
    """Start timing. A method calls this again after set-up that should not count against it."""
    _started[:] = time.perf_counter(), time.process_time()


def read_clock() -> dict[str, float]:
    return {"seconds": time.perf_counter() - _started[0], "cpu_seconds": time.process_time() - _started[1]}
