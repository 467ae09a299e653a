"""The lines of progress that stand in for a bar or a table where the output is no terminal."""

import contextlib
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from dsrlm.utils.background import repeating

LINE_SECONDS = 30.0
Bound = Literal["about", "at least", "at most"]


class TimeLeft(NamedTuple):
    seconds: float
    bound: Bound


def printing_lines(line: Callable[[], str], say: Callable[[str], object]) -> contextlib.AbstractContextManager[None]:
    """Each starts with the time that the command has run."""
    started = time.monotonic()

    def say_line() -> None:
        minutes, seconds = divmod(round(time.monotonic() - started), 60)
        say(f"[{minutes // 60}:{minutes % 60:02}:{seconds:02}] {line()}")

    return repeating(say_line, LINE_SECONDS)


def describe_time_left(left: TimeLeft | None) -> str:
    return f"{left.bound} {duration(left.seconds)} left" if left else "time left not known yet"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 100 * 60:
        return f"{seconds / 60:.0f} min"
    if seconds < 48 * 3600:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 86400:.1f} days"
