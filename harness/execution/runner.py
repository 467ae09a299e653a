"""Runs a schedule on Ray Tune.

A Tune trial is a place on a worker. It gets its job only when it starts, so the search sees every result
so far, and a job whose worker died simply takes the next place.
"""

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from dsrlm.config import Data
from dsrlm.settings import validate
from harness import data
from harness.execution.actors import ActorManager
from harness.execution.capacity import slots
from harness.execution.cluster import capacity
from harness.execution.training import Assignment, Outcome, Training
from harness.execution.worker import Worker
from harness.record import Job
from harness.schedule import Schedule


class Finished(Exception):
    """Ends Tune's loop without its closing snapshot and analysis, which the record makes needless."""


class Dispatcher(tune.Callback):
    def __init__(self, schedule: Schedule, training: Training) -> None:
        self.schedule, self.training = schedule, training
        self.empty_places: set[str] = set()
        self.jobs: dict[str, str] = {}  # by Tune's trial id
        self.error: BaseException | None = None
        self._share = functools.lru_cache(maxsize=8)(self._put)

    def offer(self, trial_id: str) -> dict[str, Any] | None:
        self._check_finished()
        if self.schedule.demand() > len(self.empty_places):
            self.empty_places.add(trial_id)
            return {"cpus": self.schedule.plan.share.cpus}
        return None

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._check_finished()

    def _check_finished(self) -> None:
        schedule = self.schedule
        if self.error or schedule.hopeless() or schedule.out_of_time() or not (self.jobs or schedule.demand()):
            raise self.error or Finished

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.empty_places.discard(trial.trial_id)
        with self.driver_side():
            if job := self.schedule.take():
                self.jobs[trial.trial_id] = job.key
                trial.temporary_state.ray_actor.assign.remote(self.training, self._assignment(job))

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.empty_places.discard(trial.trial_id)
        if key := self.jobs.pop(trial.trial_id, None):
            with self.driver_side():
                self.schedule.lose(key, str(trial.get_error() or "Its worker died."))

    @contextlib.contextmanager
    def driver_side(self) -> Iterator[None]:
        """Holds an error until the step ends, as Tune would blame the trial for the driver's full disk."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error

    def receive(self, trial_id: str, outcome: Outcome | None) -> bool:
        key = self.jobs.pop(trial_id, None)
        if key and outcome is None:
            self.schedule.lose(key, "Its assignment did not reach the worker.")
        elif key and outcome and self.schedule.accept(key, outcome):
            self.jobs[trial_id] = key
        return trial_id in self.jobs

    def _assignment(self, job: Job) -> Assignment:
        settings = validate(job.settings).data
        path = self.schedule.record.checkpoint_of(job)
        return Assignment(
            job.settings,
            self._share(data.dataset, settings),
            self._share(data.test_set, settings) if job.kind == "seed" else None,
            path.read_bytes() if job.reports else None,
        )

    @staticmethod
    def _put(load: Callable[[Data], object], settings: Data) -> Any:
        return ray.put(load(settings))


def run(schedule: Schedule, training: Training) -> None:
    dispatcher = Dispatcher(schedule, training)

    class Places(Searcher):
        def suggest(self, trial_id: str) -> Any:
            return dispatcher.offer(trial_id)

        def on_trial_complete(self, *arguments: Any, **options: Any) -> None:
            pass

    class Verdicts(FIFOScheduler):
        def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> Any:
            outcome, result["parcel"].outcome = result["parcel"].outcome, None
            with dispatcher.driver_side():
                if dispatcher.receive(trial.trial_id, outcome):
                    return self.CONTINUE
            return self.STOP

    share = schedule.plan.share
    # With a place waiting for every worker, none is torn down between jobs.
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(max(1, slots(share, capacity())))
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        mock.patch("ray.tune.execution.tune_controller.RayActorManager", ActorManager),
        contextlib.suppress(Finished),
    ):
        tune.run(
            Worker,
            name="trials",
            resources_per_trial={"cpu": share.cpus, "gpu": share.gpus},
            search_alg=Places(),
            scheduler=Verdicts(),
            callbacks=[dispatcher],
            num_samples=-1,
            reuse_actors=True,
            storage_path=scratch,
            verbose=0,
        )
