"""A long-lived process for one method: start-up is paid once, and a hang or a crash costs only one run.

Requests and replies are lines of JSON, so the process may be another Python with other packages.
"""

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from biosym._errors import InputError
from biosym.benchmark._clock import read_clock, restart_clock
from biosym.benchmark._methods import find_method

# Julia and Numba compile on their first run.
_START_SECONDS = 600.0
NOT_STARTED = "could not start: "
_ONE_THREAD = ("OMP", "OPENBLAS", "MKL", "NUMBA", "JULIA")
_LAUNCH = "import sys; sys.path += sys.argv[2:]; from biosym.benchmark._host import serve; serve(sys.argv[1])"


class _Lost(Exception):
    """The process hung or died."""


class Host:
    """The runner's end. The process starts with the first run, and again after it is lost."""

    def __init__(self, method: str, python: str | None) -> None:
        self.method = method
        self.python = python
        self.version = ""
        self._process: subprocess.Popen[str] | None = None
        self._start_failure = ""

    def run(
        self, X: np.ndarray, y: np.ndarray, seed: int, seconds: float | None, patience: float
    ) -> dict[str, Any]:
        """The method's formula and times or, if it fails or takes longer than `patience`, an `error`."""
        failed: dict[str, Any] = dict.fromkeys(["expression", "seconds", "cpu_seconds", "error"]) | {
            "rivals": []
        }
        request = json.dumps({"X": X.tolist(), "y": y.tolist(), "seed": seed, "seconds": seconds})
        try:
            process = self._process or self._start()
            assert process.stdin
            with suppress(OSError):  # a dead process shows as a missing reply
                print(request, file=process.stdin, flush=True)
            reply = self._reply(patience)
        except _Lost as lost:
            self.close()
            reply = {"error": str(lost)}
        return {"version": self.version} | failed | reply

    def close(self) -> None:
        if self._process:
            process, self._process = self._process, None
            process.kill()
            process.wait()
            assert process.stdin
            with suppress(OSError):
                process.stdin.close()
            self._log.close()

    def _start(self) -> "subprocess.Popen[str]":
        if self._start_failure:
            raise _Lost(self._start_failure)
        # Appended, so that another Python's own NumPy comes first.
        paths = [str(Path(__file__).parents[2]), *([] if self.python else sys.path)]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = process = subprocess.Popen(
                [self.python or sys.executable, "-c", _LAUNCH, self.method, *paths],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                text=True,
                env=os.environ | {f"{library}_NUM_THREADS": "1" for library in _ONE_THREAD},
                start_new_session=True,  # Ctrl-C must not reach a method, which would return half a result
            )
        except OSError as error:
            self._log.close()
            raise InputError(f"Cannot start {self.python} for {self.method}: {error.strerror}.") from None
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(target=_forward, args=(process, self._lines), daemon=True).start()
        try:
            greeting = self._reply(_START_SECONDS)
        except _Lost as lost:
            self._start_failure = f"{NOT_STARTED}{lost}"
            raise _Lost(self._start_failure) from None
        if "missing" in greeting:
            self.close()
            extra = find_method(self.method).extra
            remedy = f'Install it with: pip install -e ".[{extra}]"' if extra else "Check its name."
            raise InputError(f"The method {self.method!r} cannot run: {greeting['missing']}. {remedy}")
        self.version = greeting["version"]
        return process

    def _reply(self, patience: float) -> dict[str, Any]:
        assert self._process
        try:
            line = self._lines.get(timeout=patience)
        except queue.Empty:
            raise _Lost(f"no answer in {patience:g} s") from None
        if not line.endswith("\n"):
            status = self._process.wait()
            self._log.seek(0)
            last_words = self._log.read()[-300:].decode(errors="replace").strip()
            raise _Lost(f"crashed with status {status}. {last_words}".strip())
        return dict(json.loads(line))


def _forward(process: "subprocess.Popen[str]", lines: "queue.SimpleQueue[str]") -> None:
    assert process.stdout
    with process.stdout:
        for line in process.stdout:
            lines.put(line)
    lines.put("")


def serve(name: str) -> None:
    """The hosted end: warm the method up, then answer requests until the runner goes away."""
    # The method gets other standard streams: peers print from any language, and PySR reads the keyboard.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    method = find_method(name)
    X, version = np.linspace(0.5, 5, 30)[:, None], ""
    try:
        version = method.version()
        method.fit(X, np.sqrt(X[:, 0]) + 0.01 * np.sin(40 * X[:, 0]), 0, 0.1 if method.is_ours else 1.0)
    except ImportError as error:
        print(json.dumps({"missing": str(error)}), file=replies, flush=True)
        return
    except Exception:  # the runs themselves will report it
        pass
    print(json.dumps({"version": version}), file=replies, flush=True)
    for line in requests:
        request = json.loads(line)
        X, y = np.array(request["X"]), np.array(request["y"])
        restart_clock()
        try:
            answer = method.fit(X, y, request["seed"], request["seconds"])
            best, *rivals = [answer] if isinstance(answer, str) else map(str, answer)
            reply = {"expression": best, "rivals": rivals}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply | read_clock()), file=replies, flush=True)
