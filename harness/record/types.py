"""What a study stores, and what passes between its controller and its workers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from dsrlm.config.settings import PATH_KEYS, PLUGINS, Settings
from dsrlm.tasks.base import Published
from dsrlm.training.identity import Identity
from dsrlm.training.progress import OnStep, Report
from dsrlm.training.types import TrialResult, TrialSpec
from dsrlm.utils.digests import Code
from harness.spec.grid import Design
from harness.spec.schema import BASE, Kind
from harness.spec.space import Space, holds

State = Literal["running", "complete", "pruned", "diverged", "failed"]


class Stored(BaseModel):
    """Immutable, so that another thread may read it."""

    model_config = ConfigDict(frozen=True)

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


class Job(Stored):
    """A trial of a search, a training with one seed, a winner's test, or a reference that only counts."""

    arm: str
    kind: Literal["trial", "seed", "test", "reference"]
    number: int
    of_trial: int | None = None  # in a sweep, the tied leader that a seed trains again
    params: Settings = {}  # what the search chose
    settings: Settings = {}  # all of them; once it has reported, as they ran
    state: State = "running"
    reports: tuple[Report, ...] = ()
    unsaved: int = 0  # how many of the last reports came after its checkpoint
    rewinds: int = 0  # how often such reports were dropped, as it went on from that checkpoint
    metrics: dict[str, float] = {}  # of the finished training
    about: dict[str, str] = {}  # its data, versions and host
    codes: tuple[str, ...] = ()  # the ids of the code that has trained or tested it
    note: str = ""  # why it did not complete; the last line is the cause
    errors: int = 0  # exceptions since it last made progress
    deaths: int = 0  # of its workers, since then
    own_fault: bool = False  # it failed on a sound worker
    paused: bool = False  # pruned only for now: it keeps its checkpoint
    awaits_promotion: bool = False  # the search has paused it, or while it still runs, is about to
    passed: float = 0.0  # the share of it that the pruner had let through before it had to go back
    seconds: float = 0.0  # by the clock, of the stretches that were timed
    timed: float = 0.0  # the share of a whole training that those stretches make up
    started: float = 0.0
    updated: float = 0.0

    @property
    def key(self) -> str:
        key = f"{self.kind}-{self.number}/{self.arm}"
        return key if self.of_trial is None else f"{key}/trial-{self.of_trial}"

    @property
    def name(self) -> str:
        if self.kind == "test":
            return f"the test of trial {self.number}"
        if self.of_trial is not None:
            return f"seed {self.number} of trial {self.of_trial}"
        return f"{self.kind} {self.number}" if self.arm == BASE else f"{self.arm}, {self.kind} {self.number}"

    @property
    def best(self) -> Report | None:
        return max(reversed(self.reports), key=lambda report: report.score, default=None)

    @property
    def score(self) -> float | None:
        return self.best.score if self.best and self.state not in ("diverged", "failed") else None

    @property
    def progress(self) -> float:
        """The fraction of the training that was done at its last validation."""
        return self.reports[-1].progress if self.reports else 0.0

    @property
    def saved_reports(self) -> tuple[Report, ...]:
        return self.reports[: len(self.reports) - self.unsaved]

    def rewound(self) -> Self:
        """As it was at its checkpoint. On a GPU the repeated steps give other numbers, and those will stand."""
        let_through = self.reports[:-1] if self.awaits_promotion else self.reports
        passed, reports = max([self.passed, *(report.progress for report in let_through)]), self.saved_reports
        codes = self.codes if reports else ()
        return self.changed(reports=reports, unsaved=0, rewinds=self.rewinds + 1, passed=passed, codes=codes)

    def pruned(self) -> Self:
        """For good."""
        return self.changed(state="pruned", paused=False, awaits_promotion=False)

    def awaiting_promotion(self) -> Self:
        return self.changed(state="pruned", paused=True, awaits_promotion=True)

    def cut_off(self) -> Self:
        """By search.hours, or by a narrower space. It goes on as soon as it may."""
        return self.changed(state="pruned", paused=True, note="")

    def resumed(self) -> Self:
        return self.changed(state="running", paused=False, awaits_promotion=False, note="")

    def lies_in(self, space: Space) -> bool:
        """False for a trial of a space that has been narrowed since."""
        return holds(space, self.params)

    @property
    def cause(self) -> str:
        return self.note.strip().rpartition("\n")[2]

    @property
    def settled(self) -> bool:
        """Whether its state tells how good its settings are."""
        return self.own_fault if self.state == "failed" else self.state != "running" and not self.paused


