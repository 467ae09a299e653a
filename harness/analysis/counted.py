"""Whose test results count. The report and results.csv both ask here, so that they agree."""

from collections.abc import Callable

from harness.record import artifacts
from harness.record.storage import Record
from harness.record.types import Job


def winner(record: Record) -> Job | None:
    """A sweep's leader, once it is tested. An earlier leader's test no longer counts."""
    return artifacts.tested_winner(record, with_weights=False)


def is_whole(record: Record, seed: Job) -> bool:
    """Whether it is complete, and its files are whole."""
    if seed.state != "complete":
        return False
    return not artifacts.damage(record.folder_of(seed), seed, record.metadata.gets_test_set(seed), with_weights=False)


def is_tested(record: Record, seed: Job) -> bool:
    return record.metadata.gets_test_set(seed) and is_whole(record, seed)


def tested_keys(record: Record, is_tested: Callable[[Record, Job], bool] = is_tested) -> set[str]:
    """Of the winner, the tested seeds and the references."""
    jobs = [winner(record), *record.select("reference"), *(job for job in record.seeds() if is_tested(record, job))]
    return {job.key for job in jobs if job}
