"""Runs MLflow's client in a child process.

There it can be ended when a store hangs, and started again when it has cached a database that is gone. What it and
its drivers print, secrets included, goes nowhere, and the study's own logging and environment stay as they are.
"""

import functools
import math
import os
import queue
import subprocess
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from harness.tracking.destination import OFFLINE, timeout_seconds
from harness.tracking.values import StoreError
from harness.utils.child import Child

if TYPE_CHECKING:
    from harness.tracking.client.writer import Writer

START_SECONDS = 120  # to import MLflow and create a database, on a busy machine
HUNG_SECONDS = 300
# They belong to the script that started the study, or would make a write return before it is stored.
IGNORED = ("MLFLOW_RUN_ID", "MLFLOW_ACTIVE_MODEL_ID", "_MLFLOW_ACTIVE_MODEL_ID", "MLFLOW_ENABLE_ASYNC_LOGGING")


class ClientProcess:
    """One thread makes the calls. Any other may ask whether one is overdue, and may close it."""

    def __init__(self, uri: str) -> None:
        self.timeout = timeout_seconds()
        self.writer = cast("Writer", _Proxy(self._call))
        self._environment = {
            **OFFLINE,
            **{name: value for name, value in os.environ.items() if name not in IGNORED},
            "MLFLOW_TRACKING_URI": uri,
            "MLFLOW_HTTP_REQUEST_TIMEOUT": str(self.timeout),
            # A retried request could create a run twice. The mirror retries by itself, after looking.
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
            "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
        }
        self._child: Child | None = None
        self._due = math.inf
        self._closed = False
        self._lock = threading.Lock()

    def overdue(self) -> bool:
        return time.monotonic() > self._due

    def stop(self) -> None:
        """The next call starts a new process."""
        with self._lock:
            child, self._child = self._child, None
        if child:
            child.end()

    def close(self) -> None:
        self._closed = True
        self.stop()

    def _call(self, method: str, *arguments: object) -> Any:
        child = self._child
        if child is None:
            child = self._start()
            self._ask(child, "prepare", (), START_SECONDS)
        return self._ask(child, method, arguments, self.timeout)

    def _start(self) -> Child:
        with self._lock:
            if self._closed:
                raise StoreError("the study has ended")
            self._child = Child("harness.tracking.client", self._environment, output=subprocess.DEVNULL)
            return self._child

    def _ask(self, child: Child, method: str, arguments: tuple[object, ...], seconds: float) -> Any:
        self._due = time.monotonic() + seconds
        try:
            child.send((method, arguments))
            answer = child.receive(timeout=seconds + HUNG_SECONDS)
        except (EOFError, queue.Empty):
            self.stop()
            raise StoreError("MLflow's client ended without an answer") from None
        finally:
            self._due = math.inf
        if isinstance(answer, StoreError):
            raise answer
        return answer


class _Proxy:
    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return functools.partial(self._call, method)
