"""A module that runs in a process of its own, exchanges pickled messages with its parent, and dies with it."""

import contextlib
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, Pipe
from typing import Any

CLOSED = object()


class Channel:
    """One end of a pipe. A thread reads it, so that Ctrl-C never cuts a message in two."""

    def __init__(self, connection: Connection, on_close: Callable[[], None] = lambda: None) -> None:
        self._connection, self._on_close = connection, on_close
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._sending = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: object) -> None:
        with self._sending, contextlib.suppress(OSError):  # `receive` tells that the other end has gone
            self._connection.send(message)

    def receive(self, timeout: float | None = None) -> Any:
        """Raises EOFError when the other end has gone, and queue.Empty after the timeout."""
        message = self._inbox.get(timeout=timeout)
        if message is CLOSED:
            self._inbox.put(CLOSED)
            raise EOFError
        return message

    def _listen(self) -> None:
        try:
            with contextlib.suppress(EOFError, OSError):
                while True:
                    self._inbox.put(self._connection.recv())
        finally:
            self._on_close()
            self._inbox.put(CLOSED)
            with self._sending:
                self._connection.close()


class Child(Channel):
    """The parent's end. The pipe is none of the child's standard streams, so nothing that it prints gets into it."""

    def __init__(self, module: str, environment: Mapping[str, str], output: int | None = None) -> None:
        ours, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**environment, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                start_new_session=True,  # a Ctrl-C is for the parent, which may still have work for the child
            )
        super().__init__(ours)

    def end(self, grace_seconds: float = 0) -> None:
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(grace_seconds)
        finally:
            self.process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):  # it may be stuck on a network drive
                self.process.wait(1)


def connect_to_parent() -> Channel:
    """The child's end. The pipe closes however the parent dies, and this process then ends at once."""
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    return Channel(Connection(descriptor), on_close=lambda: os._exit(1))
