"""Runs a controller's jobs through a Tuner, and through a new one whenever Ray ends the last."""

import tempfile
from typing import Any

from ray import tune
from ray.exceptions import OutOfMemoryError, RayError

from dsrlm.training.interruption import deferring_signals
from harness.record.types import Training
from harness.study.controller import Controller
from harness.tune.scheduler import StudyScheduler
from harness.tune.searcher import StudySearcher
from harness.tune.store import Store, StoreLost
from harness.tune.trainable import Worker
from harness.tune.watchdog import STEP_ALLOWANCE, stall_seconds


class StudyStopper(tune.Stopper):
    def __init__(self, searcher: StudySearcher) -> None:
        self.searcher = searcher

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.searcher.controller.finished()


def run(controller: Controller, training: Training) -> None:
    with deferring_signals(controller.interrupted):
        while not controller.finished():
            _fit(controller, training)
            controller.release_all()


def _fit(controller: Controller, training: Training) -> None:
    with Store().serving() as store, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        scheduler = StudyScheduler(StudySearcher(controller), store, training)
        try:
            _tuner(scheduler, scratch).fit()
        except Exception as error:
            # Tune wraps what a scheduler raises, and gives up at any error of Ray's but a worker's plain death.
            cause = error.__context__ if isinstance(error, tune.TuneError) else error
            if isinstance(error.__cause__, OutOfMemoryError):
                running = [trial.config["key"] for trial in scheduler.running]
                controller.restart("Ray killed a worker for lack of memory.", suspects=running)
            elif isinstance(cause, StoreLost) or isinstance(error.__cause__, RayError):
                controller.restart("Ray lost data on its way to or from a worker.")
            else:
                raise cause or error from None
        finally:
            scheduler.searcher.withdraw_wish()


def _tuner(scheduler: StudyScheduler, scratch: str) -> Any:
    cpus = scheduler.controller.plan.resources.cpus
    step_seconds = STEP_ALLOWANCE * stall_seconds()
    worker = tune.with_parameters(Worker, store=scheduler.store, cpus=cpus, step_seconds=step_seconds)
    worker = tune.with_resources(worker, lambda config: tune.PlacementGroupFactory([config["resources"]]))
    worker.__qualname__ = "Worker"  # its title in `ps`
    return tune.Tuner(
        worker,
        tune_config=tune.TuneConfig(
            search_alg=scheduler.searcher,
            scheduler=scheduler,
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,  # the default spells out the settings
        ),
        run_config=tune.RunConfig(
            name="trials",
            storage_path=scratch,
            stop=StudyStopper(scheduler.searcher),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    )
