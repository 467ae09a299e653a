"""Progress through a file's rows, on stderr, as stdout may carry the answers."""

import sys
import time
from collections.abc import Iterable, Iterator

import rich.console
import rich.progress

from dsrlm.tasks.base import Example
from dsrlm.utils.progress_lines import duration

LINE_SECONDS = 10.0


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def counted(batches: Iterable[list[Example]], rows: int, as_bar: bool) -> Iterator[list[Example]]:
    started = said = time.monotonic()
    done = 0
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(console=console, transient=True, redirect_stdout=False, disable=not as_bar) as display:
        bar = display.add_task("Answering", total=rows)
        for batch in batches:
            yield batch
            done, now = done + len(batch), time.monotonic()
            display.update(bar, completed=done)
            if done == rows:
                say(f"Answered {done:,} of {rows:,} rows in {duration(now - started)}.")
            elif not as_bar and now - said >= LINE_SECONDS:
                say(f"Answered {done:,} of {rows:,} rows; about {duration((now - started) * (rows / done - 1))} left")
                said = now
