"""Stops weak trials early, from the recorded curves alone."""

from collections.abc import Sequence

from dsrlm.training.progress import Report
from harness.record.types import Job

# The shares of a training at which it is judged, and the share of trials that goes on at each.
PRUNERS = {
    "halving": ((1 / 8, 1 / 4, 1 / 2), 1 / 3),
    "median": (tuple(eighths / 8 for eighths in range(1, 8)), 1 / 2),
    "none": ((), 1.0),
}
LEAST_RIVALS = 2


def should_prune(reports: Sequence[Report], others: Sequence[Job], pruner: str) -> bool:
    rungs, kept = PRUNERS[pruner]
    before = reports[-2].progress if len(reports) > 1 else 0.0
    passed = [rung for rung in rungs if before < rung <= reports[-1].progress < 1]
    if not passed:
        return False
    curves = (job.reports for job in others if job.state not in ("diverged", "failed"))
    rivals = [score for curve in curves if (score := _score_at(curve, passed[-1])) is not None]
    own = max(report.score for report in reports)
    ahead = sum(score > own for score in rivals)
    return len(rivals) >= LEAST_RIVALS and ahead >= kept * (len(rivals) + 1)


def _score_at(reports: Sequence[Report], rung: float) -> float | None:
    """The best score up to the first report at or past the rung."""
    best = 0.0
    for report in reports:
        best = max(best, report.score)
        if report.progress >= rung:
            return best
    return None
