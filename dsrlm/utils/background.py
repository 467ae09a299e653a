"""Chores that go on beside the work, however long one of its steps takes."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

SHARE = 0.02  # of the time, that a chore may take


@contextlib.contextmanager
def repeating(chore: Callable[[], object], seconds: float, longest: float = 0) -> Iterator[None]:
    """Runs it on a thread, with a pause of `seconds` before each turn. A costly chore's pause grows up to `longest`."""
    over = threading.Event()

    def repeat() -> None:
        pause = seconds
        while not over.wait(pause):
            started = time.thread_time()
            chore()
            pause = max(seconds, min(longest, (time.thread_time() - started) / SHARE))

    thread = threading.Thread(target=repeat, name="chore", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
