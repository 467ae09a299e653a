"""A status in words: a few lines for the command, and one for a log."""

import textwrap
import time
from collections.abc import Iterator

from dsrlm.config.settings import format_settings
from dsrlm.utils.progress_lines import describe_time_left, duration
from harness.monitor.types import JobStatus, Leader, Status

LISTED = {"running": 8, "waiting": 4, "paused": 4, "failed": 3, "diverged": 2}  # at most, of each state
IN_A_LINE = 3
LONGEST_CAUSE = 200
LAST_STAGES = ("testing", "stopping", "ending")  # which the time left does not cover
GO_ON = "The same command goes on."


def describe(status: Status) -> str:
    lines = [_headline(status)]
    if status.error:
        lines.append(f"Error: {_short(status.error)}")
    if status.kind != "training":
        lines.append(_counts(status))
    for state, most in LISTED.items():
        jobs = [job for job in status.jobs if job.state == state]
        lines += [f"  {state:<9}{_job(job)}" for job in jobs[:most]]
        if len(jobs) > most:
            lines.append(f"  {state:<9}and {len(jobs) - most} more")
    if leader := status.leader:
        settings = f" ({format_settings(leader.settings)})" if leader.settings else ""
        lines.append(f"Leader: {_leader(leader)}{settings}")
    text = "\n".join(map(_printable, lines))
    return f"{text}\n\n{describe(status.effects)}" if status.effects else text


def one_line(status: Status) -> str:
    return _printable("; ".join(_parts_of_a_line(status, with_jobs=True)))


def caption(status: Status) -> str:
    """Under a table of the jobs."""
    return _printable("; ".join(_parts_of_a_line(status, with_jobs=False)))


def _parts_of_a_line(status: Status, with_jobs: bool) -> Iterator[str]:
    if status.stage != "training":
        yield str(status.stage)
    yield _done(status) + "".join(
        f", {status.counts[state]} {state}" for state in ("paused", "failed") if status.counts[state]
    )
    if with_jobs and (running := [job for job in status.jobs if job.state == "running"]):
        named = " | ".join(f"{job.name} at {job.progress:.0%}" for job in running[:IN_A_LINE])
        yield f"running {named}" + (f" and {len(running) - IN_A_LINE} more" if len(running) > IN_A_LINE else "")
    if status.leader:
        yield f"leader {_leader(status.leader)}"
    if status.stage not in LAST_STAGES:
        yield describe_time_left(status.time_left)


def _headline(status: Status) -> str:
    title = f"{'Effects of' if status.kind == 'effects' else status.kind.capitalize()} {status.name}"
    ago = f"{duration(max(0, time.time() - (status.updated or 0)))} ago"
    match status.state:
        case "running":
            left = "" if status.stage in LAST_STAGES else f"; {describe_time_left(status.time_left)}"
            return f"{title}: running on {status.host}, as of {ago}: {status.stage}{left}"
        case "finished":
            return f"{title}: finished" + (f" {ago}" if status.updated else "")
        case "interrupted" | "failed":
            return f"{title}: {status.state} {ago}" + (f". {GO_ON}" if status.state == "interrupted" else "")
        case "killed":
            return f"{title}: killed, and last alive {ago}. {GO_ON}"
        case "silent":
            return f"{title}: silent. Its last sign of life, on {status.host}, was {ago}: it is dead or suspended."
        case "unfinished":
            return f"{title}: unfinished. It has no heartbeat that would tell whether a command is running."


def _done(status: Status) -> str:
    return f"{status.done} done" if status.total is None else f"{status.done} of {status.total} done"


def _counts(status: Status) -> str:
    counts = [*status.counts.items(), ("to come", status.to_come)]
    return f"{_done(status)}: {', '.join(f'{count} {state}' for state, count in counts if count) or 'no training'}"


def _job(job: JobStatus) -> str:
    score = "" if job.score is None else f", val/accuracy {job.score:.4f}"
    return f"{job.name} at {job.progress:.0%}{score}" + (f": {_short(job.cause)}" if job.cause else "")


def _leader(leader: Leader) -> str:
    text = f"{leader.name}, val/accuracy {leader.score:.4f}"
    if leader.trainings > 1 or leader.number is None:
        return f"{text} over {leader.trainings} seed{'s' * (leader.trainings > 1)}"
    return text if leader.complete else f"{text} so far"


def _short(text: str) -> str:
    return textwrap.shorten(text, LONGEST_CAUSE, placeholder=" ...")


def _printable(line: str) -> str:
    """A name or an error may hold a line break, or a terminal's escape code."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)
