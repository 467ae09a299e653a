"""A study's status, from its record and from what only its driver knows."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import get_args

from dsrlm.config.settings import Settings
from dsrlm.training.identity import VALIDATION_ROWS
from harness.monitor.types import ENDED, JobState, JobStatus, Leader, Status
from harness.record import leaders
from harness.record.storage import Record
from harness.record.types import Job, ranked
from harness.spec.schema import BASE


def summarise(record: Record, to_come: int | None, running: Mapping[str, float], waiting: Collection[str]) -> Status:
    """`running` has the progress of the jobs that hold a worker, by key. `waiting` are the keys of those owed one."""
    trainings = record.trainings()
    counts: dict[JobState, int] = dict.fromkeys(get_args(JobState), 0)
    listed = []
    for job in trainings:
        state = _state(job, record, running, waiting)
        counts[state] += 1
        if state not in ("complete", "pruned"):
            about = job.model_dump(include={"arm", "kind", "number"})
            progress, cause = running.get(job.key, job.progress), job.cause if state in ENDED else ""
            name = job_name(record, job)
            listed.append(JobStatus(name=name, state=state, progress=progress, score=job.score, cause=cause, **about))
    return Status(
        name=record.metadata.name,
        kind=record.metadata.kind,
        done=sum(count for state, count in counts.items() if state in ENDED),
        total=None if to_come is None else len(trainings) + to_come,
        counts=counts,
        to_come=to_come,
        jobs=listed,
        leader=_leader(record, trainings),
    )


def job_name(record: Record, job: Job) -> str:
    """Among other arms, the base is named too."""
    among_arms = record.metadata.kind in ("ablation", "effects")
    return f"{BASE}, {job.name}" if among_arms and job.arm == BASE else job.name


def _state(job: Job, record: Record, running: Collection[str], waiting: Collection[str]) -> JobState:
    if job.key in running:
        return "running"
    if job.key in waiting or job.state == "running":
        return "waiting"
    return "paused" if job.paused and not record.metadata.concluded else job.state


def _leader(record: Record, trainings: Sequence[Job]) -> Leader | None:
    """Always by validation. Until a training is complete, it is the one with the best score so far."""
    kind, arms = record.metadata.kind, record.metadata.arms
    if kind == "sweep" and (best := leaders.leaders(record)):
        scores = leaders.scores_over_seeds(record).get(best[0].number, [best[0].score])
        return _leading_job(record, best[0], [score for score in scores if score is not None])

    # Scores on other rows, or outside a narrowed space, cannot lead.
    rows = {name: arm.identity.get(VALIDATION_ROWS) for name, arm in arms.items()}
    rivals = [job for job in trainings if job.score is not None and rows[job.arm] == rows[BASE]]
    rivals = [job for job in rivals if job.kind == "seed" or job.lies_in(arms[job.arm].space)]
    scores_by_arm = defaultdict(list)
    for job in ranked(rivals):
        if job.kind == "seed" and kind in ("ablation", "effects"):
            scores_by_arm[job.arm].append(job.score or 0)
    if scores_by_arm:
        means = {arm: statistics.fmean(scores_by_arm[arm]) for arm in arms if arm in scores_by_arm}
        arm = max(means, key=means.__getitem__)
        count, own = len(scores_by_arm[arm]), arms[arm].own
        return Leader(name=arm, arm=arm, number=None, score=means[arm], trainings=count, complete=True, settings=own)
    first = max(ranked(rivals) or rivals, key=lambda job: job.score or 0, default=None)
    return _leading_job(record, first, [first.score or 0]) if first else None


def _leading_job(record: Record, job: Job, scores: Sequence[float]) -> Leader:
    settings: Settings = record.metadata.arms[job.arm].own | job.params
    return Leader(
        name=job_name(record, job),
        arm=job.arm,
        number=job.number,
        score=statistics.fmean(scores),
        trainings=len(scores),
        complete=job.state == "complete",
        settings=settings,
    )
