"""What a study tells its user before it starts."""

from collections.abc import Iterator
from pathlib import Path

from dsrlm.config.settings import effective, format_settings
from dsrlm.training.integrity import WEIGHTS
from dsrlm.training.progress import total_steps
from dsrlm.utils.errors import UserError
from harness.analysis.budgets import about_budgets
from harness.record.leaders import leaders
from harness.record.types import Job
from harness.spec.grid import written
from harness.spec.plan import Plan
from harness.spec.schema import BASE
from harness.study.comparability import ONE_VALIDATION, Inputs, can_be_pruned
from harness.study.controller import Controller
from harness.study.packing import Packing


def describe_plan(plan: Plan, folder: Path, inputs: Inputs) -> Iterator[str]:
    yield f"{'Effects of' if plan.origin else plan.kind.capitalize()} {plan.name}, in {folder}"
    if plan.without_gpu and not plan.origin:
        yield "There is no GPU, so the spec's without_gpu part applies."
    base = plan.arms[0]
    changed = {
        key: value
        for key, value in effective(base.configs[0]).items()
        if value != plan.schema.defaults[key] and key not in base.space and key not in plan.design.grid
    }
    yield f"Base: {format_settings(changed)}"
    if plan.seeds:
        yield f"Seeds: {', '.join(map(str, plan.seeds))}"
    yield from _describe_grid(plan)
    for arm in plan.arms:
        if arm is not base and not plan.design.is_named_by(arm.name, arm.own):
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
    yield from (f"Contrast: {first} minus {second}" for first, second in plan.design.contrasts)
    if plan.origin:
        yield from (f"Left out: {term}, as {reason}" for term, reason in plan.origin.invalid.items())
    if plan.origin or plan.kind == "ablation":
        searches = ", beside the searches" if any(arm.space for arm in plan.arms) else ""
        yield f"Trainings in all: {len(plan.arms) * len(plan.seeds)}{searches}"
    if plan.kind == "ablation":
        steps = {
            arm.name: {total_steps(config, inputs.training_rows(config)) for config in arm.configs} for arm in plan.arms
        }
        yield from about_budgets(steps)


def _describe_grid(plan: Plan) -> Iterator[str]:
    grid, cells = plan.design.grid, plan.design.cells
    if not grid:
        return
    shared = "" if len(set(cells)) == len(cells) else f", in {len(set(cells))} arms, as some come to the same config"
    yield f"Grid of {len(cells)} combinations{shared}. The first values are the base:"
    for key, values in grid.items():
        replaced = f", in place of {plan.replaced[key]}" if key in plan.replaced else ""
        yield f"  {key}: {', '.join(written(value, values) for value in values)}{replaced}"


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
