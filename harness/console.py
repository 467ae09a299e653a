"""What a study shows in the terminal. Users' names are printed as text, never as markup."""

import contextlib
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Column, Table

from dsrlm.config.settings import DEFAULTS, effective, format_settings
from dsrlm.utils.redaction import redact
from harness.record.storage import Record
from harness.record.types import Job, ranked
from harness.spec.plan import Plan
from harness.spec.resources import Capacity, slots
from harness.study.comparability import ONE_VALIDATION, can_be_pruned
from harness.tracking.destination import ui_command

SHOWN_JOBS = 12
console = Console(markup=False, highlight=False, emoji=False)


def say(text: str) -> None:
    console.print(redact(text), soft_wrap=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], caption: str | None = None) -> Table:
    drawn = Table(
        *(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD, caption=caption, pad_edge=False
    )
    for row in rows:
        drawn.add_row(*row)
    return drawn


def announce(plan: Plan, folder: Path, capacity: Capacity | None, data_notes: Sequence[str]) -> None:
    say(f"{plan.kind.capitalize()} {plan.name}, in {folder}")
    if plan.without_gpu:
        say("There is no GPU, so the spec's without_gpu part applies.")
    at_once = f"; {slots(plan.resources, capacity)} at once" if capacity else ""
    say(f"Each training: {plan.resources.cpus} CPU, {plan.resources.gpus:g} GPU{at_once}")
    base = plan.arms[0]
    changed = {
        key: value
        for key, value in effective(base.configs[0]).items()
        if value != DEFAULTS[key] and key not in base.space
    }
    say(f"Base: {format_settings(changed)}")
    if plan.seeds:
        say(f"Seeds: {', '.join(map(str, plan.seeds))}")
    for arm in plan.arms:
        if arm is not base:
            say(f"Arm {arm.name}: {format_settings(arm.own)}")
        if arm.space:
            search = plan.search.model_dump(exclude_none=True)
            if search["pruner"] != "none" and not can_be_pruned(arm):
                search["pruner"] = f"none, as {ONE_VALIDATION}."
            say(f"Search: {format_settings(search)}")
        for key, dimension in arm.space.items():
            say(f"  {key}: {dimension}" + (f", in place of {arm.inherited[key]}" if key in arm.inherited else ""))
    for note in data_notes:
        say(note)


@contextlib.contextmanager
def live_table(plan: Plan, record: Record) -> Iterator[Callable[[Job], None]]:
    """Yields the function to call when a job changes. A log file gets a line for each finished job instead."""

    def row(job: Job) -> tuple[str, ...]:
        name = f"{job.kind} {job.number}" if plan.kind != "ablation" else f"{job.arm}, {job.kind} {job.number}"
        done = f"{job.reports[-1].progress if job.reports else 0:.0%}"
        return name, job.state, done, "" if job.score is None else f"{job.score:.4f}", format_settings(job.params)

    def draw() -> Table:
        jobs = list(record.jobs.values())
        latest = sorted(jobs, key=lambda job: (job.state == "running", job.updated))[-SHOWN_JOBS:]
        best = "".join(
            f"; the best is trial {job.number}, at {job.score:.4f}" for job in ranked(record.select("trial"))[:1]
        )
        caption = f"{sum(job.state != 'running' for job in jobs)} finished{best * (plan.kind == 'sweep')}"
        return table(
            ("", "state", "done", "val/accuracy", "settings"),
            map(row, sorted(latest, key=lambda job: job.started)),
            caption,
        )

    def log(job: Job) -> None:
        if job.state != "running":
            say("  ".join(row(job)) + f"\n  {job.cause}" * bool(job.note))

    if console.is_terminal:
        with Live(console=console, get_renderable=draw, refresh_per_second=1):
            yield lambda job: None
    else:
        yield log


def show_conclusion(record: Record) -> None:
    from harness.analysis.findings import Findings
    from harness.reporting import sentences, tables

    findings = Findings(record)
    say("\n" + "\n".join([*sentences.conclusion(findings), *sentences.notices(findings)]))
    if len(findings.comparisons) > 1:
        console.print(table(*tables.arms_table(findings)))
    header, rows = tables.accuracy_table(findings, brief=True)
    names, *by_k = zip(header, *rows, strict=True)
    console.print(table(names, by_k))

    folder = shlex.quote(
        str(record.folder.relative_to(Path.cwd()) if record.folder.is_relative_to(Path.cwd()) else record.folder)
    )
    say(f"Report: {record.folder / 'report.html'}\nNext:")
    say(f"  {ui_command()}")
    if record.metadata.kind == "sweep":
        say(f"  python -m harness.export {folder} -o best.yaml\n  python -m harness.final best.yaml --seeds 3")
