"""Recorded trials as an Optuna study."""

import heapq
import itertools
import warnings
from collections.abc import Sequence
from datetime import datetime

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from dsrlm.training.progress import Report
from harness.record.types import Job
from harness.spec.space import Dimension, Space, covering

STEPS = 1000  # a step is a thousandth of a training, so that trainings of different lengths can be compared
BEST_KEPT, LATEST_KEPT = 25, 50  # a bounded history keeps the cost of a decision flat
STATES = {
    "running": TrialState.RUNNING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.FAIL,
    "failed": TrialState.FAIL,
}


def as_study(space: Space, trials: Sequence[Job], name: str | None = None) -> optuna.Study:
    """Optuna numbers the trials in the order given, so a search's whole list keeps its numbers."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # or it announces every study
    try:
        study = optuna.create_study(study_name=name, direction="maximize")
    finally:
        optuna.logging.set_verbosity(verbosity)
    study.add_trials(frozen_trials(space, trials))
    return study


def frozen_trials(space: Space, trials: Sequence[Job]) -> list[FrozenTrial]:
    """Optuna refuses a value outside its distribution, so these cover the trials of an earlier space too."""
    distributions = distributions_of(covering(space, [job.params for job in trials]))
    return [_as_trial(job, distributions) for job in trials]


def history(trials: Sequence[Job]) -> list[Job]:
    """The trials that a model learns from. A failure that may be a worker's is not among them."""
    ended = [job for job in trials if job.settled]
    best = heapq.nlargest(BEST_KEPT, ended, key=lambda job: job.score or 0)
    kept = {job.number for job in (*best, *ended[-LATEST_KEPT:])}
    return [job for job in trials if job.number in kept or job.paused or job.state == "running"]


def distributions_of(space: Space) -> dict[str, BaseDistribution]:
    return {key: _distribution(dimension) for key, dimension in space.items()}


def _intermediate_values(reports: Sequence[Report]) -> dict[int, float]:
    """The best score so far, at each validation."""
    steps = [round(report.progress * STEPS) for report in reports]
    return dict(zip(steps, itertools.accumulate((report.score for report in reports), max), strict=True))


def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.choices:  # Optuna cannot tell 1 from True, but a space that lists both is refused
        return CategoricalDistribution(dimension.choices)
    if dimension.integer:
        return IntDistribution(int(dimension.low), int(dimension.high), dimension.log, int(dimension.step or 1))
    if not dimension.step:
        return FloatDistribution(dimension.low, dimension.high, dimension.log)
    # Optuna rounds `high` down to the grid, and warns. From `high` itself, a step such as 1/11 would lose it.
    with warnings.catch_warnings(action="ignore"):
        return FloatDistribution(dimension.low, dimension.high + dimension.step / 2, step=dimension.step)


def _as_trial(job: Job, distributions: dict[str, BaseDistribution]) -> FrozenTrial:
    state = STATES[job.state]
    trial = optuna.trial.create_trial(
        state=state,
        value=job.score if state.is_finished() else None,
        params=job.params,
        distributions={key: distributions[key] for key in job.params},
        intermediate_values=_intermediate_values(job.reports),
        user_attrs={"state": job.state, "cause": job.cause},
    )
    trial.datetime_start = datetime.fromtimestamp(job.started)
    if state.is_finished():
        trial.datetime_complete = datetime.fromtimestamp(job.updated)
    return trial
