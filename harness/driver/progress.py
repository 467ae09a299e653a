"""What a study tells its user while it runs."""

import contextlib
from collections.abc import Callable, Iterator

from dsrlm.config.settings import format_settings
from harness.driver.protocol import LiveTable, Show, Table
from harness.record.leaders import leaders
from harness.record.storage import Record
from harness.record.types import Job

SHOWN_JOBS = 12


@contextlib.contextmanager
def progress(record: Record, show: Show, live_table: bool) -> Iterator[Callable[[Job], None]]:
    """Yields the function to call when a job changes."""

    def on_change(job: Job) -> None:
        if live_table:
            show(LiveTable(_latest_jobs(record)))
        elif job.state != "running":
            cause = f"\n  {job.cause}" if job.note else ""
            show("  ".join(_row(record, job)) + cause)

    if live_table:
        show(LiveTable(_latest_jobs(record)))
    try:
        yield on_change
    finally:
        show(LiveTable(None))


def _latest_jobs(record: Record) -> Table:
    jobs = list(record.jobs.values())
    latest = sorted(jobs, key=lambda job: (job.state == "running", job.updated))[-SHOWN_JOBS:]
    rows = [_row(record, job) for job in sorted(latest, key=lambda job: job.started)]
    caption = f"{sum(job.state != 'running' for job in jobs)} finished"
    if record.metadata.kind == "sweep" and (best := leaders(record)):
        caption += f"; the best is trial {best[0].number}, at {best[0].score:.4f}"
    return Table(("", "state", "done", "val/accuracy", "settings"), rows, caption)


def _row(record: Record, job: Job) -> tuple[str, ...]:
    arm = f"{job.arm}, " if record.metadata.kind in ("ablation", "effects") else ""
    done = job.reports[-1].progress if job.reports else 0
    score = "" if job.score is None else f"{job.score:.4f}"
    name = job.name if job.of_trial is not None else f"{arm}{job.kind} {job.number}"
    return name, "paused" if job.paused else job.state, f"{done:.0%}", score, format_settings(job.params)
