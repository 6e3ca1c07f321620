"""The parent's end of the R worker: calls with a time limit, and no process left behind."""

from __future__ import annotations

import base64
import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from pybridge.errors import RError
from pybridge.files import shipped
from pybridge.rbridge.runtime.location import Runtime, find_runtime

TIMEOUT = 600.0  # seconds for one call
_R_TOO_OLD = "Your R may be too old for this rpy2: update R, or run pip install 'rpy2<3.6'."


class Session:
    """Use it in a `with` block. After a crash or a time-out, the next call starts a fresh R."""

    def __init__(self, runtime: Runtime | None = None, *, timeout: float = TIMEOUT) -> None:
        self.runtime = runtime or find_runtime()
        self.timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Session:
        self._scratch = tempfile.TemporaryDirectory(
            prefix="pybridge-r-", ignore_cleanup_errors=True
        )
        self._log = Path(self._scratch.name, "log")
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()
        self._scratch.cleanup()

    def call(
        self, script: str | Path, function: str, arguments: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Run a function from `r_scripts/<script>.R`, or from the file at a Path."""
        folder = shipped("r_scripts")
        path = script if isinstance(script, Path) else folder / f"{script}.R"
        request = {
            "scripts": [str(folder / "common.R"), str(path)],
            "function": function,
            "arguments": {name: _encode(value) for name, value in arguments.items()},
        }
        reply = json.loads(self._exchange(json.dumps(request)))
        if "error" in reply:
            raise RError(f"R failed: {reply['error']}")
        return reply["value"]

    def versions(self, packages: Iterable[str]) -> dict[str, str]:
        found = self.call("setup", "versions", {"packages": list(packages)})
        return {name: version[0] for name, version in found.items()}

    def _exchange(self, request: str) -> bytes:
        """Send one line, and wait for the one that answers it."""
        process = self._process or self._start()
        assert process.stdin and process.stdout
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            _kill(process)

        timer = threading.Timer(self.timeout, expire)
        timer.daemon = True
        timer.start()
        try:
            with suppress(OSError):  # R has died; the empty reply below says so.
                process.stdin.write(request.encode() + b"\n")
                process.stdin.flush()
            line = process.stdout.readline()
        finally:
            timer.cancel()
        if line.endswith(b"\n"):
            return line
        self._stop()
        if expired.is_set():
            raise RError(f"R was stopped after {self.timeout:g} seconds.")
        last_words = self._log.read_text(errors="replace").strip().splitlines()[-1:]
        if last_words and "undefined symbol" in last_words[0]:
            last_words.append(_R_TOO_OLD)
        raise RError(" ".join(["R stopped unexpectedly.", *last_words]))

    def _start(self) -> subprocess.Popen[bytes]:
        command = [str(self.runtime.python), "-P", str(Path(__file__).with_name("worker.py"))]
        settings = {
            "TMPDIR": self._scratch.name,
            "OPENBLAS_NUM_THREADS": "1",
            "LC_CTYPE": os.environ.get("LC_CTYPE", "C.UTF-8"),
            "LC_ALL": "",
        }
        try:
            with self._log.open("wb") as log:
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    cwd=self._scratch.name,
                    env=self.runtime.environment | settings,
                )
        except OSError as error:
            raise RError(
                f"R could not be started ({error}). Run `pybridge r install` again."
            ) from error
        return self._process

    def _stop(self) -> None:
        process = self._process
        self._process = None
        if process is not None:
            _kill(process)
            with suppress(OSError):
                process.__exit__(None, None, None)  # closes the pipes and waits
            process.wait()


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(process.pid).children(recursive=True):
            child.kill()
    process.kill()


def _encode(value: Any) -> dict[str, Any]:
    """Numbers go as doubles, so that a missing integer cannot turn into -2147483648."""
    if isinstance(value, pd.DataFrame | dict):
        kind = "frame" if isinstance(value, pd.DataFrame) else "list"
        return {kind: [[name, _encode(item)] for name, item in value.items()]}
    values = np.atleast_1d(np.asarray(value))
    if values.dtype.kind in "OU":
        return {"strings": [word if isinstance(word, str) else None for word in values.tolist()]}
    return {"doubles": base64.b64encode(values.astype(float).tobytes()).decode()}
