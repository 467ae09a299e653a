"""The product's search and stock Optuna's, behind the two calls that the simulation makes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import optuna
from optuna import pruners, samplers

from dsrlm.config.settings import Settings
from dsrlm.training.progress import SCORE, Report
from harness.record.types import Job
from harness.search.forecast import Prior
from harness.search.replay import distributions_of
from harness.search.strategy import Decision, Strategy
from harness.spec.schema import BASE, Search
from harness.spec.space import Space


class Searching(Protocol):
    def take(self) -> tuple[int, Settings]:
        """The number and the point of the trial for a free worker: a new one, or one that was paused."""

    def report(self, number: int, done: int, total: int, score: float) -> Decision:
        """After `done` of the trial's validations."""


class Ours:
    """It keeps the trials as a study's controller does, and leaves every decision to the product's `Strategy`."""

    def __init__(self, space: Space, starts: Sequence[Settings], seed: int, **search: Any) -> None:
        self.strategy = Strategy(space, Prior(starts), Search(seed=seed, **search))
        self.trials: list[Job] = []

    def take(self) -> tuple[int, Settings]:
        if job := self.strategy.promoted(self.trials, ending=False):
            self.trials[job.number] = job.resumed()
            return job.number, job.params
        params = self.strategy.next_point(self.trials)
        assert params is not None
        self.trials.append(Job(arm=BASE, kind="trial", number=len(self.trials), params=params))
        return len(self.trials) - 1, params

    def report(self, number: int, done: int, total: int, score: float) -> Decision:
        job = self.trials[number]
        job = self.trials[number] = job.changed(reports=(*job.reports, Report(done, done / total, 0, {SCORE: score})))
        if done == total:
            self.trials[number] = job.changed(state="complete")
            return Decision.STOP
        decision = self.strategy.judge(job, [other for other in self.trials if other is not job], ending=False)
        if decision is Decision.STOP:
            self.trials[number] = job.pruned()
        elif decision is Decision.PAUSE:
            self.trials[number] = job.awaiting_promotion()
            for other in self.strategy.surplus(self.trials):
                self.trials[other.number] = other.pruned()
        return decision


class Stock:
    """Optuna with its defaults. Like ours, it scores a trial by its best validation so far."""

    def __init__(self, space: Space, starts: Sequence[Settings], seed: int, sampler: Any, pruner: Any) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        # Hyperband draws a trial's bracket from the study's name.
        self.study = optuna.create_study(
            study_name=str(seed), direction="maximize", sampler=sampler(seed=seed), pruner=pruner()
        )
        for point in starts:
            self.study.enqueue_trial(point)
        self.distributions = distributions_of(space)
        self.trials: dict[int, optuna.Trial] = {}
        self.best: dict[int, float] = {}

    def take(self) -> tuple[int, Settings]:
        trial = self.study.ask(self.distributions)
        self.trials[trial.number] = trial
        return trial.number, trial.params

    def report(self, number: int, done: int, total: int, score: float) -> Decision:
        trial = self.trials[number]
        self.best[number] = max(score, self.best.get(number, score))
        trial.report(self.best[number], done)
        if done == total:
            self.study.tell(trial, self.best[number])
        elif trial.should_prune():
            self.study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            return Decision.CONTINUE
        return Decision.STOP


def _stock(sampler: Any, pruner: Any) -> Callable[[Space, Sequence[Settings], int], Searching]:
    return functools.partial(Stock, sampler=sampler, pruner=pruner)


SEARCHES: dict[str, Callable[[Space, Sequence[Settings], int], Searching]] = {
    "default": Ours,
    "ours-tpe-halving": functools.partial(Ours, sampler="tpe", pruner="halving"),
    "random": _stock(samplers.RandomSampler, pruners.NopPruner),
    "random-halving": _stock(samplers.RandomSampler, pruners.SuccessiveHalvingPruner),
    "tpe-median": _stock(samplers.TPESampler, pruners.MedianPruner),
    "tpe-hyperband": _stock(samplers.TPESampler, pruners.HyperbandPruner),
    "tpe-halving": _stock(samplers.TPESampler, pruners.SuccessiveHalvingPruner),
    "gp": _stock(samplers.GPSampler, pruners.NopPruner),  # it learns nothing from a pruned trial
}
