"""A status. Its fields are the keys of `harness.status --json`."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel

from dsrlm.utils import heartbeat
from dsrlm.utils.progress_lines import Bound, TimeLeft
from dsrlm.utils.redaction import redact

Text = Annotated[str, AfterValidator(redact)]
JobState = Literal["complete", "pruned", "diverged", "failed", "paused", "running", "waiting"]
ENDED = ("complete", "pruned", "diverged", "failed")


class JobStatus(BaseModel):
    name: Text
    arm: Text
    kind: str
    number: int
    state: JobState
    progress: float
    score: float | None
    cause: Text = ""


class Leader(BaseModel):
    name: Text
    arm: Text
    number: int | None  # None where the leader is an arm
    score: float
    trainings: int  # whose mean the score is
    complete: bool
    settings: dict[
        str, Annotated[Any, AfterValidator(lambda value: redact(value) if isinstance(value, str) else value)]
    ]


class Status(BaseModel):
    name: Text
    kind: str
    state: heartbeat.State | Literal["unfinished"] = "running"
    stage: str | None = None
    error: Text | None = None
    host: str | None = None
    updated: float | None = None
    done: int
    total: int | None
    counts: dict[JobState, int]
    to_come: int | None
    jobs: list[JobStatus]  # but for the complete and the pruned
    leader: Leader | None
    seconds_left: float | None = None
    estimate: Bound | None = None
    effects: "Status | None" = None

    @property
    def time_left(self) -> TimeLeft | None:
        return TimeLeft(self.seconds_left, self.estimate) if self.seconds_left is not None and self.estimate else None

    def with_time_left(self, left: TimeLeft | None) -> "Status":
        seconds, bound = (round(left.seconds, 1), left.bound) if left else (None, None)
        return self.model_copy(update={"seconds_left": seconds, "estimate": bound})

    def __str__(self) -> str:
        from harness.monitor.text import describe  # which imports this module

        return describe(self)
