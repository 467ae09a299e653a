"""Gives trainings a moment to save their state after Ctrl-C or SIGTERM."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

from dsrlm.utils.command import STOP_SIGNALS

GRACE_SECONDS = 20  # SLURM and Kubernetes kill a job 30 s after SIGTERM


@contextlib.contextmanager
def deferring_signals(asked: threading.Event) -> Iterator[None]:
    """A signal to stop only sets `asked`. It takes effect on leaving, at a second signal, or when the grace is over."""
    in_main = threading.current_thread() is threading.main_thread()  # no other may set a handler
    handlers: dict[int, Any] = {number: signal.getsignal(number) for number in STOP_SIGNALS if in_main}
    handlers = {number: handler for number, handler in handlers.items() if callable(handler)}
    deferred: list[tuple[int, threading.Timer]] = []

    def restore() -> None:
        for number, handler in handlers.items():
            if signal.getsignal(number) is defer:
                signal.signal(number, handler)

    def defer(number: int, frame: FrameType | None) -> None:
        restore()
        asked.set()
        timer = threading.Timer(GRACE_SECONDS, os.kill, (os.getpid(), number))
        deferred.append((number, timer))
        timer.start()

    for number in handlers:
        signal.signal(number, defer)
    try:
        yield
    finally:
        restore()
        for number, timer in deferred:
            timer.cancel()
            handlers[number](number, None)
