"""Which job runs next, and what each outcome means for the record. It knows nothing of Ray."""

import json
import time
from collections.abc import Callable

from dsrlm.errors import UserError
from dsrlm.files import write_atomically, write_files
from dsrlm.settings import Settings, effective
from harness.execution.training import Outcome
from harness.plan import Arm, Plan
from harness.record import Job, Record, ranked
from harness.search.pruning import should_prune
from harness.search.sampling import next_point

KEPT_WEIGHTS = 3
FIRST_FAILURES = 3
MAX_CRASHES = 5
CLOCK_SAVED_EVERY = 5.0


class Schedule:
    def __init__(self, plan: Plan, record: Record, on_change: Callable[[Job], None] = lambda job: None) -> None:
        self.plan, self.record, self.on_change = plan, record, on_change
        self.active: set[str] = set()
        self._used_up: set[str] = set()
        self._failures: list[Job] = []
        self._clock = time.monotonic()
        arms = {arm.name for arm in plan.arms}
        working = {job.arm for job in record.select("trial") if job.state in ("complete", "pruned")}
        self._waiting = []
        for job in list(record.jobs.values()):
            wanted = job.arm in arms and (job.kind == "trial" or (job.kind == "seed" and job.number in plan.seeds))
            # A working search moves on from a failure. One that never worked had a cause that may be mended now,
            # such as a missing model, and an arm needs every seed.
            again = job.kind == "seed" or (job.arm not in working and job.settings and not job.reports)
            if wanted and (job.state == "running" or (job.state == "failed" and again)):
                self._waiting.append(job.key)
            self._tidy(job)
        for arm in arms:
            self._drop_beaten_weights(arm)

    def demand(self) -> int:
        """At most how many jobs could start now."""
        if self.out_of_time():
            return 0
        return len(self._waiting) + sum(self._trials_left(arm) + len(self._seeds_left(arm)) for arm in self.plan.arms)

    def take(self) -> Job | None:
        job = (
            self.record.jobs[self._waiting.pop(0)].changed(state="running", note="")
            if self._waiting
            else self._new_job()
        )
        if job:
            self.active.add(job.key)
            job = self._save(job)
        return job

    def accept(self, key: str, outcome: Outcome) -> bool:
        """Files first, then the record, so that a kill between them repeats a step and loses none. True to go on."""
        job = self.record.jobs[key]
        job = job.changed(state=outcome.state, note=outcome.note, crashes=0)
        if outcome.report:
            job = job.changed(reports=(*job.reports, outcome.report), settings=outcome.settings, about=outcome.about)
        if job.state == "running" and job.kind == "trial":
            rivals = [other for other in self.record.select("trial", job.arm) if other.key != key]
            if should_prune(job.reports, rivals, self.plan.search.pruner):
                job = job.changed(state="pruned")
        if job.state == "running" and outcome.checkpoint:
            write_atomically(self.record.checkpoint_of(job), outcome.checkpoint)
        if outcome.files:
            write_files(self.record.folder_of(job), outcome.files)
            job = job.changed(metrics=json.loads(outcome.files["metrics.json"]))
        job = self._save(job, outcome)
        if job.state != "running":
            self.active.discard(key)
        self._tidy(job)
        if job.state == "complete" and job.kind == "trial":
            self._drop_beaten_weights(job.arm, job)
        if job.state == "failed":
            self._failures.append(job)
        return job.state == "running"

    def lose(self, key: str, reason: str) -> None:
        """Its worker died. It goes on from its checkpoint, unless it keeps killing workers."""
        job = self.record.jobs[key]
        if job.crashes + 1 >= MAX_CRASHES:
            self.accept(
                key, Outcome("failed", note=f"{reason}\nIts worker died {MAX_CRASHES} times in a row; out of memory?")
            )
        else:
            self._save(job.changed(crashes=job.crashes + 1))
            self.active.discard(key)
            self._waiting.append(key)

    def hopeless(self) -> bool:
        return len(self._failures) >= FIRST_FAILURES and not any(
            job.state in ("complete", "pruned") or (job.state == "running" and job.reports)
            for job in self.record.jobs.values()
        )

    def out_of_time(self) -> bool:
        """`search.hours` counts all the runs of a sweep together."""
        running = time.monotonic() - self._clock
        seconds = self.record.facts.get("seconds", 0.0) + running
        if running > CLOCK_SAVED_EVERY:
            self.save_clock()
        return bool(self.plan.search.hours and seconds >= self.plan.search.hours * 3600)

    def close(self) -> None:
        if self.hopeless():
            raise UserError(
                f"the first {FIRST_FAILURES} trainings all failed, so no more ran:\n{self._failures[-1].note}"
            )
        for key in (*self.active, *self._waiting) if self.out_of_time() else ():
            self.accept(key, Outcome("pruned", note="search.hours ran out"))

    def save_clock(self) -> None:
        now = time.monotonic()
        self.record.note("seconds", self.record.facts.get("seconds", 0.0) + now - self._clock)
        self._clock = now

    def _new_job(self) -> Job | None:
        for arm in self.plan.arms:
            if self._trials_left(arm):
                trials = self.record.select("trial", arm.name)
                params = next_point(arm.space, arm.start_from, trials, self.plan.search)
                if params is not None:
                    job = Job(arm=arm.name, kind="trial", number=len(trials), params=params)
                    try:
                        return job.changed(settings=effective(arm.config(params)))
                    except UserError as error:  # a combination between the corners that the plan checked
                        self._save(job.changed(state="failed", note=str(error)))
                        return None
                self._used_up.add(arm.name)
        # Seed by seed, so that a half-finished ablation already compares all its arms.
        ready = [
            (self.plan.seeds.index(seed), place, seed)
            for place, arm in enumerate(self.plan.arms)
            for seed in self._seeds_left(arm)
        ]
        if not ready:
            return None
        _, place, seed = min(ready)
        arm = self.plan.arms[place]
        params = self._tuned(arm) or {}
        settings = effective(arm.config(params) if arm.space else arm.config(base_params=params))
        applied = {key: value for key, value in params.items() if settings.get(key) == value}
        return Job(arm=arm.name, kind="seed", number=seed, params=applied, settings={**settings, "train.seed": seed})

    def _trials_left(self, arm: Arm) -> int:
        if not arm.space or arm.name in self._used_up:
            return 0
        return max(0, self.plan.search.trials - len(self.record.select("trial", arm.name)))

    def _seeds_left(self, arm: Arm) -> list[int]:
        if not self.plan.seeds or self._tuned(arm) is None:
            return []
        taken = {job.number for job in self.record.select("seed", arm.name)}
        return [seed for seed in self.plan.seeds if seed not in taken]

    def _tuned(self, arm: Arm) -> Settings | None:
        """The winning point of the arm's search, or else of the base's. None until that is known."""
        searched = arm if arm.space else self.plan.arms[0]
        if not searched.space:
            return {}
        trials = self.record.select("trial", searched.name)
        if self._trials_left(searched) or any(job.state == "running" for job in trials) or not ranked(trials):
            return None
        return ranked(trials)[0].params

    def _save(self, job: Job, outcome: Outcome | None = None) -> Job:
        job = job.changed(started=job.started or time.time(), updated=time.time())
        self.record.save(job, outcome.rules if outcome else ())
        self.on_change(job)
        return job

    def _tidy(self, job: Job) -> None:
        """A failed seed keeps its checkpoint, as it is tried again."""
        resumable = job.state == "running" or (job.kind == "seed" and job.state == "failed")
        for checkpoint in self.record.folder_of(job).glob("checkpoint-*"):
            if not resumable or checkpoint != self.record.checkpoint_of(job):
                checkpoint.unlink()

    def _drop_beaten_weights(self, arm: str, newest: Job | None = None) -> None:
        """A new result can only unseat itself or the last of the leaders."""
        beaten = ranked(self.record.select("trial", arm))[KEPT_WEIGHTS:]
        for place, job in enumerate(beaten):
            if newest is None or place == 0 or job is newest:
                for weights in self.record.folder_of(job).glob("*.safetensors"):
                    weights.unlink()
