"""Recorded trials as an Optuna study."""

import warnings
from collections.abc import Sequence
from datetime import datetime

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from dsrlm.training.progress import Report
from harness.record.types import Job
from harness.spec.space import Dimension, Space

STEPS = 8  # a step is an eighth of a training, so that trainings of different lengths can be compared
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
    distributions = distributions_of(space)
    study.add_trials(_as_trial(job, distributions) for job in trials)
    return study


def distributions_of(space: Space) -> dict[str, BaseDistribution]:
    return {key: _distribution(dimension) for key, dimension in space.items()}


def intermediate_values(reports: Sequence[Report]) -> dict[int, float]:
    """For each step, the best score up to the first validation at or past it."""
    values: dict[int, float] = {}
    best = 0.0
    for report in reports:
        best = max(best, report.score)
        for step in range(len(values) + 1, int(report.progress * STEPS) + 1):
            values[step] = best
    return values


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
        intermediate_values=intermediate_values(job.reports),
        user_attrs={"state": job.state, "cause": job.cause},
    )
    trial.datetime_start = datetime.fromtimestamp(job.started)
    if state.is_finished():
        trial.datetime_complete = datetime.fromtimestamp(job.updated)
    return trial
