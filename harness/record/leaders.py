"""Which trial of a sweep wins. Luck with a seed can outweigh a small lead, so tied leaders are trained again."""

import itertools
import statistics

from harness.record.storage import Record
from harness.record.types import Job, ranked
from harness.spec.schema import BASE

TIE = 0.03  # about how far two seeds of one config can lie apart
MOST_TIED = 3


def candidates(record: Record, arm: str = BASE) -> list[Job]:
    """The complete trials that lie in the space as it is now, by their own scores."""
    space = record.metadata.arms[arm].space
    return [job for job in ranked(record.select("trial", arm)) if job.lies_in(space)]


def tied(record: Record) -> list[Job]:
    """The best candidate, and the next ones if they came close."""
    best = candidates(record)[:MOST_TIED]
    return [job for job in best if (best[0].score or 0) - (job.score or 0) <= TIE + 1e-9]


def scores_over_seeds(record: Record) -> dict[int, list[float | None]]:
    """By the numbers of the tied trials that were trained again: their own score, then those of their shared seeds.

    None stands for a seed that diverged. One that failed may be a machine's fault, and is left out.
    """
    by_trial: dict[int | None, dict[int, float | None]] = {}
    for seed in record.select("seed", BASE):
        if seed.state in ("complete", "diverged"):
            by_trial.setdefault(seed.of_trial, {})[seed.number] = seed.score
    entered = list(itertools.takewhile(lambda job: job.number in by_trial, tied(record)))
    shared = set.intersection(*(set(by_trial[job.number]) for job in entered)) if len(entered) > 1 else set()
    if not shared:
        return {}
    return {job.number: [job.score, *map(by_trial[job.number].__getitem__, sorted(shared))] for job in entered}


def mean_of(scores: list[float | None]) -> float | None:
    return None if None in scores else statistics.fmean(score or 0 for score in scores)


def leaders(record: Record) -> list[Job]:
    """The candidates, the winner first. One that diverged with a seed comes after those that it was tied with."""
    means = {number: mean_of(scores) or 0 for number, scores in scores_over_seeds(record).items()}
    return sorted(candidates(record), key=lambda job: -means.get(job.number, -1))


def winner_key(record: Record) -> str | None:
    """Of a sweep's tested trial, for as long as it leads."""
    tested = record.metadata.winner
    return tested if tested and [job.key for job in leaders(record)[:1]] == [tested] else None
