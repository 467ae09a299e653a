"""Runs a plan in a folder. Starting, resuming and extending are all this one path."""

import contextlib
import os
import re
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from dsrlm.config.schema import Schema
from dsrlm.config.settings import TRAINER_PATH_KEYS, effective
from dsrlm.training.loop import run_training
from dsrlm.training.precision import PRECISION, common
from dsrlm.training.rehearsal import rehearse, worth_rehearsing
from dsrlm.utils.command import this_command
from dsrlm.utils.digests import running_code
from dsrlm.utils.environment import environment
from dsrlm.utils.errors import UserError, blaming_plugins
from dsrlm.utils.files import sole_writer
from dsrlm.utils.hub import HubUnreachable
from harness.analysis.live_results import LiveResults
from harness.driver import announcement, results
from harness.driver.console import Console
from harness.driver.monitor import Monitor
from harness.driver.progress import progress
from harness.driver.protocol import Options, Show
from harness.record.artifacts import EFFECTS_FILE
from harness.record.storage import JOURNAL, Record
from harness.record.types import Job, Metadata, Training
from harness.spec.plan import Plan
from harness.spec.resources import Capacity, Node, Resources, this_machine
from harness.spec.schema import BASE
from harness.study import comparability
from harness.study.comparability import Inputs
from harness.study.controller import Controller
from harness.tracking.mirror import Mirror
from harness.tune import cluster


class Finished(NamedTuple):
    plan: Plan
    record: Record
    mirror: Mirror


@blaming_plugins()
def run_study(
    make_plan: Callable[[Capacity], Plan],
    options: Options,
    training: Training = run_training,
    conclude: Callable[[Record, Inputs, Schema], None] = results.conclude,
    show: Show | None = None,
) -> Finished | None:
    """None for a dry run. It takes over this process's environment and Ray, so users call it through `harness.api`."""
    show = show or Console().show
    running_code()  # before anyone can edit it
    address = options.address or os.environ.get("RAY_ADDRESS")  # which a Ray Job sets
    whose = "your Ray" if options.callers_ray else "" if options.address else "the Ray that RAY_ADDRESS names,"
    options = options._replace(address=None if address in ("", "local") else address)
    # A dry run does not ask another cluster what it has, so it assumes enough.
    assumed = bool(options.address) and options.dry_run and not options.callers_ray
    with contextlib.ExitStack() as stack:
        ray_session = contextlib.ExitStack()
        stack.callback(ray_session.close)
        if assumed:
            capacity: Capacity = [Node(cpus=1024, gpus=1)]
        elif options.address:
            capacity = ray_session.enter_context(cluster.connect(options.address))
        else:
            capacity = [this_machine()]
        plan = make_plan(capacity)
        folder = _folder(plan, options.out)
        if Record.exists(folder):
            plan = comparability.with_stored_search(plan, Record(folder))
        inputs = Inputs(show if options.dry_run else None)
        arms = comparability.describe_all(plan, inputs)
        comparability.check_pruner(plan)
        notes = list(dict.fromkeys(note for arm in plan.arms for note in inputs.notes[arm.configs[0].data]))
        for line in (*announcement.describe_plan(plan, folder, inputs), *notes):
            show(line)
        if options.address and whose:
            show(f"It uses {whose} at {options.address}, and leaves it running.")

        if not options.dry_run:
            stack.enter_context(sole_writer(folder))
        record = Record(folder, Metadata(id=uuid.uuid4().hex, kind=plan.kind, name=plan.name, started=time.time()))
        if record.rebuilt:
            show(f"The record is missing or damaged, and is rebuilt from {JOURNAL}.")
        comparability.adopt(record, plan, inputs, arms)
        controller = Controller(plan, record, inputs, show)
        for line in announcement.describe_resizing(controller):
            show(line)
        typical = Job(arm=BASE, kind="trial", number=0, settings=effective(plan.arms[0].configs[0]))
        share = controller.packing.share(typical).resources
        show(announcement.describe_share(controller.packing, typical, assumed))
        # A finished study only gets its report and MLflow's runs again, which any code may do.
        if controller.demand() or comparability.has_other_plugins(record, plan):
            comparability.adopt_code(record, plan, options.accept_changed_code)
            _note_command(record, plan, share, inputs, options.command or this_command())
        if options.dry_run:
            _rehearse(plan, show)
            return None

        record.update(data_notes=notes)
        record.start_writing()
        controller.tidy()
        monitor = Monitor(controller, show)
        stack.enter_context(monitor.following())
        mirror = Mirror(record, show)
        stack.enter_context(mirror.following())
        record.update(concluded=None)
        with (
            ray_session,
            LiveResults(record).following(),
            progress(record, monitor, show, options.live_table) as controller.on_change,
        ):
            try:
                if controller.demand():
                    (folder / EFFECTS_FILE).unlink(missing_ok=True)  # the winner may change; the report brings it back
                    if options.address:
                        cluster.check_nodes(*_needs(plan))
                        _note_waiting(share, show)
                    else:
                        ray_session.enter_context(cluster.connect(None))
                    from harness.tune import run as runner  # imports Ray, which `connect` has to prepare

                    _settle_precision(record, plan, show)
                    monitor.stage = None
                    runner.run(controller, training)
            finally:
                monitor.stage = "ending"
                controller.save_clock()
            controller.close()
        if controller.out_of_time():
            show(f"search.hours is used up, after {len(record.select('trial'))} trials. Raise it to go on.")
        elif plan.kind == "sweep" and (reason := controller.agenda.searches[BASE].stopped):
            show(reason)
        conclude(record, inputs, plan.schema)
        return Finished(plan, record, mirror)


