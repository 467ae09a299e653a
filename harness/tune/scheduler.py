"""Tells the controller what happens to each Tune trial, and has Tune carry out its decisions."""

import contextlib
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

from dsrlm.training.interruption import GRACE_SECONDS
from dsrlm.training.types import TrialResult
from dsrlm.utils.machine import GIB
from harness.record.types import Training, WorkerInfo
from harness.search.strategy import Decision
from harness.spec.resources import Usage
from harness.tune.cluster import is_alive
from harness.tune.searcher import StudySearcher
from harness.tune.store import Store
from harness.tune.watchdog import Watchdog

SHARED_OBJECTS = 8
START_SECONDS = 60.0  # after which a job no longer waits for a worker that may never start
STEPS_SECONDS = 1.0  # between two looks at how far the workers are


class StudyScheduler(FIFOScheduler):
    def __init__(self, searcher: StudySearcher, store: Store, training: Training) -> None:
        super().__init__()
        self.controller, self.searcher, self.store, self.training = searcher.controller, searcher, store, training
        self.watchdog = Watchdog()
        self.starting, self._start_seconds = searcher.starting, START_SECONDS
        self.running: dict[Trial, WorkerInfo] = {}
        self.resting: dict[Trial, WorkerInfo] = {}  # each holds a faulty GPU or node, so that no other lands on it
        self._stopping: set[Trial] = set()
        self._next_look = 0.0
        self._shared: dict[int, tuple[object, Any]] = {}

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self.starting[trial] = time.monotonic()

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> Any:
        worker, key = result["worker"], trial.config["key"]
        self.watchdog.heard_from(worker)
        if self.starting.pop(trial, None):
            return self._start(trial, worker)
        outcome = self.store.pop(trial.trial_id)
        if trial not in self.running:  # it was given up, and its job has gone to another trial
            return self.STOP
        if outcome.report:
            self.controller.measured(key, result["usage"])
            outcome = replace(outcome, about=outcome.about | _about_memory(trial, result["usage"]))
        decision = self.controller.accept(key, outcome)
        if decision is Decision.CONTINUE:
            self._ask_to_stop(trial)
            return self.CONTINUE
        self.searcher.idle_worker = self.running.pop(trial)
        if decision is Decision.STOP:
            return self.STOP
        # Returning PAUSE would make Tune save a checkpoint of its own, which needs a shared disk.
        tune_controller.pause_trial(trial, should_checkpoint=False)
        self.searcher.occupants.pop(trial.trial_id)
        self.searcher.paused[key] = trial
        return self.NOOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        key, error = trial.config["key"], Path(trial.error_file).read_text().strip()
        last = self.store.pop(trial.trial_id)
        if self.starting.pop(trial, None):
            self.controller.release(key)
        if not self.running.pop(trial, None):
            if not self.running:  # one bad node must not end the others' work
                self.controller.policy.failed_to_start(error.rpartition("\n")[2])
        elif isinstance(last, TrialResult) and last.status == "raised":
            self.controller.set_back(key, last.note, raised=True)
        else:
            self.controller.set_back(key, f"{error}\nIts worker died.")

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune calls this at each turn of its loop. It starts new trials without being told."""
        self.store.check()
        self._look_at_steps()
        for trial in self.running:
            self._ask_to_stop(trial)
        self._give_up_silent_trials(tune_controller)
        for trial, worker in list(self.resting.items()):
            if not is_alive(worker.node):
                del self.resting[trial]  # it has no call under way, so Tune would never notice
                tune_controller.stop_trial(trial)
            elif not self.controller.policy.is_resting(worker):
                self.searcher.idle_worker = self.resting.pop(trial)
                tune_controller.stop_trial(trial)
        for key in [key for key in self.searcher.paused if not self._may_go_on(key)]:
            with contextlib.redirect_stdout(None):
                tune_controller.stop_trial(self.searcher.paused.pop(key))
        if not self.searcher.promoted:
            return None
        trial = self.searcher.promoted.pop()
        self.starting[trial] = time.monotonic()
        return trial

    def _look_at_steps(self) -> None:
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + STEPS_SECONDS
        steps = self.store.pop_steps()
        for trial in self.running:
            if trial.trial_id in steps:
                self.controller.stopwatch.stepped(trial.config["key"], steps[trial.trial_id])

    def _may_go_on(self, key: str) -> bool:
        return not self.controller.record.jobs[key].settled

    def _start(self, trial: Trial, worker: WorkerInfo) -> Any:
        if worker == self.searcher.idle_worker:
            self.searcher.idle_worker = None
        if not self.controller.start(trial.config["key"], worker):
            self.resting[trial] = worker
            return self.NOOP
        self.running[trial] = worker
        self._stopping.discard(trial)  # as after a pause
        spec = self.controller.spec_of(self.controller.record.jobs[trial.config["key"]])
        spec = replace(spec, dataset=self._share(spec.dataset), test_set=spec.test_set and self._share(spec.test_set))
        self.store.put(trial.trial_id, (self._share(self.training), spec))
        return self.CONTINUE

    def _ask_to_stop(self, trial: Trial) -> None:
        key = trial.config["key"]
        if trial not in self._stopping and self.controller.must_stop(key):
            if self.controller.interrupted.is_set() and (job := self.controller.record.jobs[key]).reports:
                self.controller.say(f"{job.name}: saving its state, for at most {GRACE_SECONDS} s.")
            self._stopping.add(trial)
            self.store.ask_to_stop(trial.trial_id)

    def _give_up_silent_trials(self, tune_controller: Any) -> None:
        stalled = self.watchdog.kill_stalled()
        for trial, worker in list(self.running.items()):
            if worker in stalled:
                del self.running[trial]
                self.controller.set_back(trial.config["key"], "Its worker stalled.")
        for trial, since in list(self.starting.items()):
            if time.monotonic() - since > self._start_seconds:
                del self.starting[trial]
                self.controller.release(trial.config["key"])
                with contextlib.redirect_stdout(None):  # or Tune calls it completed
                    tune_controller.stop_trial(trial)
                self._start_seconds *= 2  # its worker may only have been slow

    def _share(self, value: object) -> Any:
        """A reference, which each worker fetches once. The value is held too, so that no other object gets its id."""
        if id(value) not in self._shared:
            if len(self._shared) >= SHARED_OBJECTS:
                self._shared.clear()
            self._shared[id(value)] = value, ray.put(value)
        return self._shared[id(value)][1]

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles it for `Tuner.restore`, which the record replaces."""
        return {}


def _about_memory(trial: Trial, usage: Usage) -> dict[str, str]:
    about = {"peak_memory_gib": f"{usage.host / GIB:.2f}"}
    if share := trial.config["resources"]["GPU"]:
        about |= {"gpu_share": f"{share:.2g}", "peak_gpu_memory_gib": f"{usage.device / GIB:.2f}"}
    return about
