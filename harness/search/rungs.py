"""The points of a training at which it can be paused: its first validation at or past each rung."""

import bisect
from collections.abc import Sequence

from harness.record.types import Job

RUNGS = (0.062, 0.125, 0.25, 0.5, 1)  # a sixteenth, as Optuna's whole steps have it, and its doublings
LAST_PAUSE = len(RUNGS) - 1
LEAST_FOR_FLAT = 4  # trials
# A rung is flat if its scores span less than this share of all scores' span, or than this much accuracy.
FLAT_SHARE, FLAT_SPAN = 0.1, 0.03


def rung_of(progress: float) -> int:
    """How many rungs lie behind."""
    return bisect.bisect(RUNGS, progress)


def stops_of(job: Job, first: int) -> list[float]:
    """The progress at each validation that has passed a further rung, from the rung numbered `first`."""
    stops, passed = [], first - 1
    for report in job.reports:
        if (rung := rung_of(report.progress)) > passed:
            stops.append(report.progress)
            passed = rung
    return stops


def first_telling_rung(trials: Sequence[Job]) -> int:
    """Where curves start flat, a pause would sort the trials by chance, so they run on to where they differ."""
    scores = [report.score for job in trials for report in job.reports]
    least_span = max(FLAT_SPAN, FLAT_SHARE * (max(scores, default=0) - min(scores, default=0)))
    for rung in range(1, LAST_PAUSE):
        there = [score for job in trials if (score := best_at(job, rung)) is not None]
        if len(there) < LEAST_FOR_FLAT or max(there) - min(there) >= least_span:
            return rung
    return LAST_PAUSE


def best_at(job: Job, rung: int) -> float | None:
    """Its best score up to its first validation at or past the rung, if it came so far."""
    best = 0.0
    for report in job.reports:
        best = max(best, report.score)
        if rung_of(report.progress) >= rung:
            return best
    return None
