"""Keeps results.csv current while a study runs."""

import contextlib
from collections.abc import Iterator

from dsrlm.utils.background import repeating
from dsrlm.utils.errors import UserError
from harness.analysis import counted
from harness.analysis.results import write_results
from harness.record.storage import Record
from harness.record.types import Job

PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1.0, 60.0


class LiveResults:
    """The file is written by the clock and not for each result, or its cost would grow with the square of its rows."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._written: object = None
        self._tested: dict[tuple[str, float], bool] = {}

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        try:
            self.update()
            with repeating(self.update, PAUSE_SECONDS, LONGEST_PAUSE_SECONDS):
                yield
        finally:
            self.update()

    def update(self) -> None:
        record = self._record.copy()
        content = record.jobs, record.metadata.winner, record.metadata.arms
        if content != self._written:
            with contextlib.suppress(UserError, OSError):  # a spreadsheet may hold it open; the next turn tries again
                write_results(record, self._is_tested, patience=0)
                self._written = content

    def _is_tested(self, record: Record, seed: Job) -> bool:
        """A seed's files are read once, and not for every write."""
        version = seed.key, seed.updated
        if version not in self._tested:
            self._tested[version] = counted.is_tested(record, seed)
        return self._tested[version]
