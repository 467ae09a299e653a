"""When a checkpoint is worth its time."""

import contextlib
import os
from collections.abc import Iterator
from time import monotonic

from dsrlm.training.disk import PIECE_BYTES, Disk
from dsrlm.utils.errors import UserError

SHARE = 0.02  # of a training's time
LEAST_SECONDS = 30.0
SAMPLE_BYTES = 2 * PIECE_BYTES
SAMPLE_MARGIN = 1.5  # a real checkpoint is also copied from its device, summed and recorded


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

    def is_due(self, size: int, disk: Disk) -> bool:
        waited = monotonic() - self._since
        if self._seconds is not None:
            return waited >= self._seconds
        if waited < LEAST_SECONDS:
            return False
        if self._cost is None:  # disks and networks differ a hundredfold, so a sample is timed
            started, sample = monotonic(), min(size, SAMPLE_BYTES)
            disk.discard(disk.stage([bytes(sample)]))
            self._cost = (monotonic() - started) * SAMPLE_MARGIN * size / sample
        return waited * SHARE >= self._cost

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        """Around all that a checkpoint makes the training wait for."""
        started = monotonic()
        yield
        self._since = monotonic()
        self._cost = self._since - started
