"""Which of a record's figures MLflow may show."""

import statistics
from collections.abc import Sequence

from harness.record.types import Job, ranked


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
