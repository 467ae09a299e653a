"""The next point to try."""

import random
from collections.abc import Sequence

from optuna.samplers import RandomSampler, TPESampler

from dsrlm.config.settings import Settings
from harness.record.types import Job, ranked
from harness.search.replay import as_study, distributions_of
from harness.spec.schema import Search
from harness.spec.space import Space, all_points

# TPE sees a bounded history, which keeps the cost of a suggestion flat.
BEST_KEPT, LATEST_KEPT = 25, 50
RANDOM_TRIALS = 6
TPE_ATTEMPTS, RANDOM_ATTEMPTS = 3, 30


def next_point(space: Space, start_from: Sequence[Settings], trials: Sequence[Job], search: Search) -> Settings | None:
    """A point that no trial has had, or None when the space is used up."""
    tried = [job.params for job in trials]
    start = _untried_start(start_from, tried)
    uses_tpe = search.sampler == "tpe"
    study = as_study(space, _history(trials) if uses_tpe else [])
    rng = random.Random(f"{search.seed}/{len(trials)}")
    for attempt in range(TPE_ATTEMPTS + RANDOM_ATTEMPTS):
        seed = rng.getrandbits(32)
        if uses_tpe and attempt < TPE_ATTEMPTS:
            # The constant liar counts running trials as poor, which spreads those that run at once.
            study.sampler = TPESampler(n_startup_trials=RANDOM_TRIALS, constant_liar=True, seed=seed)
        else:
            study.sampler = RandomSampler(seed)
        point = _point(space, study.ask(distributions_of(space)).params | start)
        if point not in tried:
            return point
    seen = {frozenset(params.items()) for params in tried}
    untried = [point for point in all_points(space) or () if frozenset(point.items()) not in seen]
    return rng.choice(untried) if untried else None


def _untried_start(start_from: Sequence[Settings], tried: Sequence[Settings]) -> Settings:
    for point in start_from:
        if not any(point.items() <= params.items() for params in tried):
            return point
    return {}


def _history(trials: Sequence[Job]) -> list[Job]:
    """The trials that TPE learns from. A failure that may be a worker's is not among them."""
    settled = [job for job in trials if job.settled]
    running = [job for job in trials if job.state == "running"]
    kept = {job.number: job for job in (*ranked(settled)[:BEST_KEPT], *settled[-LATEST_KEPT:], *running)}
    history = []
    for job in kept.values():
        if job.state in ("diverged", "failed"):
            # TPE ignores a failed trial, and would go back to its region. One pruned at the start ranks last.
            job = job.changed(state="pruned", reports=())
        history.append(job)
    return history


def _point(space: Space, values: Settings) -> Settings:
    """Without the settings whose condition does not hold."""
    return {key: dimension.nearest(values[key]) for key, dimension in space.items() if dimension.applies(values)}
