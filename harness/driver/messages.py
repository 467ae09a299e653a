"""What a study tells its user: the plan, its progress and the conclusion."""

import contextlib
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from dsrlm.config.settings import effective, format_settings
from dsrlm.training.integrity import WEIGHTS
from dsrlm.utils.errors import UserError
from harness.driver.protocol import LiveTable, Show, Table
from harness.record.artifacts import EFFECTS_FILE, sweep_of
from harness.record.leaders import leaders
from harness.record.storage import Record
from harness.record.types import Job
from harness.spec.plan import Plan
from harness.spec.schema import BASE
from harness.study.comparability import ONE_VALIDATION, can_be_pruned
from harness.study.controller import Controller
from harness.study.packing import Packing
from harness.tracking.destination import ui_command

SHOWN_JOBS = 12


def describe_plan(plan: Plan, folder: Path) -> Iterator[str]:
    yield f"{'Effects of' if plan.origin else plan.kind.capitalize()} {plan.name}, in {folder}"
    if plan.without_gpu and not plan.origin:
        yield "There is no GPU, so the spec's without_gpu part applies."
    base = plan.arms[0]
    changed = {
        key: value
        for key, value in effective(base.configs[0]).items()
        if value != plan.schema.defaults[key] and key not in base.space
    }
    yield f"Base: {format_settings(changed)}"
    if plan.seeds:
        yield f"Seeds: {', '.join(map(str, plan.seeds))}"
    for arm in plan.arms:
        if arm is not base:
            yield f"Change: {arm.name}" if plan.origin else f"Arm {arm.name}: {format_settings(arm.own)}"
        if arm.space:
            search = plan.search.model_dump(exclude_none=True, exclude=None if plan.breaks_ties else {"seed_share"})
            if search["pruner"] != "none" and not can_be_pruned(arm):
                search["pruner"] = f"none, as {ONE_VALIDATION}."
            yield f"Search: {format_settings(search)}"
        if arm.earlier_sweep:
            yield f"It learns from the sweep in {arm.earlier_sweep}"
        for key, dimension in arm.space.items():
            replaced = f", in place of {arm.inherited[key]}" if key in arm.inherited else ""
            yield f"  {key}: {dimension}{replaced}"
    if plan.origin:
        yield from (f"Left out: {term}, as {reason}" for term, reason in plan.origin.invalid.items())
        yield f"Trainings in all: {len(plan.arms) * len(plan.seeds)}"


def describe_resizing(controller: Controller) -> Iterator[str]:
    """For a sweep whose space has changed. One that could have no winner is refused, before anything is written."""
    record, stored = controller.record, controller.record.metadata.arms[BASE]
    if not stored.explored:
        return
    trials = record.select("trial")
    if not controller.demand() and not leaders(record):
        remedy = controller.agenda.searches[BASE].stopped or "Raise search.trials or search.hours."
        raise UserError(f"none of the {len(trials)} trials is complete and inside this space. {remedy}")
    if outside := sum(not job.lies_in(stored.space) for job in trials):
        yield f"{outside} of the {len(trials)} trials lie outside this space. They inform the search, but cannot win."
    for best in leaders(record)[:1]:
        if not (record.folder_of(best) / WEIGHTS).exists():
            yield f"The best inside it is {best.name}, whose weights were not kept. If it wins, it is trained again."
    if stored.space_since == len(trials) >= controller.plan.search.trials:
        yield "The space has changed, but all trials are used. Raise --trials to search it."


def describe_share(packing: Packing, job: Job, assumed: bool) -> str:
    """`assumed` is for a cluster that has not been asked what it has."""
    cpus, gpus = packing.share(job).resources
    if assumed:
        return f"Each training: {cpus} CPU, {gpus:.2g} GPU; how many run at once depends on the cluster"
    return f"Each training: {cpus} CPU, {gpus:.2g} GPU; {packing.explain(job)}"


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


def show_conclusion(record: Record, show: Show) -> None:
    if record.metadata.kind == "effects":
        return _show_effects(sweep_of(record), show)
    # Slow to import, and a dry run has no use for them.
    from harness.analysis.findings import Findings
    from harness.reporting import sentences, tables

    findings = Findings(record)
    show("\n" + "\n".join([*sentences.conclusion(findings), *sentences.notices(findings)]))
    if len(findings.comparisons) > 1:
        show(Table(*tables.arms_table(findings)))
    header, rows = tables.accuracy_table(findings, brief=True)
    names, *by_k = zip(header, *rows, strict=True)
    show(Table(names, by_k))

    show(f"Report: {record.folder / 'report.html'}\nNext:\n  {ui_command()}")
    if record.metadata.kind == "sweep":
        folder = record.folder.relative_to(Path.cwd()) if record.folder.is_relative_to(Path.cwd()) else record.folder
        show(f"  python -m harness.effects {shlex.quote(str(folder))}")
        show(f"  python -m harness.export {shlex.quote(str(folder))} -o best.yaml")
        show("  python -m harness.final best.yaml --seeds 3")


def _show_effects(sweep: Record, show: Show) -> None:
    from harness.analysis.effects import effects_of
    from harness.reporting.effects import about_effects, effects_table

    if effects := effects_of(sweep):
        show("\n" + "\n".join(about_effects(effects)))
        if effects.terms:
            show(Table(*effects_table(effects, brief=True)))
    show(f"Effects: {sweep.folder / EFFECTS_FILE}\nReport: {sweep.folder / 'report.html'}")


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
