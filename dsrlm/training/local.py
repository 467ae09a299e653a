"""One training in a folder of its own, without Ray. Starting and resuming are the same path."""

import contextlib
import functools
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from dsrlm.config.sections import Config
from dsrlm.config.settings import Settings, differences, dump_config, effective, flatten, plugin_differences
from dsrlm.tasks.base import checksum
from dsrlm.training import checkpoint, data, folder, format_1, identity, pacing
from dsrlm.training.disk import Disk, commit, read_pieces
from dsrlm.training.integrity import WEIGHTS, damage, read_run
from dsrlm.training.interruption import deferring_signals
from dsrlm.training.loop import run_training
from dsrlm.training.progress import total_steps, validation_steps
from dsrlm.training.types import TrialSpec
from dsrlm.training.watch import Watch
from dsrlm.utils import heartbeat
from dsrlm.utils.digests import Code, code_id
from dsrlm.utils.errors import DamagedCheckpoint, UserError
from dsrlm.utils.files import read_mapping, sole_writer, write_atomically

CHECKPOINT = "checkpoint.safetensors"


def train(config: Config, out: Path, accept_changed_code: bool, watch: Watch) -> None:
    """`config` has no `auto` left. Afterwards `out` holds its finished and tested training."""
    say = watch.say
    dataset, test_set, rows = data.load(config)
    data.check_fits(config, dataset, test_set.rows)
    for note in (*dataset.notes, *test_set.notes):
        say(note)
    code = identity.code_of(config)
    inputs = rows | identity.of_files(config, dataset.program)
    new = TrialSpec(effective(config), dataset, test_set, inputs, {code_id(code): code}, plugins=config.registry.source)
    new = replace(new, disk=Disk(out), checkpoint_seconds=pacing.chosen_seconds())

    with sole_writer(out):
        if not _is_ours(out):
            raise UserError(f"{out} holds other files. Choose a new or empty --out.")
        finished = (out / "metrics.json").exists()
        saved = None if finished else _read_checkpoint(out, say)
        if finished or saved or "test_checksum" in read_run(out):
            _check_same_training(out, config, new, saved)
        if saved or (finished and read_run(out) and identity.plugins_differ(_stored_code(out), code)):
            identity.check_code(out, _stored_code(out), code, accept_changed_code)
        if finished:
            if not (fault := damage(out, tested=True, with_weights=True)):
                (out / CHECKPOINT).unlink(missing_ok=True)
                return
            say(f"In {out}, {fault}, so the training starts again.")
        if saved:
            earlier = read_run(out).get("codes", {format_1.CODE_ID: {}})
            codes = {name: stored for name, stored in earlier.items() if stored != code} | {code_id(code): code}
            resumed = replace(new, codes=codes, reports=saved.reports, checkpoint=out / CHECKPOINT)
            with contextlib.suppress(DamagedCheckpoint):
                return _run(config, resumed, out, watch)
            say(f"The checkpoint in {out} does not fit this code, so the training starts again.")
        for name in ("metrics.json", CHECKPOINT):  # what an earlier training left must not pass for this one's
            (out / name).unlink(missing_ok=True)
        _run(config, new, out, watch)


def _run(config: Config, spec: TrialSpec, out: Path, watch: Watch) -> None:
    write_atomically(out / "run.json", folder.as_json(folder.origin(config, spec.identity, spec.codes)))
    write_atomically(out / "config.yaml", dump_config(config))
    rows = len(spec.dataset.train)
    watch.begin(validation_steps(config.train, rows) if total_steps(config, rows) else [0], spec.reports)
    try:
        with heartbeat.beating(out, lambda: watch.position._asdict()):
            _train(spec, out, watch)
    except FloatingPointError:
        (out / CHECKPOINT).unlink(missing_ok=True)  # it leads nowhere, and would tie the folder to these settings
        raise
    for name in (CHECKPOINT, heartbeat.FILE):  # metrics.json now tells that it has finished
        (out / name).unlink(missing_ok=True)
    if len(spec.codes) > 1:
        watch.say(f"It was trained with several versions of the code, in this order: {', '.join(spec.codes)}.")


def _train(spec: TrialSpec, out: Path, watch: Watch) -> None:
    interrupted = threading.Event()
    with contextlib.ExitStack() as stack:
        # Until its first report it has nothing to save, and a signal need not wait.
        defer_signals = functools.cache(lambda: stack.enter_context(deferring_signals(interrupted)))
        if spec.reports:
            defer_signals()
        for result in run_training(replace(spec, must_stop=interrupted.is_set), watch.stepped):
            commit(out, {CHECKPOINT: result.checkpoint} if result.checkpoint else result.files)
            if result.report:
                defer_signals()
                watch.validated(result.report)
    if interrupted.is_set():  # and the caller's own handler has not raised
        raise KeyboardInterrupt


def _stored_code(out: Path) -> Code:
    """The last that worked on it. Format 1 recorded none."""
    run = read_run(out)
    return dict(run.get("codes", {}).get(run.get("code_id"), {}))


def _is_ours(out: Path) -> bool:
    """Empty, or a training's. A project's folder has a config.yaml too, and must never be written over."""
    names = {file.name for file in out.glob("[!.]*")}
    if not names or read_run(out).keys() & {"identity", "data_checksum"}:
        return True
    written_by_us = {"version", "train.threads"} <= _stored_settings(out).keys()
    return written_by_us and (names <= {"config.yaml", "run.json"} or bool(names & {CHECKPOINT, WEIGHTS}))


def _read_checkpoint(out: Path, say: Callable[[str], object]) -> checkpoint.Checkpoint | None:
    if not (out / CHECKPOINT).exists():
        if (out / "config.yaml").exists():
            say(f"{out} holds no checkpoint, so the training starts again.")
        return None
    try:
        saved = checkpoint.load(read_pieces(out / CHECKPOINT))._replace(parts={})  # the training reads them again
        # Without these two, nothing tells what it was trained on.
        if _stored_settings(out) and (saved.format_1_data_checksum or "identity" in read_run(out)):
            return saved
    except DamagedCheckpoint:
        pass
    say(f"The checkpoint in {out}, or a file beside it, is damaged, so the training starts again.")
    return None


def _stored_settings(out: Path) -> Settings:
    """From run.json where it has them, as a user may have edited config.yaml."""
    try:
        return read_run(out).get("settings") or flatten(read_mapping(out / "config.yaml"))
    except UserError:
        return {}


def _check_same_training(out: Path, config: Config, new: TrialSpec, saved: checkpoint.Checkpoint | None) -> None:
    assert new.test_set
    run, settings = read_run(out), _stored_settings(out)
    stored = run.get("identity", {})
    if saved:  # it has not been tested yet
        stored.pop(identity.TEST_ROWS, None)
    changes = differences(settings, new.settings) + plugin_differences(settings, new.settings, config.registry)
    changes += identity.changes(stored, new.identity)
    if not stored:
        changes += format_1.other_files(settings, new.settings)
        data_checksum = saved.format_1_data_checksum if saved else run.get("data_checksum")
        if data_checksum and data_checksum not in format_1.data_checksums(new.dataset, [out / "program.dsr"]):
            changes.append(format_1.DATA_CHANGED)
        if run.get("test_checksum") not in (None, checksum(new.test_set.rows)):
            changes.append(f"{identity.TEST_ROWS} changed")
    if changes:
        raise UserError("\n  ".join([f"{out} holds another training. Undo this, or choose another --out:", *changes]))