def _folder(plan: Plan, out: Path | None) -> Path:
    folder = (out or Path("runs", re.sub(r"[^\w-]", "_", plan.name))).resolve()
    if not Record.exists(folder) and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise UserError(f"{folder} holds other files. Choose a new or empty --out.")
    return folder


def _rehearse(plan: Plan, show: Show) -> None:
    configs = worth_rehearsing(config for arm in plan.arms for config in arm.configs)
    try:
        for config in configs:
            rehearse(config)
    except HubUnreachable:
        show("Not checked: a step with the plugins, which needs that model.")
    else:
        if configs:
            show(f"The plugins have run through one step and one evaluation, in {len(configs)} of the plan's configs.")


def _note_command(record: Record, plan: Plan, share: Resources, inputs: Inputs, command: str) -> None:
    config = plan.arms[0].configs[0]
    record.update(
        without_gpu=plan.without_gpu,
        resources=share._asdict(),
        packs_gpus=plan.packs_gpus,
        command=command,
        seed_share=plan.search.seed_share,
        environment=environment(),
        validation_rows=len(inputs.load(config).dataset.val),
        published=[] if plan.origin else record.metadata.published or results.published_beside(config),
    )


def _settle_precision(record: Record, plan: Plan, show: Show) -> None:
    """Before the first training, as what all the nodes run. If none answers, the first training settles it."""
    from harness.tune.survey import precisions

    automatic = [config for arm in plan.arms for config in arm.configs if effective(config).get(PRECISION) == "auto"]
    if not automatic or comparability.settled_precision(record):
        return
    if found := set(precisions(effective(automatic[0]), plan.schema.registry.source, bool(plan.resources.gpus))):
        record.update(precision=common(found))
        show(f"{PRECISION} is {common(found)} for the whole study{', as not every node has more' * (len(found) > 1)}.")


def _note_waiting(needed: Resources, show: Show) -> None:
    """On a Ray that others use too, a study that waits for room would seem to hang."""
    cpus, gpus = cluster.free_resources()
    if cpus < needed.cpus or gpus < needed.gpus:
        show(
            f"Waiting for {needed.cpus} CPU and {needed.gpus:.2g} GPU, as Ray has only {cpus:g} CPU and {gpus:g} GPU "
            "free. Other actors or tasks hold the rest."
        )


def _needs(plan: Plan) -> tuple[list[str], list[str]]:
    """The files and the modules that every node must have."""
    paths, modules = set(), set()
    for arm in plan.arms:
        for settings in map(effective, arm.configs):
            paths |= {settings[key] for key in TRAINER_PATH_KEYS if settings.get(key)}
            if settings.get("reasoner.engine") == "scallop":
                modules.add("scallopy")
    return sorted(path for path in paths if Path(path).is_absolute()), sorted(modules)