class ArmRecord(Stored):
    signature: Settings  # the settings that all its results share
    identity: Identity  # where its search varies a part, that has several digests
    own: Settings  # how it differs from the base
    space: Space
    explored: Space = {}  # once the space has changed, one that covers all that it has been; the identity is of this
    space_since: int = 0  # the number of the first trial after its last change
    format_1_checksums: dict[str, str] = {}  # in place of the identity, until its command runs again
    folder: str = ""  # where that is not its name. It stays when a grid's arm is renamed
    equals_base: bool = False  # with what the searches chose

    def relocated(self, job: Job) -> Settings:
        """The job's settings, with the places where its files are now."""
        places = {key: value for key, value in (self.signature | job.params).items() if key in PATH_KEYS}
        plugins = {PLUGINS: self.signature[PLUGINS]} if PLUGINS in self.signature else {}
        return plugins | {key: places.get(key, value) for key, value in job.settings.items() if key != PLUGINS}


class Metadata(Stored):
    """All that MLflow and the report need beside the jobs, so that neither reads the spec."""

    id: str
    kind: Kind
    name: str
    started: float
    arms: dict[str, ArmRecord] = {}
    removed_arms: dict[str, ArmRecord] = {}  # no longer in the spec; they come back with their results
    design: Design = Design()
    invalid: dict[str, str] = {}  # of effects: the variants that cannot be trained, each with the reason
    without_gpu: bool = False
    precision: str = ""  # what `auto` has come to
    resources: dict[str, float] = {}
    packs_gpus: bool = False  # `resources` has only the first guess of a share
    command: str = ""
    environment: dict[str, str] = {}
    code_id: str = ""  # of the code that may add results
    codes: dict[str, Code] = {}
    validation_rows: int = 0
    seed_share: float = 0.0
    learnt_from: list[str] = []  # the folders of the earlier sweeps that have steered a trial
    data_notes: list[str] = []
    published: list[Published] = []
    seconds: float = 0.0  # that all its commands have run
    winner: str = ""  # the key of the trial in best/
    concluded: float | None = None
    tracking: dict[str, Any] = {}

    @property
    def all_arms(self) -> dict[str, ArmRecord]:
        return {**self.removed_arms, **self.arms}

    def trained_as(self, arm: str) -> str:
        """The arm whose trainings stand for this one."""
        return BASE if arm in self.arms and self.arms[arm].equals_base else arm

    def gets_test_set(self, job: Job) -> bool:
        """Whatever may steer a choice of settings sees validation rows only."""
        return job.kind in ("test", "reference") or (job.kind == "seed" and self.kind in ("ablation", "final"))

    def codes_after(self, job: Job) -> dict[str, Code]:
        """By their ids, the codes that have worked on the job, and last the one that is about to."""
        earlier = [code_id for code_id in job.codes if code_id != self.code_id]
        return {code_id: self.codes[code_id] for code_id in (*earlier, self.code_id)}


class WorkerInfo(NamedTuple):
    node: str
    gpus: str
    pid: int
    created: float  # tells it from a later process with that pid

    @property
    def place(self) -> tuple[str, str]:
        """What its replacement would share with it."""
        return self.node, self.gpus


Training = Callable[[TrialSpec, OnStep], Iterator[TrialResult]]


def ranked(jobs: Sequence[Job]) -> list[Job]:
    """The complete ones, the best first. The earlier trial wins a tie."""
    return sorted((job for job in jobs if job.state == "complete"), key=lambda job: (-(job.score or 0), job.number))
