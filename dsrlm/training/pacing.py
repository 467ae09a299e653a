"""When a checkpoint is worth its time."""

import contextlib
import os
from collections.abc import Iterator
from time import monotonic

from dsrlm.utils.errors import UserError

SHARE = 0.02  # of a training's time
LEAST_SECONDS = 30.0
ASSUMED_BYTES_A_SECOND = 100e6  # a gigabit network's, until one has been timed


def chosen_seconds() -> int | None:
    """The user's own interval, for when a loss would cost more than the checkpoints do."""
    text = os.environ.get("DSRLM_CHECKPOINT_SECONDS")
    if text is not None and not text.isdecimal():
        raise UserError(f"DSRLM_CHECKPOINT_SECONDS is {text!r}, but must be a whole number from 0 up")
    return None if text is None else int(text)


class Pacer:
    def __init__(self, seconds: int | None) -> None:
        self._seconds, self._since = seconds, monotonic()
        self._cost: float | None = None

    def is_due(self, size: int) -> bool:
        cost = size / ASSUMED_BYTES_A_SECOND if self._cost is None else self._cost
        interval = max(LEAST_SECONDS, cost / SHARE) if self._seconds is None else self._seconds
        return monotonic() - self._since >= interval

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        """Around all that a checkpoint makes the training wait for."""
        started = monotonic()
        yield
        self._since = monotonic()
        self._cost = self._since - started
