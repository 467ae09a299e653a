"""Carries out a plan in a folder. Starting, resuming and extending are all this one path."""

import contextlib
import hashlib
import json
import signal
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dsrlm.config import Config
from dsrlm.environment import environment
from dsrlm.errors import UserError, this_command
from dsrlm.files import sole_writer
from dsrlm.settings import TRAINER_PATH_KEYS, Settings, differences, effective
from dsrlm.tasks import get_task
from dsrlm.tasks.base import checksum
from harness import data, results
from harness.console import announce, live_table, say
from harness.execution import cluster
from harness.execution.capacity import Capacity, this_machine
from harness.execution.training import Training, run_training
from harness.plan import Arm, Plan
from harness.record import FILE, Record
from harness.schedule import Schedule
from harness.search.space import corners
from harness.tracking.mirror import Mirror


def carry_out(
    make_plan: Callable[[Capacity], Plan],
    out: Path | None,
    address: str | None,
    dry_run: bool,
    training: Training = run_training,
    conclude: Callable[[Plan, Record], None] = results.conclude,
) -> Record | None:
    with _interruptible(), contextlib.ExitStack() as stack:
        ray_session = contextlib.ExitStack()
        stack.callback(ray_session.close)
        if address and not dry_run:
            capacity = ray_session.enter_context(cluster.connect(address))
        else:
            # A dry run does not ask a cluster what it has, so it assumes enough.
            capacity = [this_machine()._replace(cpus=1024, gpus=1) if address else this_machine()]
        plan = make_plan(capacity)
        folder = (out or Path("runs") / "".join(c if c.isalnum() or c in "-_" else "_" for c in plan.name)).resolve()
        announce(plan, folder, None if address and dry_run else capacity)
        signatures = {arm.name: _signature(plan, arm) for arm in plan.arms}
        if (folder / FILE).exists():
            _check_unchanged(Record(folder, create=True), plan, signatures)
        elif folder.exists() and any(not file.name.startswith(".") for file in folder.iterdir()):
            raise UserError(f"{folder} holds other files. Choose a new or empty --out.")
        if dry_run:
            return None

        stack.enter_context(sole_writer(folder))
        record = Record(folder, create=True)
        _check_unchanged(record, plan, signatures)
        _describe(record, plan, signatures)
        stack.enter_context(Mirror(record, say))
        record.note("concluded", None)
        with ray_session, live_table(plan, record) as show:
            schedule = Schedule(plan, record, show)
            try:
                if schedule.demand():
                    if address:
                        cluster.check_nodes(*_needs(plan))
                    else:
                        ray_session.enter_context(cluster.connect(None))
                    from harness.execution import runner  # imports Ray, which `connect` has to prepare

                    runner.run(schedule, training)
            finally:
                schedule.save_clock()
            schedule.close()
        if schedule.out_of_time():
            say(f"search.hours is used up, after {len(record.select('trial'))} trials. Raise it to run more.")
        conclude(plan, record)
        return record


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """SIGTERM acts as Ctrl-C does. A second signal does not cut the clean-up short."""

    def interrupt(*_: object) -> None:
        for number in earlier:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    earlier = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _configs(arm: Arm) -> list[Config]:
    return [arm.config(point) for point in corners(arm.space)]


def _signature(plan: Plan, arm: Arm) -> Settings:
    """Loads the arm's data, so that a faulty file stops the command before any trial."""
    configs = _configs(arm)
    sources = list(dict.fromkeys(config.data for config in configs))
    signature = plan.signature(arm)
    signature["data checksum"] = " ".join(data.dataset(source).checksum[:16] for source in sources)
    signature["test checksum"] = " ".join(checksum(data.test_set(source).rows)[:16] for source in sources)
    for path in {path for config in configs for path in (config.rules.file, config.model.vectors) if path}:
        with open(path, "rb") as file:
            signature[f"checksum of {Path(path).name}"] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return signature


def _check_unchanged(record: Record, plan: Plan, signatures: dict[str, Settings]) -> None:
    if "study" in record.facts and record.facts["study"]["kind"] != plan.kind:
        raise UserError(f"{record.folder} holds a {record.facts['study']['kind']}. Choose another --out.")
    for name, stored in record.facts.get("arms", {}).items():
        if name in signatures and (changes := differences(stored["signature"], signatures[name])):
            what = f"the arm {name}" if plan.kind == "ablation" else "this run"
            raise UserError(
                f"{record.folder} has other settings for {what}. Undo the change, or choose another --out:\n{changes}"
            )


def _describe(record: Record, plan: Plan, signatures: dict[str, Settings]) -> None:
    """All that MLflow and the report need, so that neither reads the spec."""
    arms = {
        arm.name: {
            "signature": signatures[arm.name],
            "own": arm.own,
            "space": {key: vars(d) for key, d in arm.space.items()},
        }
        for arm in plan.arms
    }
    record.note("arms", json.loads(json.dumps({**record.facts.get("arms", {}), **arms})))
    config = plan.arms[0].first_config
    reads_text = effective(config).get("model.backbone", "none") != "none"
    study: dict[str, Any] = record.facts.get("study") or {"id": uuid.uuid4().hex, "started": time.time()}
    record.note(
        "study",
        study
        | {
            "kind": plan.kind,
            "name": study.get("name", plan.name),
            "without_gpu": plan.without_gpu,
            "resources": plan.share._asdict(),
            "command": this_command(),
            "environment": environment(),
            "validation_rows": len(data.dataset(config.data).val),
            "published": get_task(config.data.task).published(config.data, reads_text),
        },
    )


def _needs(plan: Plan) -> tuple[list[str], list[str]]:
    settings = [effective(config) for arm in plan.arms for config in _configs(arm)]
    paths = {own[key] for own in settings for key in TRAINER_PATH_KEYS if own.get(key) and Path(own[key]).is_absolute()}
    return sorted(paths), ["scallopy"] * any(own.get("reasoner.engine") == "scallop" for own in settings)
