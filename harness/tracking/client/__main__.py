"""Answers the calls of `ClientProcess`, until the study that started it ends."""

import os
import pickle
import queue
import sys
import threading
from typing import Any

from harness.tracking.client.diagnosis import diagnose
from harness.tracking.client.writer import Writer


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not end up in an answer
    calls: queue.SimpleQueue[tuple[str, tuple[Any, ...]]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(calls,), daemon=True).start()
    writer = Writer()
    while True:
        method, arguments = calls.get()
        try:
            answer = getattr(writer, method)(*arguments)
        except Exception as error:
            answer = diagnose(error)
        pickle.dump(answer, answers)
        answers.flush()


def _listen(calls: queue.SimpleQueue[tuple[str, tuple[Any, ...]]]) -> None:
    """The pipe closes however the study dies. This process then ends too, even in the middle of a call that hangs."""
    try:
        while True:
            calls.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
