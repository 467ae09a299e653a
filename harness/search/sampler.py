"""The next point to try: a function of the record alone, so that a resumed search goes on as it would have."""

import random
from collections.abc import Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from dsrlm.config.settings import Settings
from harness.record.types import Job, ranked
from harness.spec.schema import Search
from harness.spec.space import Dimension, Space, all_points

# TPE sees a bounded history, which keeps the cost of a suggestion flat.
BEST_KEPT, LATEST_KEPT = 25, 50
RANDOM_TRIALS = 6
TPE_ATTEMPTS, RANDOM_ATTEMPTS = 3, 30

optuna.logging.set_verbosity(optuna.logging.ERROR)


def next_point(space: Space, start_from: Sequence[Settings], trials: Sequence[Job], search: Search) -> Settings | None:
    """A point that no trial has had, or None when the space is used up."""
    tried = [job.params for job in trials]
    start = next((point for point in start_from if not any(point.items() <= params.items() for params in tried)), {})
    finished = [job for job in trials if job.settled]
    history = {job.number: job for job in (*ranked(finished)[:BEST_KEPT], *finished[-LATEST_KEPT:])}
    rng = random.Random(f"{search.seed}/{len(trials)}")
    for attempt in range(TPE_ATTEMPTS + RANDOM_ATTEMPTS):
        seed = rng.getrandbits(32)
        if search.sampler == "tpe" and attempt < TPE_ATTEMPTS and len(finished) >= RANDOM_TRIALS:
            study = as_study(space, list(history.values()), optuna.samplers.TPESampler(n_startup_trials=0, seed=seed))
        else:
            study = as_study(space, [], optuna.samplers.RandomSampler(seed))
        point = _draw(study.ask(), space, start)
        if point not in tried:
            return point
    seen = {frozenset(params.items()) for params in tried}
    untried = [point for point in all_points(space) or () if frozenset(point.items()) not in seen]
    return rng.choice(untried) if untried else None


def as_study(space: Space, trials: Sequence[Job], sampler: optuna.samplers.BaseSampler | None = None) -> optuna.Study:
    """A trial that diverged, or failed by its own fault, scores 0, which steers the search away from it."""
    study = optuna.create_study(direction="maximize", sampler=sampler)
    distributions = {key: _distribution(dimension) for key, dimension in space.items()}
    for job in trials:
        frozen = optuna.trial.create_trial(
            state=TrialState.COMPLETE,
            value=job.score or 0.0,
            params={key: space[key].choices.index(v) if space[key].choices else v for key, v in job.params.items()},
            distributions={key: distributions[key] for key in job.params},
        )
        study.add_trial(frozen)
    return study


def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.choices:  # by position, as Optuna cannot tell 1 from True
        return CategoricalDistribution(range(len(dimension.choices)))
    if dimension.integer:
        return IntDistribution(int(dimension.low), int(dimension.high), dimension.log, int(dimension.step or 1))
    return FloatDistribution(dimension.low, dimension.high, dimension.log, dimension.step)


def _draw(trial: optuna.Trial, space: Space, fixed: Settings) -> Settings:
    point: Settings = {}
    for key, dimension in space.items():
        if not dimension.applies(point):
            continue
        low, high, step = dimension.low, dimension.high, dimension.step
        if key in fixed:
            point[key] = fixed[key]
        elif dimension.choices:
            point[key] = dimension.choices[trial.suggest_categorical(key, range(len(dimension.choices)))]
        elif dimension.integer:
            point[key] = trial.suggest_int(key, int(low), int(high), log=dimension.log, step=int(step or 1))
        else:
            point[key] = dimension.nearest(trial.suggest_float(key, low, high, log=dimension.log, step=step))
    return point
