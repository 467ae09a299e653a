"""Which job a worker gets, and what each result means for the record. It knows nothing of Ray."""

import math
import threading
import time
from collections.abc import Callable, Sequence

from dsrlm.training import pacing
from dsrlm.training.disk import Disk, commit
from dsrlm.training.identity import InputsChanged
from dsrlm.training.integrity import read_metrics
from dsrlm.training.precision import PRECISION
from dsrlm.training.progress import total_steps
from dsrlm.training.types import TrialResult, TrialSpec
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import write_atomically
from dsrlm.utils.redaction import redact
from harness.record import artifacts
from harness.record.leaders import leaders
from harness.record.storage import Record
from harness.record.types import Job, WorkerInfo, ranked
from harness.search.strategy import Decision
from harness.spec.plan import Plan
from harness.spec.resources import Usage
from harness.spec.schema import BASE
from harness.study import failures, winner
from harness.study.agenda import Agenda
from harness.study.comparability import Inputs, settled_precision
from harness.study.packing import Packing
from harness.study.stopwatch import Stopwatch

CLOCK_SAVED_EVERY = 5.0
ERROR_FILE = "error.txt"


class Controller:
    def __init__(self, plan: Plan, record: Record, inputs: Inputs, say: Callable[[str], object]) -> None:
        """Changes no file, so that a dry run can ask what is left to do."""
        self.plan, self.record, self.inputs, self.say = plan, record, inputs, say
        self.on_change: Callable[[Job], None] = lambda job: None
        self.agenda = Agenda(plan, record, inputs)
        self.policy = failures.FailurePolicy(has_results=bool(record.arms_with_results()))
        self.packing = Packing(plan.resources, plan.packs_gpus, plan.capacity)
        self.active: dict[str, WorkerInfo | None] = {}  # by key; None while its worker is being started
        self.stopwatch = Stopwatch()
        self.interrupted = threading.Event()  # once set, the running jobs save their state, and no other starts
        self._promoted: list[Job] = []  # for each search, the paused trial that is to go on next
        self._checkpoint_seconds = pacing.chosen_seconds()
        self._damaged: dict[str, str] = {}  # by key, what is wrong with its files
        self._restarted: set[str] = set()
        self._waiting = [job.key for job in record.jobs.values() if self._is_owed(job)]
        self._clock = time.monotonic()
        self._look_ahead()
        self.packing.expect(self.demand())

    def demand(self) -> int:
        """At most how many jobs could start now."""
        if self.interrupted.is_set() or self.out_of_time():
            return len(self._in_time())
        new = self.agenda.size()
        return 0 if new and self.policy.halted else len(self._waiting) + len(self._promoted) + new

    def waiting(self) -> list[str]:
        """The keys of the jobs that have begun and are to go on, but have no worker."""
        return [*self._waiting, *(job.key for job in self._promoted)]

    def finished(self) -> bool:
        """A job that is cut off is waited for only if it has a state to save."""
        return not self.demand() and all(
            self._is_cut_off(key) and not (worker and self.record.jobs[key].reports)
            for key, worker in self.active.items()
        )

    def must_stop(self, key: str) -> bool:
        """Whether its worker is to save its state now, and end with the result `stopped`."""
        return self.record.jobs[key].awaits_promotion or self._is_cut_off(key)

    def take(self, worker: WorkerInfo | None) -> Job | None:
        """The job for a free slot. `worker` is the one that is idle there, if any."""
        asked = self.stopwatch.now()  # the sampler's time keeps the slot idle too
        job = self._choose(sound=worker is not None and self.policy.is_sound(worker)) if self.demand() else None
        if job is None:
            return None
        self.stopwatch.start(job, asked)
        self.active[job.key] = worker
        job = self._save(job)
        if job.kind == "trial":
            self._look_ahead()  # another worker may be free too
        elif job.kind == "seed":
            self._prune_closed_searches()
        self.packing.expect(len(self.active) + self.demand())
        return job

    def start(self, key: str, worker: WorkerInfo) -> bool:
        """The job has reached this worker. False if the worker's GPU or node rests, so that the job waits again."""
        self.policy.started(worker)
        self.active[key] = worker
        if self.policy.is_resting(worker):
            self.release(key)
        else:
            self.stopwatch.arrived(key, worker)
        return key in self.active

    def spec_of(self, job: Job) -> TrialSpec:
        metadata = self.record.metadata
        settings = metadata.arms[job.arm].relocated(job)
        precision = settled_precision(self.record) if self._is_automatic(job) else ""
        if precision:
            settings[PRECISION] = precision
        config = self.plan.schema.validate(settings)
        dataset, test_set, _ = self.inputs.load(config)
        self.stopwatch.expect(job.key, total_steps(config, len(dataset.train)))
        return TrialSpec(
            settings,
            dataset,
            test_set if metadata.gets_test_set(job) else None,
            self.inputs.of(config),
            metadata.codes_after(job),
            job.reports,
            artifacts.checkpoint_of(self.record, job) if job.reports else None,
            config.registry.source,
            Disk(self.record.folder_of(job)),
            self._checkpoint_seconds,
            settled_precision=bool(precision),
            trained=winner.trained_files(self.record, job) if job.kind == "test" else {},
            lists_validation=metadata.kind == "effects",
        )

    def measured(self, key: str, usage: Usage) -> None:
        job = self.record.jobs[key]
        if self.packing.measured(job, usage):
            self.say(f"Like {job.name}: {self.packing.explain(job)}")

    def accept(self, key: str, result: TrialResult) -> Decision:
        """Files first, then the record, so that a kill between them repeats a step and loses none."""
        job = self.record.jobs[key]
        if result.status == "inputs changed":
            raise InputsChanged(result.note)
        if result.status == "damaged checkpoint":
            self._damaged[key] = "its checkpoint is missing or damaged"
        # If no node answered at the start, it may have begun before any other had reported.
        ran = job.settings.get(PRECISION) == "auto" and result.settings.get(PRECISION)
        if ran and settled_precision(self.record) not in ("", ran):
            self._damaged[key] = f"its worker chose {ran}, unlike the study's first"
        if key in self._damaged:
            self.release(key)
            return Decision.STOP
        if job.kind == "test":
            return self._accept_test(job, result)
        if result.status in ("saved", "stopped"):
            return self._accept_checkpoint(job, result)

        # Repeated steps are no progress, or a job that always fails after them would be tried for ever.
        if result.status != "running" or not result.report or result.report.progress > job.passed:
            job = self.policy.progressed(job, self._worker_of(key))
        job = job.changed(state=result.status, note=result.note, awaits_promotion=False)
        if result.report:
            job = job.changed(
                reports=(*job.reports, result.report),
                unsaved=job.unsaved + 1,
                settings=job.settings if job.reports else result.settings,
                about=result.about,
                codes=tuple(self.record.metadata.codes_after(job)),
            )
        decision = self.judge(job) if job.state == "running" else Decision.STOP
        if decision is Decision.PAUSE:
            job = job.changed(awaits_promotion=True)  # the pause comes with its checkpoint
            decision = Decision.CONTINUE
        elif decision is Decision.STOP and job.state == "running":
            job = job.pruned()
        if result.files:
            commit(self.record.folder_of(job), result.files)
            artifacts.drop_unwanted_weights(self.record, job)
            job = job.changed(metrics=read_metrics(self.record.folder_of(job)))
        job = self._save(job, result)
        if job.state == "complete" and job.kind == "trial":
            artifacts.drop_beaten_weights(self.record, job.arm, job)
        if decision is not Decision.CONTINUE:
            del self.active[key]
            self._look_ahead()
        return decision

    def _accept_checkpoint(self, job: Job, result: TrialResult) -> Decision:
        if result.checkpoint:
            job = job.changed(unsaved=0)
            result.checkpoint.replace(artifacts.checkpoint_of(self.record, job))
        if result.status == "stopped" and job.awaits_promotion:
            self._save(job.awaiting_promotion())
            for other in self.agenda.searches[job.arm].surplus():
                self._save(other.pruned())
            del self.active[job.key]
            self._look_ahead()
            return Decision.PAUSE
        self._save(job)
        if result.status == "saved":
            return Decision.CONTINUE
        self.release(job.key)
        return Decision.STOP

    def _accept_test(self, test: Job, result: TrialResult) -> Decision:
        self.policy.progressed(test, self._worker_of(test.key))
        del self.active[test.key]
        if result.status == "complete":
            winner.crown(self.record, test, result.files)
            del self.record.jobs[test.key]
        else:
            self._save(test.changed(state="failed", note=result.note))
        return Decision.STOP

    def judge(self, job: Job) -> Decision:
        """Of a job that has just reported, and has further to go."""
        if job.kind != "trial" or job.reports[-1].progress <= job.passed:
            return Decision.CONTINUE
        search = self.agenda.searches[job.arm]
        search.review(self.seconds_allowed(), job)
        return search.judge(job)

    def release(self, key: str) -> None:
        """The job waits for another worker, through no fault of its own."""
        del self.active[key]
        self._waiting.insert(0, key)

    def set_back(self, key: str, note: str, raised: bool = False) -> None:
        """The job raised, or its worker died or stalled."""
        if self.interrupted.is_set():  # a batch system sends its signal to the workers too
            return self.release(key)
        job = self.record.jobs[key]
        shortage = failures.shortage_of(job.changed(note=note))
        if shortage and self.packing.enlarge(job, shortage, has_neighbours=len(self.active) > 1):
            self.say(f"{job.name}: its share of the machine was too small, so it goes on with a larger one.")
            return self.release(key)
        job = self.policy.set_back(job, self._worker_of(key), redact(note), raised)
        del self.active[key]
        if job.state == "running":
            self.say(f"{job.name}: it goes on with another worker. {job.cause}")
            self._waiting.append(key)
        self._save(job)
        self._look_ahead()

    def restart(self, cause: str, suspects: Sequence[str] = ()) -> None:
        """All workers are gone. `suspects` are the keys of the jobs that may be why; only a lone one is blamed."""
        self.policy.restarted(cause, suspects)
        if len(suspects) == 1:
            self.set_back(suspects[0], cause)
        else:
            self.say(f"{cause} The running trainings go on from their checkpoints.")
        self.release_all()

    def release_all(self) -> None:
        """When no worker is left."""
        for key in list(self.active):
            self.release(key)
        self._look_ahead()

    def out_of_time(self) -> bool:
        """`search.hours` counts all the runs of a sweep together."""
        if time.monotonic() - self._clock > CLOCK_SAVED_EVERY:
            self.save_clock()
        return self.seconds_allowed() <= 0

    def seconds_allowed(self) -> float:
        """What is left of `search.hours`."""
        spent = self.record.metadata.seconds + time.monotonic() - self._clock
        return (self.plan.search.hours or math.inf) * 3600 - spent

    def save_clock(self) -> None:
        now = time.monotonic()
        self.record.update(seconds=self.record.metadata.seconds + now - self._clock)
        self._clock = now

    def tidy(self) -> None:
        """Deletes what a killed command did not get to."""
        for job in self.record.jobs.values():
            artifacts.drop_old_checkpoints(self.record, job)
        for arm in self.plan.arms:
            artifacts.drop_beaten_weights(self.record, arm.name)

    def close(self) -> None:
        """When no job is running any more."""
        unfinished = [self.record.jobs[key] for key in (*self.active, *self._waiting)]
        unfinished = [job for job in unfinished if job.state == "running"]
        if self.out_of_time():
            for job in unfinished:
                self._save(job.cut_off())
        elif self.policy.halted and self.agenda.size():
            for job in unfinished:
                if job.note:
                    self._save(job.changed(state="failed"))
            last = max((job for job in self.record.jobs.values() if job.state == "failed"), key=lambda job: job.updated)
            raise UserError(
                "the last trainings all failed, so no more ran. When the cause is mended, the same command goes on:\n"
                f"{last.cause}\nMore is in {self.record.folder_of(last) / ERROR_FILE}"
            )
        for test in self.record.select("test"):
            raise UserError(
                f"{test.name} failed. When the cause is mended, the same command tries it again:\n"
                f"{test.cause}\nMore is in {self.record.folder_of(test) / ERROR_FILE}"
            )

    def _choose(self, sound: bool) -> Job | None:
        waiting = sorted((self.record.jobs[key] for key in self._in_time()), key=failures.suspicion)
        if self.out_of_time():  # which leaves only the winner's test
            return self._resume(waiting[0]) if waiting else None
        if self.policy.in_doubt:
            doubtful = [job for job in waiting if job.key in self.policy.in_doubt]
            return self._resume(doubtful[0]) if doubtful and len(self.active) < self.policy.doubtful_at_once else None
        suspects = [job for job in waiting if failures.suspicion(job)]
        if suspects and sound:  # which settles whose fault the failure was
            return self._resume(suspects[0])
        if len(waiting) > len(suspects):
            return self._resume(waiting[0])
        if self._promoted:
            return self._resume(self._promoted[0])
        # An untried worker proves itself on a new job, if there is one.
        if job := self._new_job():
            return job
        # A job that has failed twice waits for a sound worker, if one may yet come.
        if suspects and (failures.suspicion(suspects[0]) < 2 or not self.active):
            return self._resume(suspects[0])
        return None

    def _worker_of(self, key: str) -> WorkerInfo:
        worker = self.active[key]
        assert worker, "the job has not started"
        return worker

    def _is_cut_off(self, key: str) -> bool:
        """The winner is tested even when search.hours has run out."""
        return self.interrupted.is_set() or (self.record.jobs[key].kind != "test" and self.out_of_time())

    def _in_time(self) -> list[str]:
        return [key for key in self._waiting if not self._is_cut_off(key)]

    def _is_automatic(self, job: Job) -> bool:
        """Whether it left its precision to `auto`. Once it has reported, its settings hold what that came to."""
        asked = self.record.metadata.arms[job.arm].signature | job.params
        return PRECISION in job.settings and "auto" in (job.settings[PRECISION], asked.get(PRECISION))

    def _is_owed(self, job: Job) -> bool:
        """Whether an earlier command left work on this job."""
        if job.arm not in (arm.name for arm in self.plan.arms) or job.kind == "reference" or not job.settings:
            return False
        if self.plan.kind == "sweep" and not job.lies_in(self.plan.arms[0].space):
            return False
        if job.of_trial is not None:  # only its score counts, which is in the record
            return job.state not in ("complete", "diverged")
        if job.kind == "seed":
            if job.number not in self.plan.seeds or self.record.metadata.arms[job.arm].equals_base:
                return False
            if job.state == "complete":
                # An ablation's result is its predictions, and its many weights may be deleted for room.
                tested = self.record.metadata.gets_test_set(job)
                return self._find_damage(job, tested, with_weights=self.plan.kind == "final")
            return job.state != "diverged"  # an arm needs every seed
        if job.state != "failed":
            return not job.settled and not (job.paused and job.awaits_promotion)
        if self.plan.seeds and self.record.select("seed", None if job.arm == BASE else job.arm):
            return False  # seeds have been trained with the search's result, so it must stand
        return not job.own_fault or not ranked(self.record.select("trial", job.arm))

    def _find_damage(self, job: Job, tested: bool, with_weights: bool) -> bool:
        if fault := artifacts.damage(self.record.folder_of(job), job, tested, with_weights):
            self._damaged[job.key] = fault
        return bool(fault)

    def _look_ahead(self) -> None:
        """Chooses the next promotions. After a search come its seeds, and its winner's test, which needs its files."""
        self._promoted = []
        for name, search in self.agenda.searches.items():
            search.review(self.seconds_allowed())
            if not self.agenda.is_closed(name) and (job := search.promoted(set(self._waiting))):
                self._promoted.append(job)
        self.agenda.close_searches({*self.active, *self._waiting, *(job.key for job in self._promoted)})
        if self.plan.kind != "sweep" or self.active or self.demand() or self.record.select("test"):
            return
        if self.interrupted.is_set() or (self.agenda.size() and not self.out_of_time()):  # or it has halted
            return
        for leader in leaders(self.record)[:1]:
            if not leader.metrics or leader.key in self._waiting or artifacts.tested_winner(self.record):
                return
            if not self._find_damage(leader, tested=False, with_weights=True):
                self.record.save(test := winner.test_of(leader))
                self._waiting.append(test.key)
            elif leader.key not in self._restarted:
                self._waiting.append(leader.key)

    def _prune_closed_searches(self) -> None:
        for name, search in self.agenda.searches.items():
            for job in search.trials() if self.agenda.is_closed(name) else ():
                if job.paused:
                    self._save(job.pruned())

    def _resume(self, job: Job) -> Job:
        if job.key in self._waiting:
            self._waiting.remove(job.key)
        if job.state == "failed":
            job = failures.another_chance(job)
        if fault := self._damaged.pop(job.key, ""):
            self.say(f"{job.name}: {fault}, so it starts again.")
            job = failures.from_the_start(job).changed(unsaved=0)
            self._restarted.add(job.key)
            (self.record.folder_of(job) / "metrics.json").unlink(missing_ok=True)  # which marks a folder as complete
        if job.unsaved:
            last, job = job.reports[-1].step, job.rewound()
            self.say(f"{job.name}: it had come to step {last}, and repeats what came after its last checkpoint.")
        return job.resumed()

    def _new_job(self) -> Job | None:
        while (job := self.agenda.next_job()) and job.state == "failed":
            self._save(job)
        if not job:
            self._look_ahead()
        return job

    def _save(self, job: Job, result: TrialResult | None = None) -> Job:
        job = job.changed(started=job.started or time.time(), updated=time.time())
        if job.key in self.active:
            job = self.stopwatch.timed(job)
        error_file = self.record.folder_of(job) / ERROR_FILE
        if job.state == "failed":
            write_atomically(error_file, job.note)
        else:
            error_file.unlink(missing_ok=True)
        self.record.save(job, result.rules if result else ())
        artifacts.drop_old_checkpoints(self.record, job)
        if job.kind != "test":
            self.on_change(job)
        return job
