"""How far a single training is. Other threads read this while it runs, so it imports no torch."""

import statistics
from collections.abc import Callable, Sequence
from time import monotonic
from typing import NamedTuple

from dsrlm.training.progress import Report
from dsrlm.utils.progress_lines import TimeLeft, describe_time_left


class Position(NamedTuple):
    stage: str = "starting"
    step: int = 0
    steps: int = 0
    score: float | None = None  # of its best validation
    left: TimeLeft | None = None  # up to its test

    def __str__(self) -> str:
        if self.stage == "starting":
            return "starting: loading the data and the model"
        parts = [f"{self.stage}: {self.step} of {self.steps} steps"]
        if self.score is not None:
            parts.append(f"best val/accuracy {self.score:.4f}")
        if self.stage != "testing":
            parts.append(describe_time_left(self.left))
        return "; ".join(parts)


class Watch:
    def __init__(self, say: Callable[[str], object], show: Callable[[int, int], object]) -> None:
        """`show` gets the steps that are done, and all of them."""
        self.say, self._show = say, show
        self.position = Position()
        self.begin([0], ())

    def begin(self, validation_steps: Sequence[int], reports: Sequence[Report]) -> None:
        """`reports` are those of the checkpoint that it goes on from."""
        self._stops = validation_steps
        self._scores = [report.score for report in reports]
        self._last: tuple[int, float] | None = None  # a step, and when it was reached
        self._step_seconds, self._timed_steps = 0.0, 0
        self._validation_seconds: list[float] = []
        self._warm = False  # the first step may compile, and is not timed
        step = reports[-1].step if reports else 0
        self.position = Position(step=step, steps=validation_steps[-1], score=max(self._scores, default=None))

    def stepped(self, done: int, next_validation: int) -> None:
        now = monotonic()
        if self._last and done > self._last[0]:
            if self._warm:
                self._step_seconds += now - self._last[1]
                self._timed_steps += done - self._last[0]
            self._warm = True
        self._last = done, now
        steps = self._stops[-1]
        if done == steps:  # the last validation reports only after the test
            self.position = self.position._replace(stage="testing", step=done, left=None)
        else:
            stage = "validating" if done == next_validation else "training"
            self.position = self.position._replace(stage=stage, step=done, left=self._time_left(done))
        self._show(done, steps)

    def validated(self, report: Report) -> None:
        if self._last:
            self._validation_seconds.append(monotonic() - self._last[1])
        self._scores.append(report.score)
        self.position = self.position._replace(score=max(self._scores))
        self.say(f"step {report.step} of {self._stops[-1]}: val/accuracy {report.score:.4f}")

    def _time_left(self, done: int) -> TimeLeft | None:
        if not self._timed_steps:
            return None
        seconds = (self._stops[-1] - done) * self._step_seconds / self._timed_steps
        if len(self._validation_seconds) < 2:  # the first may compile too
            return TimeLeft(seconds, "at least")
        validations = len(self._stops) - len(self._scores)
        return TimeLeft(seconds + validations * statistics.median_low(self._validation_seconds), "about")
