"""Which of a record's figures MLflow may show."""

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence

from harness.record.leaders import leaders
from harness.record.storage import Record
from harness.record.types import Job, ranked


def winner_key(record: Record) -> str | None:
    """Of a sweep's tested trial, for as long as it leads."""
    tested = record.metadata.winner
    return tested if tested and [job.key for job in leaders(record)[:1]] == [tested] else None


def final_metrics(job: Job, is_winner: bool) -> dict[str, float]:
    """At its best validation. The test of a trial that won once, and has been beaten since, no longer counts."""
    metrics = {**(job.best.metrics if job.best else {}), **job.metrics}
    if job.kind == "trial" and not is_winner:
        return {name: value for name, value in metrics.items() if not name.startswith("test/")}
    return metrics


def mean_metrics(seeds: Sequence[Job]) -> dict[str, float]:
    """Over the complete ones."""
    complete = ranked(seeds)
    names = [name for name in complete[0].metrics if all(name in job.metrics for job in complete)] if complete else []
    return {name: statistics.fmean(job.metrics[name] for job in complete) for name in names}


def by_k(metrics: Mapping[str, float]) -> Iterator[tuple[str, int, float]]:
    """Each accuracy for one chain length, after its split and its k."""
    for name, value in metrics.items():
        if match := re.fullmatch(r"(.*)/accuracy_k(\d+)", name):
            yield match[1], int(match[2]), value
