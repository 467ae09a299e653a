"""Keeps a running study's status up to date, for `harness.status` and for the study's own caller."""

import contextlib
from typing import Any

from dsrlm.utils.heartbeat import beating
from harness.driver.protocol import ProgressLine, Show
from harness.monitor.summary import summarise
from harness.monitor.text import one_line
from harness.monitor.types import Status
from harness.study.controller import Controller
from harness.study.stopwatch import Running
from harness.study.time_left import Estimator


class Monitor:
    def __init__(self, controller: Controller, show: Show) -> None:
        self.stage: str | None = "starting"  # None while the controller runs jobs, which then tell it
        self._controller, self._show = controller, show
        self._estimator = Estimator(controller)
        self.latest = self.status()

    def following(self) -> contextlib.AbstractContextManager[None]:
        return beating(self._controller.record.folder, self._beat)

    def status(self) -> Status:
        """From any thread."""
        controller = self._controller
        keys, owed, record = list(controller.active), controller.waiting(), controller.record.copy()
        held = [record.jobs[key] for key in keys if key in record.jobs and record.jobs[key].state == "running"]
        running = [entry for entry in map(controller.stopwatch.running, held) if entry and self.stage is None]
        progress = {entry.job.key: entry.progress for entry in running}
        waiting = [job for job in held if job.key not in progress]
        waiting += [record.jobs[key] for key in owed if key in record.jobs]

        over = bool(record.metadata.concluded) or controller.seconds_allowed() <= 0
        if over:  # what search.hours has cut off is paused, and not waiting
            waiting = [job for job in waiting if job.state == "running"]
        agenda = controller.agenda
        to_come = sum(search.trials_left() for search in agenda.searches.values()) + len(agenda.seeds_to_come())
        status = summarise(record, 0 if over else to_come, progress, {job.key for job in waiting})
        status.stage = self.stage or self._stage_of(running)
        return status.with_time_left(self._estimator.time_left(record, running, waiting))

    def _stage_of(self, running: list[Running]) -> str:
        if self._controller.interrupted.is_set():
            return "stopping"
        if not running:
            return "waiting for a worker"
        return "testing" if running[0].job.kind == "test" else "training"

    def _beat(self) -> dict[str, Any]:
        self.latest = self.status()
        self._show(ProgressLine(one_line(self.latest)))
        return self.latest.model_dump()
