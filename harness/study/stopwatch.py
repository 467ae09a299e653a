"""How far each running job is between two validations, and how long its stretches take."""

import statistics
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

from harness.record.types import Job, WorkerInfo

LEAST_PACES, LATEST_PACES = 3, 30


class Running(NamedTuple):
    job: Job
    progress: float
    stretch_seconds: float = 0.0  # since its last validation
    all_steps_seconds: float = 0.0  # at its present pace; 0 until that is known


@dataclass
class _Run:
    since: float  # the time and the progress up to these are in the job's record
    progress: float
    has_worker: bool = False
    cold: bool = False  # it is its worker's first, and has not validated yet
    step: int = 0
    steps: int = 0
    noted: float | None = None  # when it reached that step
    paces: tuple[float, ...] = ()  # seconds a step


class Stopwatch:
    """The controller's thread writes, and any may read. It knows only the jobs that this command has started."""

    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}
        self._workers: set[WorkerInfo] = set()

    def now(self) -> float:
        return monotonic()

    def start(self, job: Job, at: float) -> None:
        self._runs[job.key] = _Run(at, job.progress)

    def arrived(self, key: str, worker: WorkerInfo) -> None:
        run = self._runs[key]
        run.has_worker, run.cold = True, worker not in self._workers
        self._workers.add(worker)

    def expect(self, key: str, steps: int) -> None:
        self._runs[key].steps = steps

    def stepped(self, key: str, done: int) -> None:
        run, now = self._runs[key], self.now()
        if run.noted is None and run.cold:  # later jobs will not wait for imports and downloads
            run.since = now
        elif run.noted is not None and done > run.step:
            run.paces = (*run.paces, (now - run.noted) / (done - run.step))[-LATEST_PACES:]
        run.step, run.noted = done, now

    def timed(self, job: Job) -> Job:
        """With the stretch since the last call. A worker's first is left out if others follow, as it may compile."""
        run, now = self._runs[job.key], self.now()
        seconds, gained = now - run.since, job.progress - run.progress
        run.since, run.progress = now, job.progress
        if run.cold and gained:
            run.cold = False
            if job.progress < 1:
                return job
        return job.changed(seconds=job.seconds + seconds, timed=job.timed + gained)

    def running(self, job: Job) -> Running | None:
        """None while its worker is being started."""
        run = self._runs[job.key]
        if not run.has_worker:
            return None
        progress = max(job.progress, run.step / run.steps if run.steps else 0)
        pace = statistics.median_low(run.paces) if len(run.paces) >= LEAST_PACES else 0
        return Running(job, progress, self.now() - run.since, pace * run.steps)
