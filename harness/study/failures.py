"""The failure policy: whose fault a setback is, and its remedy.

- A faulty worker: the job goes on when another takes it. The worker is replaced, and its GPU or node rests a while.
- Faulty settings: the job fails again, on a sound worker. It is `failed`.
- A stall, which the watchdog notices, counts as the worker's death.
- Too little memory beside others: the job goes on with a larger share, which `packing` decides, and is not blamed.
- Too little memory, as Ray sees it: it kills innocent workers too. The jobs that ran go on half as many at a time,
  until each has made progress, or one runs out of memory alone, which counts as its worker's death.
- A damaged file, which its checksum shows: that training starts again.
- A fault of the whole study: job after job fails, and none makes progress, or torch can use none of the GPUs. The
  command stops.

A worker is sound once it has brought a job to a validation. One that raises is never used again, as a CUDA fault
lasts until its process exits.
"""

import re
import time
from collections import Counter
from collections.abc import Collection
from enum import Enum

from dsrlm.utils.errors import UserError
from dsrlm.utils.machine import UNUSABLE_GPU
from harness.record.types import Job, WorkerInfo

ERRORS_TO_BLAME, MAX_ERRORS = 2, 3
MAX_DEATHS = 5
# Different jobs that fail in a row before the command stops: in a study with no result yet, and in any other.
FIRST_STREAK, LATER_STREAK = 4, 10
MAX_FAILED_STARTS = MAX_RESTARTS = 10
FIRST_REST, LONGEST_REST = 15.0, 300.0  # seconds
LESS_MEMORY = "Lower train.batch_size, or use a smaller model or a larger machine."


class Shortage(Enum):
    """By the words of the error, which is all that a worker sends."""

    EXCLUSIVE = "busy or unavailable"  # a card in exclusive mode, which another process has
    DEVICE = "OutOfMemoryError|CUDA.* out of memory|STATUS_ALLOC_FAILED"
    HOST = "MemoryError|can't allocate memory|std::bad_alloc"


def shortage_of(job: Job) -> Shortage | None:
    return next((shortage for shortage in Shortage if re.search(shortage.value, job.cause)), None)


class FailurePolicy:
    def __init__(self, has_results: bool) -> None:
        self.places = 1  # the GPUs, or nodes, that a worker can be put on
        self.in_doubt: set[str] = set()  # the keys of the jobs that may have used up the memory
        self.doubtful_at_once = 1
        self._has_results = has_results
        self._sound: set[WorkerInfo] = set()
        self._strikes: Counter[tuple[str, str]] = Counter()  # setbacks in a row, by place
        self._rests_until: dict[tuple[str, str], float] = {}
        self._unusable: set[tuple[str, str]] = set()  # the places whose GPU torch cannot use
        self._streak: set[str] = set()
        self._failed_starts = self._restarts = 0

    def started(self, worker: WorkerInfo) -> None:
        self._failed_starts = 0
        self._strikes[worker.place] += 0

    def failed_to_start(self, cause: str) -> None:
        self._failed_starts += 1
        if self._failed_starts >= MAX_FAILED_STARTS:
            raise UserError(f"{MAX_FAILED_STARTS} workers in a row died as they started: {cause}")

    def restarted(self, cause: str, suspects: Collection[str]) -> None:
        if suspects:
            self.in_doubt, self.doubtful_at_once = set(suspects), max(1, len(suspects) // 2)
        if len(suspects) != 1:  # a job's own deaths have their own bound
            self._restarts += 1
        if self._restarts >= MAX_RESTARTS:
            raise UserError(f"the trials were restarted {MAX_RESTARTS} times, and none made progress. {cause}")

    def progressed(self, job: Job, worker: WorkerInfo) -> Job:
        self._has_results = True
        self._sound.add(worker)
        self._strikes[worker.place] = 0
        self._unusable.discard(worker.place)
        self._streak.clear()
        self._restarts = 0
        self.in_doubt.discard(job.key)
        return job.changed(errors=0, deaths=0, note="")

    def set_back(self, job: Job, worker: WorkerInfo, note: str, raised: bool) -> Job:
        """The job, either `failed` or still `running`, to be tried again."""
        sound = self.is_sound(worker)
        self._sound.discard(worker)
        self._streak.add(job.key)
        self._strikes[worker.place] += 1
        rest = FIRST_REST * 2 ** min(self._strikes[worker.place] - 1, 10)
        self._rests_until[worker.place] = time.monotonic() + min(rest, LONGEST_REST)

        job = job.changed(errors=job.errors + raised, deaths=job.deaths + (not raised), note=note)
        if UNUSABLE_GPU in job.cause:
            self._unusable.add(worker.place)
            if len(self._unusable) >= self.places:
                raise UserError(job.cause)
        if job.deaths >= MAX_DEATHS:
            note += f"\nIts worker died or stalled {MAX_DEATHS} times in a row. Is it out of memory? {LESS_MEMORY}"
        elif not raised or job.errors < (ERRORS_TO_BLAME if sound else MAX_ERRORS):
            return job
        elif shortage_of(job) in (Shortage.DEVICE, Shortage.HOST):
            note += f"\nIt runs out of memory even alone. {LESS_MEMORY}"
        self.in_doubt.discard(job.key)
        return job.changed(state="failed", own_fault=sound, note=note)

    def is_sound(self, worker: WorkerInfo) -> bool:
        return worker in self._sound

    def is_resting(self, worker: WorkerInfo) -> bool:
        """A place rests only if another might do better."""
        strikes = self._strikes[worker.place]
        if not strikes or self.is_sound(worker) or time.monotonic() > self._rests_until[worker.place]:
            return False
        return len(self._strikes) < self.places or min(self._strikes.values()) < strikes

    @property
    def halted(self) -> bool:
        """Whether so many jobs have failed in a row that no new one should start."""
        return len(self._streak) >= (LATER_STREAK if self._has_results else FIRST_STREAK)


def suspicion(job: Job) -> int:
    """0 for a job that any worker may take. A suspect is best tried on a sound one, which settles whose fault it is."""
    return 1 if job.state == "failed" else job.errors + max(0, job.deaths - 1)


def another_chance(job: Job) -> Job:
    """For a job that an earlier command left failed: the cause may have been mended since."""
    return job.changed(errors=1, deaths=0, own_fault=False)


def from_the_start(job: Job) -> Job:
    """For a job whose files are damaged. The pruner does not judge again what it has let through."""
    passed = max(job.passed, job.progress)
    return job.changed(reports=(), metrics={}, codes=(), passed=passed, started=0.0)
