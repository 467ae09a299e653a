"""Runs a plan in a folder. Starting, resuming and extending are all this one path."""

import contextlib
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from dsrlm.config.settings import TRAINER_PATH_KEYS, effective
from dsrlm.training import identity
from dsrlm.training.loop import run_training
from dsrlm.utils.command import this_command
from dsrlm.utils.environment import environment
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import sole_writer
from harness.console import announce, live_table, say
from harness.driver import results
from harness.options import Options
from harness.record.storage import JOURNAL, Record
from harness.record.types import Metadata, Training
from harness.spec.plan import Plan
from harness.spec.resources import Capacity, this_machine
from harness.study import comparability
from harness.study.comparability import Inputs
from harness.study.controller import Controller
from harness.tracking.mirror import Mirror
from harness.tune import cluster


class Study(NamedTuple):
    plan: Plan
    record: Record


def run_study(
    make_plan: Callable[[Capacity], Plan],
    options: Options,
    training: Training = run_training,
    conclude: Callable[[Record, Inputs], None] = results.conclude,
) -> Study | None:
    """None for a dry run."""
    identity.running_code()  # before anyone can edit it
    address = options.address
    with contextlib.ExitStack() as stack:
        ray_session = contextlib.ExitStack()
        stack.callback(ray_session.close)
        if address and not options.dry_run:
            capacity = ray_session.enter_context(cluster.connect(address))
        else:
            # A dry run does not ask a cluster what it has, so it assumes enough.
            capacity = [this_machine()._replace(cpus=1024, gpus=1) if address else this_machine()]
        plan = make_plan(capacity)
        folder = _folder(plan, options.out)
        inputs = Inputs(say if options.dry_run else None)
        arms = {arm.name: comparability.describe(plan, arm, inputs) for arm in plan.arms}
        comparability.check_pruner(plan)
        notes = _data_notes(plan, inputs)
        announce(plan, folder, None if address and options.dry_run else capacity, notes)

        if not options.dry_run:
            stack.enter_context(sole_writer(folder))
        record = Record(folder, Metadata(id=uuid.uuid4().hex, kind=plan.kind, name=plan.name, started=time.time()))
        if record.rebuilt:
            say(f"The record is missing or damaged, and is rebuilt from {JOURNAL}.")
        comparability.adopt(record, plan, inputs, arms)
        controller = Controller(plan, record, inputs, say)
        # A finished study only gets its report and MLflow's runs again, which any code may do.
        if controller.demand() or results.awaits_test(record):
            comparability.adopt_code(record, options.accept_changed_code)
            _note_command(record, plan, inputs)
        if options.dry_run:
            return None

        record.update(data_notes=notes)
        record.start_writing()
        controller.tidy()
        stack.enter_context(Mirror(record, say))
        record.update(concluded=None)
        with ray_session, live_table(plan, record) as controller.on_change:
            try:
                if controller.demand():
                    if address:
                        cluster.check_nodes(*_needs(plan))
                    else:
                        ray_session.enter_context(cluster.connect(None))
                    from harness.tune import run as runner  # imports Ray, which `connect` has to prepare

                    runner.run(controller, training)
            finally:
                controller.save_clock()
            controller.close()
        if controller.out_of_time():
            say(f"search.hours is used up, after {len(record.select('trial'))} trials. Raise it to go on.")
        conclude(record, inputs)
        return Study(plan, record)


def _folder(plan: Plan, out: Path | None) -> Path:
    folder = (out or Path("runs") / "".join(c if c.isalnum() or c in "-_" else "_" for c in plan.name)).resolve()
    if not Record.exists(folder) and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise UserError(f"{folder} holds other files. Choose a new or empty --out.")
    return folder


def _data_notes(plan: Plan, inputs: Inputs) -> list[str]:
    loaded = map(inputs.load, dict.fromkeys(arm.configs[0].data for arm in plan.arms))
    return list(dict.fromkeys(note for dataset, test_set, _ in loaded for note in (*dataset.notes, *test_set.notes)))


def _note_command(record: Record, plan: Plan, inputs: Inputs) -> None:
    config = plan.arms[0].configs[0]
    record.update(
        without_gpu=plan.without_gpu,
        resources=plan.resources._asdict(),
        command=this_command(),
        environment=environment(),
        validation_rows=len(inputs.load(config.data).dataset.val),
        published=record.metadata.published or results.published_beside(effective(config)),
    )


def _needs(plan: Plan) -> tuple[list[str], list[str]]:
    settings = [effective(config) for arm in plan.arms for config in arm.configs]
    paths = {own[key] for own in settings for key in TRAINER_PATH_KEYS if own.get(key) and Path(own[key]).is_absolute()}
    return sorted(paths), ["scallopy"] * any(own.get("reasoner.engine") == "scallop" for own in settings)
