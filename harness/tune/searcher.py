"""Makes a Tune trial of each of the controller's jobs, only once a slot is free, so that it sees all results so far."""

import math
import time
from typing import Any

from ray.tune.search import Searcher
from ray.util import placement_group, placement_group_table, remove_placement_group

from dsrlm.utils.machine import GIB
from harness.record.types import Job, WorkerInfo
from harness.spec.resources import places
from harness.study.controller import Controller
from harness.study.packing import Share
from harness.tune.cluster import capacity, free_resources

RECOUNT_SECONDS = 1.0  # nodes come and go
RAY_PARTS = 10_000  # of a resource, which Ray counts
MEMORY_STEP = GIB // 4  # so that trials of nearly one size ask for the same


class StudySearcher(Searcher):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller, self.packing = controller, controller.packing
        self.occupants: dict[str, str] = {}  # job keys, by the ids of the trials that hold a slot or wait in one
        self.starting: dict[Any, float] = {}  # the trials that wait for a worker, and since when
        self.idle_worker: WorkerInfo | None = None  # Tune keeps the last one that was freed for the next trial
        self.paused: dict[str, Any] = {}  # trials, by their jobs' keys
        self.promoted: list[Any] = []  # paused trials that have a slot again
        self._next: Job | None = None  # chosen, but too large for the free slot; no other may pass it
        self._request: dict[str, float] = {}  # the latest
        self._next_count = 0.0
        self._wish: Any = None  # a placement group that stands for the jobs that have no slot

    def suggest(self, trial_id: str) -> Any:
        self._count_nodes()
        if not self._next and self.packing.has_room(self.occupants.values()) and self._could_start():
            self._next = self.controller.take(self.idle_worker)
        if not (job := self._next):
            return Searcher.FINISHED if self.controller.finished() else None
        share = self.packing.share(job)
        request = self._request_for(share)
        # Or smaller trials could keep taking the room that Ray is gathering for a larger one.
        behind = any(trial.config["resources"] != request for trial in self.starting)
        if behind or not self.packing.has_room(self.occupants.values(), share):
            return None
        self.packing.grant(job, share)
        self._request = request
        self._next = self.idle_worker = None
        if (paused := self.paused.pop(job.key, None)) and paused.config["resources"] == request:
            self.occupants[paused.trial_id] = job.key
            self.promoted.append(paused)
            return None
        self.occupants[trial_id] = job.key
        config = {"key": job.key, "arm": job.arm, "kind": job.kind, "number": job.number, "settings": job.settings}
        return config | {"resources": request}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.occupants.pop(trial_id, None)

    def _request_for(self, share: Share) -> dict[str, float]:
        """Ray is told of memory only where it has to spread trials for it: a worker is reused only for its request."""
        (cpus, gpus), nodes = share.resources, [node for node in self.packing.nodes if node.cpus]
        request = {"CPU": cpus, "GPU": math.floor(gpus * RAY_PARTS + 1e-6) / RAY_PARTS}
        if len(nodes) > 1 and any(node.memory // share.memory < node.cpus // cpus for node in nodes):
            request["memory"] = share.memory // MEMORY_STEP * MEMORY_STEP
            # One that needs a node to itself also takes its CPUs, as the others may not have asked for memory.
            fitting = [node for node in nodes if node.memory >= share.memory and node.gpus >= gpus]
            if fitting and all(node.memory == share.memory for node in fitting):
                request["CPU"] = max(node.cpus for node in fitting)
        return request

    def _could_start(self) -> bool:
        """Others may use the same Ray. Then one trial waits for room, and no more are chosen in advance."""
        if self.idle_worker or not self.starting:
            return True
        free_cpus, free_gpus = free_resources()
        wanted = len(self.starting) + 1
        return free_cpus >= wanted * self._request["CPU"] and free_gpus + 1e-6 >= wanted * self._request["GPU"]

    def _count_nodes(self) -> None:
        if time.monotonic() >= self._next_count:
            self._next_count = time.monotonic() + RECOUNT_SECONDS
            self.packing.nodes = capacity()
            self.controller.policy.places = places(self.controller.plan.resources, self.packing.nodes)
            self._wish_for_a_slot(not self.packing.has_room(self.occupants.values()) and self.controller.demand() > 0)

    def _wish_for_a_slot(self, wanted: bool) -> None:
        """An autoscaler adds a node only for a request that waits. One that is granted makes way for a trial."""
        if self._wish and (not wanted or placement_group_table(self._wish)["state"] != "PENDING"):
            self.withdraw_wish()
        elif wanted and not self._wish:
            self._wish = placement_group([self._request])

    def withdraw_wish(self) -> None:
        if self._wish:
            remove_placement_group(self._wish)
            self._wish = None

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles it for `Tuner.restore`, which the record replaces."""
        return {}
