"""The next point to try."""

import random
from collections.abc import Sequence

from optuna.samplers import BaseSampler, RandomSampler, TPESampler

from dsrlm.config.settings import Settings
from harness.record.types import Job
from harness.search.cube import Cube
from harness.search.forecast import Prior
from harness.search.gp_sampler import ForecastSampler
from harness.search.replay import as_study, distributions_of, history
from harness.spec.schema import Search
from harness.spec.space import Space, all_points, brought_inside

TPE_RANDOM_TRIALS = 6
MODEL_ATTEMPTS, RANDOM_ATTEMPTS = 3, 30


def next_point(cube: Cube, prior: Prior, trials: Sequence[Job], search: Search) -> Settings | None:
    """A point that no trial has had, or None when the space is used up."""
    space, tried = cube.space, [job.params for job in trials]
    start = _untried_start(prior.points, tried)
    known = [] if search.sampler == "random" else history(trials)
    study = as_study(space, [_for_tpe(space, job) for job in known] if search.sampler == "tpe" else known)
    rng = random.Random(f"{search.seed}/{len(trials)}")
    for attempt in range(MODEL_ATTEMPTS + RANDOM_ATTEMPTS):
        name = search.sampler if attempt < MODEL_ATTEMPTS else "random"
        study.sampler = _sampler(name, cube, prior, rng.getrandbits(32))
        point = _point(space, study.ask(distributions_of(space)).params | start)
        if point not in tried:
            return point
    seen = {frozenset(params.items()) for params in tried}
    untried = [point for point in all_points(space) or () if frozenset(point.items()) not in seen]
    return rng.choice(untried) if untried else None


def _sampler(name: str, cube: Cube, prior: Prior, seed: int) -> BaseSampler:
    if name == "gp":
        return ForecastSampler(cube, prior, seed)
    if name == "tpe":
        # The constant liar counts running trials as poor, which spreads those that run at once.
        return TPESampler(n_startup_trials=TPE_RANDOM_TRIALS, constant_liar=True, seed=seed)
    return RandomSampler(seed)


def _untried_start(starts: Sequence[Settings], tried: Sequence[Settings]) -> Settings:
    for point in starts:
        if not any(point.items() <= params.items() for params in tried):
            return point
    return {}


def _for_tpe(space: Space, job: Job) -> Job:
    if job.state in ("diverged", "failed"):
        # TPE ignores a failed trial, and would go back to its region. One pruned at the start ranks last.
        job = job.changed(state="pruned", reports=())
    return job.changed(params=brought_inside(space, job.params))


def _point(space: Space, values: Settings) -> Settings:
    """Without the settings whose condition does not hold."""
    return {key: dimension.nearest(values[key]) for key, dimension in space.items() if dimension.applies(values)}
