"""Runs a controller's jobs on Ray Tune.

A Tune trial is a place on a worker. It gets its job only when it starts, so the search sees every result
so far, and a job whose worker died simply takes the next place.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from harness.record.types import Training, WorkerInfo
from harness.spec.resources import places, slots
from harness.study.controller import Controller
from harness.tune.actors import ActorManager
from harness.tune.cluster import capacity
from harness.tune.watchdog import Watchdog, stall_seconds
from harness.tune.worker import Parcel, Worker

SHARED_OBJECTS = 8


class Finished(Exception):
    """Ends Tune's loop without its closing snapshot and analysis, which the record makes needless."""


@dataclass
class Place:
    actor: Any = None
    worker: WorkerInfo | None = None
    key: str = ""  # of its job


class Dispatcher(tune.Callback):
    def __init__(self, controller: Controller, training: Training) -> None:
        self.controller, self.training = controller, training
        self.places: dict[str, Place] = {}  # by Tune's trial id
        self.watchdog = Watchdog()
        self.error: BaseException | None = None
        self._workers: dict[str, WorkerInfo] = {}  # by actor; a reused one need not introduce itself again
        self._shared: dict[int, tuple[object, Any]] = {}

    def offer(self, trial_id: str) -> dict[str, Any] | None:
        self._check_finished()
        # A worker that rests holds on to its GPU or node, so that the next place is made elsewhere.
        resting = self.controller.policy.is_resting
        empty = [
            place for place in self.places.values() if not place.key and not (place.worker and resting(place.worker))
        ]
        if self.controller.demand() > len(empty):
            self.places[trial_id] = Place()
            return {"cpus": self.controller.plan.resources.cpus, "stall_seconds": stall_seconds()}
        return None

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        for worker in self.watchdog.kill_stalled():
            for trial_id in [trial_id for trial_id, place in self.places.items() if place.worker == worker]:
                self._give_up(trial_id, "Its worker stalled.")
        self._check_finished()

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        place = self.places[trial.trial_id]
        place.actor = trial.temporary_state.ray_actor
        place.worker = self._workers.get(str(place.actor))
        if place.worker:
            with self.driver_side():
                self._assign(place)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        if place := self.places.get(trial.trial_id):
            details = str(trial.get_error() or "")
            with self.driver_side():
                if not place.worker and not self.controller.active:  # one bad node must not end the others' work
                    self.controller.policy.failed_to_start(details.strip().rpartition("\n")[2])
                self._give_up(trial.trial_id, f"{details}\nIts worker died.")

    @contextlib.contextmanager
    def driver_side(self) -> Iterator[None]:
        """Holds an error until the step ends, as Tune would blame the trial for the driver's full disk."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error

    def receive(self, trial_id: str, parcel: Parcel) -> bool:
        """False when the place is done with, and its worker is free for another."""
        result, parcel.result = parcel.result, None
        if not (place := self.places.get(trial_id)):  # given up; Tune learns of it from the worker's death
            return True
        place.worker = self._workers[str(place.actor)] = parcel.worker
        self.watchdog.heard_from(parcel.worker)
        if not place.key:
            stays = self._assign(place) or bool(self.controller.demand())
        elif parcel.key != place.key or result is None:
            self._give_up(trial_id, "The job did not reach its worker.")
            return True
        elif result.status == "raised":
            self._give_up(trial_id, result.note, raised=True)
            return True
        else:
            # A worker that has just proved sound is the one to settle whose fault an earlier failure was.
            stays = self.controller.accept(place.key, result) or self._assign(place, suspects_only=True)
        if not stays:
            del self.places[trial_id]
        return stays

    def _check_finished(self) -> None:
        controller = self.controller
        if self.error or controller.out_of_time() or not (controller.active or controller.demand()):
            raise self.error or Finished

    def _assign(self, place: Place, suspects_only: bool = False) -> bool:
        assert place.worker
        job = self.controller.take(place.worker, suspects_only)
        place.key = job.key if job else ""
        if job:
            spec = self.controller.spec_of(job)
            spec = replace(spec, dataset=self._share(spec.dataset), test_set=self._share(spec.test_set))
            place.actor.assign.remote(self.training, job.key, spec)
        return bool(job)

    def _give_up(self, trial_id: str, note: str, raised: bool = False) -> None:
        place = self.places.pop(trial_id)
        if place.actor:
            self._workers.pop(str(place.actor), None)
            ray.kill(place.actor)
        if place.key:
            self.controller.set_back(place.key, note, raised)

    def _share(self, value: object) -> Any:
        """A reference to it in Ray's store. The value is held too, so that no other object gets its id."""
        if value is not None and id(value) not in self._shared:
            if len(self._shared) >= SHARED_OBJECTS:
                self._shared.clear()
            self._shared[id(value)] = value, ray.put(value)
        return None if value is None else self._shared[id(value)][1]


def run(controller: Controller, training: Training) -> None:
    dispatcher = Dispatcher(controller, training)

    class Places(Searcher):
        def suggest(self, trial_id: str) -> Any:
            return dispatcher.offer(trial_id)

        def on_trial_complete(self, *arguments: Any, **options: Any) -> None:
            pass

    class Verdicts(FIFOScheduler):
        def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> Any:
            with dispatcher.driver_side():
                if dispatcher.receive(trial.trial_id, result["parcel"]):
                    return self.CONTINUE
            return self.STOP

    share = controller.plan.resources
    controller.policy.places = places(share, capacity())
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
