"""What a study tells its user while it runs."""

import contextlib
from collections.abc import Callable, Iterator

from dsrlm.config.settings import format_settings
from dsrlm.utils.background import repeating
from harness.driver.monitor import Monitor
from harness.driver.protocol import LiveTable, Show, Table
from harness.monitor.summary import job_name
from harness.monitor.text import caption
from harness.monitor.types import Status
from harness.record.storage import Record
from harness.record.types import Job

SHOWN_JOBS = 12
REDRAW_SECONDS = 1.0


@contextlib.contextmanager
def progress(record: Record, monitor: Monitor, show: Show, live_table: bool) -> Iterator[Callable[[Job], None]]:
    """Yields the function to call when a job changes."""

    def tell_of(job: Job) -> None:
        if job.state != "running":
            cause = f"\n  {job.cause}" if job.note else ""
            show("  ".join(_row(record, job, job.progress)) + cause)

    if not live_table:
        yield tell_of
        return
    try:
        with repeating(lambda: show(LiveTable(_latest_jobs(record, monitor.latest))), REDRAW_SECONDS):
            yield lambda job: None
    finally:
        show(LiveTable(_latest_jobs(record, monitor.status())))
        show(LiveTable(None))


def _latest_jobs(record: Record, status: Status) -> Table:
    latest = sorted(record.trainings(), key=lambda job: (job.state == "running", job.updated))[-SHOWN_JOBS:]
    live = {job.name: job.progress for job in status.jobs if job.state == "running"}
    rows = [
        _row(record, job, max(job.progress, live.get(job_name(record, job), 0)))
        for job in sorted(latest, key=lambda job: job.started)
    ]
    return Table(("", "state", "done", "val/accuracy", "settings"), rows, caption(status))


def _row(record: Record, job: Job, done: float) -> tuple[str, ...]:
    score = "" if job.score is None else f"{job.score:.4f}"
    state = "paused" if job.paused else job.state
    return job_name(record, job), state, f"{done:.0%}", score, format_settings(job.params)
