"""Notices a worker that has stalled: stopped, or waiting for ever. (One that spins in a step ends itself.)

Silence alone proves nothing, as hours may pass between two validations. So a probe on the worker's node watches
whether its process still does anything.
"""

import contextlib
import os
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dsrlm.utils.errors import UserError
from harness.record.types import WorkerInfo
from harness.tune.cluster import is_alive

TICKS = 6  # samples in the time that a stall takes to count as one
STEP_ALLOWANCE = 20  # times that long, for one training step
# Ray's own threads use a little of both, even in a worker that hangs.
BACKGROUND_CPU_SHARE, BACKGROUND_BYTES_A_SECOND = 0.1, 20_000


def stall_seconds() -> int:
    text = os.environ.get("DSRLM_STALL_SECONDS", "60")
    if not text.isdecimal() or not int(text):
        raise UserError(f"DSRLM_STALL_SECONDS is {text!r}, but must be a whole number from 1 up")
    return int(text)


class Activity(NamedTuple):
    at: float
    stopped: bool
    main_thread_seconds: float
    cpu_seconds: float
    bytes_moved: int

    def follows_work(self, earlier: "Activity") -> bool:
        seconds = self.at - earlier.at
        return (
            self.main_thread_seconds > earlier.main_thread_seconds
            or self.cpu_seconds - earlier.cpu_seconds > BACKGROUND_CPU_SHARE * seconds
            or self.bytes_moved - earlier.bytes_moved > BACKGROUND_BYTES_A_SECOND * seconds  # as in a download
        )


class Probe:
    """A Ray actor on the worker's node."""

    def sample(self, pid: int, created: float) -> Activity | None:
        """None once the process has ended."""
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            if process.create_time() == created and process.status() != psutil.STATUS_ZOMBIE:
                main = sum(t.user_time + t.system_time for t in process.threads() if t.id == pid)
                stopped = process.status() == psutil.STATUS_STOPPED
                return Activity(time.monotonic(), stopped, main, sum(process.cpu_times()[:2]), _bytes_moved(process))
        return None

    def kill(self, pid: int, created: float) -> None:
        """A stopped process does not answer Ray's request to end."""
        if self.sample(pid, created):
            psutil.Process(pid).kill()


def _bytes_moved(process: psutil.Process) -> int:
    """0 on a system that does not count them."""
    with contextlib.suppress(AttributeError, ValueError, NotImplementedError, psutil.AccessDenied):
        counters = process.io_counters()
        return int(counters.read_chars + counters.write_chars)
    return 0


@dataclass
class _Watch:
    silent_ticks: int = 0
    idle_ticks: int = 0
    activity: Activity | None = None
    asked: Any = None  # the probe's answer, to come


class Watchdog:
    """In the driver. It counts its own ticks, not the clock's, so a machine that slept is not taken for a stall."""

    def __init__(self) -> None:
        self._tick = stall_seconds() / TICKS
        self._next_tick = 0.0
        self._watches: dict[WorkerInfo, _Watch] = {}
        self._probes: dict[str, Any] = {}

    def heard_from(self, worker: WorkerInfo) -> None:
        self._watches[worker] = _Watch()

    def kill_stalled(self) -> list[WorkerInfo]:
        if time.monotonic() < self._next_tick:
            return []
        self._next_tick = time.monotonic() + self._tick
        stalled = [worker for worker, watch in list(self._watches.items()) if self._has_stalled(worker, watch)]
        for worker in stalled:
            del self._watches[worker]
            self._probe(worker.node).kill.remote(worker.pid, worker.created)
        return stalled

    def _has_stalled(self, worker: WorkerInfo, watch: _Watch) -> bool:
        watch.silent_ticks += 1
        if watch.asked and ray.wait([watch.asked], timeout=0)[0]:
            try:
                activity = ray.get(watch.asked)
            except ray.exceptions.RayError:  # the probe died, alone or with its node
                self._probes.pop(worker.node, None)
                if not is_alive(worker.node):
                    del self._watches[worker]
                watch.asked = None
                return False
            if activity is None:
                del self._watches[worker]
                return False
            if watch.activity:
                watch.idle_ticks = 0 if activity.follows_work(watch.activity) else watch.idle_ticks + 1
            watch.activity, watch.asked = activity, None
            if watch.idle_ticks >= (1 if activity.stopped else TICKS):
                return True
        if not watch.asked and watch.silent_ticks > 1:
            watch.asked = self._probe(worker.node).sample.remote(worker.pid, worker.created)
        return False

    def _probe(self, node: str) -> Any:
        if node not in self._probes:
            there = NodeAffinitySchedulingStrategy(node, soft=False)
            self._probes[node] = ray.remote(Probe).options(num_cpus=0, scheduling_strategy=there).remote()
        return self._probes[node]
