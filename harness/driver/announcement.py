"""What a study tells its user before it starts."""

from collections.abc import Iterator
from pathlib import Path

from dsrlm.config.settings import effective, format_settings
from dsrlm.training.integrity import WEIGHTS
from dsrlm.utils.errors import UserError
from harness.record.leaders import leaders
from harness.record.types import Job
from harness.spec.plan import Plan
from harness.spec.schema import BASE
from harness.study.comparability import ONE_VALIDATION, can_be_pruned
from harness.study.controller import Controller
from harness.study.packing import Packing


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
