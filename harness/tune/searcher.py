"""Makes a Tune trial of each of the controller's jobs, only once a slot is free, so that it sees all results so far."""

import time
from typing import Any

from ray.tune.search import Searcher
from ray.util import placement_group, placement_group_table, remove_placement_group

from harness.record.types import WorkerInfo
from harness.spec.resources import places, slots
from harness.study.controller import Controller
from harness.tune.cluster import capacity, free_resources

RECOUNT_SECONDS = 1.0  # nodes come and go


class StudySearcher(Searcher):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller
        self.occupants: set[str] = set()  # the ids of the trials that hold a slot, or wait for a worker in one
        self.starting: dict[Any, float] = {}  # the trials that wait for a worker, and since when
        self.idle_worker: WorkerInfo | None = None  # Tune keeps the last one that was freed for the next trial
        self.paused: dict[str, str] = {}  # trial ids, by their jobs' keys
        self.promoted: list[str] = []  # the ids of paused trials that have a slot again
        self._slots, self._next_count = 0, 0.0
        self._wish: Any = None  # a placement group that stands for the jobs that have no slot

    def suggest(self, trial_id: str) -> Any:
        if len(self.occupants) >= self._count_slots() or not self._could_start():
            return None
        job = self.controller.take(self.idle_worker)
        if not job:
            return Searcher.FINISHED if self.controller.finished() else None
        self.idle_worker = None
        if paused_id := self.paused.pop(job.key, None):
            self.occupants.add(paused_id)
            self.promoted.append(paused_id)
            return None
        self.occupants.add(trial_id)
        return {"key": job.key, "arm": job.arm, "kind": job.kind, "number": job.number, "settings": job.settings}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.occupants.discard(trial_id)

    def _could_start(self) -> bool:
        """Others may use the same Ray. Then one trial waits for room, and no more are chosen in advance."""
        if self.idle_worker or not self.starting:
            return True
        free_cpus, free_gpus = free_resources()
        cpus, gpus = self.controller.plan.resources
        wanted = len(self.starting) + 1
        return free_cpus >= wanted * cpus and free_gpus >= wanted * gpus

    def _count_slots(self) -> int:
        if time.monotonic() >= self._next_count:
            self._next_count = time.monotonic() + RECOUNT_SECONDS
            resources, nodes = self.controller.plan.resources, capacity()
            self.controller.policy.places = places(resources, nodes)
            self._slots = max(1, slots(resources, nodes))  # a trial that waits makes an autoscaler add a node
            self._wish_for_a_slot(len(self.occupants) >= self._slots and self.controller.demand() > 0)
        return self._slots

    def _wish_for_a_slot(self, wanted: bool) -> None:
        """An autoscaler adds a node only for a request that waits. One that is granted makes way for a trial."""
        if self._wish and (not wanted or placement_group_table(self._wish)["state"] != "PENDING"):
            self.withdraw_wish()
        elif wanted and not self._wish:
            cpus, gpus = self.controller.plan.resources
            self._wish = placement_group([{"CPU": cpus, "GPU": gpus}])

    def withdraw_wish(self) -> None:
        if self._wish:
            remove_placement_group(self._wish)
            self._wish = None

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles it for `Tuner.restore`, which the record replaces."""
        return {}
