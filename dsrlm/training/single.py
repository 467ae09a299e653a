"""One training in a folder of its own, without Ray. Starting and resuming are the same path."""

from collections.abc import Callable
from pathlib import Path

from rich.progress import Progress

from dsrlm.config.sections import Config
from dsrlm.config.settings import Settings, differences, dump_config, effective, flatten
from dsrlm.models.dsr.limits import check_fits
from dsrlm.tasks import get_task
from dsrlm.tasks.base import Dataset, TestSet, checksum
from dsrlm.training import checkpoint, folder, format_1, identity
from dsrlm.training.hardware import resolve
from dsrlm.training.identity import Code, Identity
from dsrlm.training.integrity import WEIGHTS, damage, read_metrics, read_run
from dsrlm.training.trainer import Trainer
from dsrlm.utils.errors import DamagedCheckpoint, UserError
from dsrlm.utils.files import read_mapping, sole_writer, write_atomically, write_files

CHECKPOINT = "checkpoint.safetensors"


def train(
    config: Config, out: Path, accept_changed_code: bool = False, say: Callable[[str], object] = print
) -> dict[str, float]:
    config = resolve(config)
    task = get_task(config.data.task)
    dataset = task.dataset(config.data)
    test_set = task.test_set(config.data, dataset)
    check_fits(config, dataset, test_set.rows)
    for note in (*dataset.notes, *test_set.notes):
        say(note)
    inputs = identity.of_rows(dataset, test_set.rows) | identity.of_files(config, dataset.program)
    codes = {identity.code_id(identity.running_code()): identity.running_code()}

    with sole_writer(out):
        if not _is_ours(out):
            raise UserError(f"{out} holds other files. Choose a new or empty --out.")
        finished = (out / "metrics.json").exists()
        saved = None if finished else _read_checkpoint(out, say)
        if finished or saved or "test_checksum" in read_run(out):
            _check_same_training(out, config, inputs, dataset, test_set, saved)
        if finished:
            if not (fault := damage(out, tested=True, with_weights=True)):
                (out / CHECKPOINT).unlink(missing_ok=True)
                return read_metrics(out)
            say(f"In {out}, {fault}, so the training starts again.")
        trainer = Trainer(config, dataset)
        if saved:
            earlier: dict[str, Code] = read_run(out).get("codes", {format_1.CODE_ID: {}})
            identity.check_code(out, earlier[read_run(out).get("code_id", format_1.CODE_ID)], accept_changed_code)
            try:
                trainer.restore(saved)
                codes = earlier | codes
            except DamagedCheckpoint:
                say(f"The checkpoint in {out} does not fit this code, so the training starts again.")
        if not trainer.reports:  # what an earlier training left must not pass for this one's
            for name in ("metrics.json", CHECKPOINT):
                (out / name).unlink(missing_ok=True)

        origin = folder.origin(config, inputs, codes)
        write_atomically(out / "run.json", folder.as_json(origin))
        write_atomically(out / "config.yaml", dump_config(config))
        _advance_to_end(trainer, out / CHECKPOINT)
        files = folder.export(trainer, origin)
        write_files(out, files | folder.test(trainer.model, test_set, files))
        (out / CHECKPOINT).unlink(missing_ok=True)
    if len(codes) > 1:
        say(f"It was trained with several versions of the code, in this order: {', '.join(codes)}.")
    return read_metrics(out)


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
        saved = checkpoint.load((out / CHECKPOINT).read_bytes())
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


def _check_same_training(
    out: Path,
    config: Config,
    inputs: Identity,
    dataset: Dataset,
    test_set: TestSet,
    saved: checkpoint.Checkpoint | None,
) -> None:
    run = read_run(out)
    stored = run.get("identity", {})
    if saved:  # it has not been tested yet
        stored.pop(identity.TEST_ROWS, None)
    changes = differences(_stored_settings(out), effective(config)) + identity.changes(stored, inputs)
    if not stored:
        changes += format_1.other_files(_stored_settings(out), effective(config))
        data_checksum = saved.format_1_data_checksum if saved else run.get("data_checksum")
        if data_checksum and data_checksum not in format_1.data_checksums(dataset, [out / "program.dsr"]):
            changes.append(format_1.DATA_CHANGED)
        if run.get("test_checksum") not in (None, checksum(test_set.rows)):
            changes.append(f"{identity.TEST_ROWS} changed")
    if changes:
        raise UserError("\n  ".join([f"{out} holds another training. Undo this, or choose another --out:", *changes]))


def _advance_to_end(trainer: Trainer, path: Path) -> None:
    with Progress(transient=True) as progress:
        bar = progress.add_task("Training", total=trainer.steps, completed=trainer.step)
        while not trainer.finished:
            try:
                report = trainer.advance(lambda step: progress.update(bar, completed=step))
            except FloatingPointError:
                path.unlink(missing_ok=True)  # it leads nowhere, and would tie the folder to these settings
                raise
            write_atomically(path, checkpoint.dump(trainer.checkpoint()))
            progress.print(f"step {report.step} of {trainer.steps}: val/accuracy {report.score:.4f}")
