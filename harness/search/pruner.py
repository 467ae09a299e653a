"""Whether one of Optuna's own pruners stops a weak trial early."""

from collections.abc import Sequence

from optuna import Trial
from optuna.pruners import MedianPruner, SuccessiveHalvingPruner

from dsrlm.training.progress import Report
from harness.record.types import Job
from harness.search.replay import STATES, as_study

STEPS = 8  # these pruners judge at each eighth of a training
LEAST_RIVALS = 2
MOST_RIVALS = 24  # the latest that came as far, which keeps the cost of a decision flat
PRUNERS = {
    "halving": SuccessiveHalvingPruner(min_resource=1, reduction_factor=3),  # judges at steps 1 and 3
    "median": MedianPruner(n_startup_trials=LEAST_RIVALS),
}


def should_prune(reports: Sequence[Report], others: Sequence[Job], pruner: str) -> bool:
    """The verdict on the steps that the last report has passed."""
    values, judged = _by_step(reports), len(_by_step(reports[:-1]))
    if pruner == "none" or len(values) in (judged, STEPS):
        return False
    rivals = [job for job in others if job.score is not None and job.reports[-1].progress * STEPS >= len(values)]
    if pruner == "median":  # it counts no others, which would crowd these out of the latest
        rivals = [job for job in rivals if job.state == "complete"]
    if len(rivals) < LEAST_RIVALS:
        return False

    # Successive halving learns a trial's rungs only by judging it, so the rivals report again.
    study = as_study({}, [])
    study.pruner = PRUNERS[pruner]
    replayed = [(study.ask(), job) for job in rivals[-MOST_RIVALS:]]
    for trial, job in replayed:
        _report(trial, list(_by_step(job.reports).items())[: len(values)])
    for trial, job in replayed:
        if job.state != "running":
            study.tell(trial, job.score if job.state == "complete" else None, STATES[job.state])
    return any(_report(study.ask(), list(values.items()))[judged:])


def _by_step(reports: Sequence[Report]) -> dict[int, float]:
    """For each step, the best score up to the first validation at or past it."""
    values: dict[int, float] = {}
    best = 0.0
    for report in reports:
        best = max(best, report.score)
        for step in range(len(values) + 1, int(report.progress * STEPS) + 1):
            values[step] = best
    return values


def _report(trial: Trial, values: Sequence[tuple[int, float]]) -> list[bool]:
    """The pruner's verdict after each value."""
    verdicts = []
    for step, value in values:
        trial.report(value, step)
        verdicts.append(trial.should_prune())
    return verdicts
