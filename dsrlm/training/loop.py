"""The one loop that trains, validates and checkpoints, for `dsrlm.fit` and for a study's workers alike.

All that it needs comes in as values, and all that it makes goes out as values or staged files. Its caller stores them.
"""

import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from dsrlm.config.sections import Config
from dsrlm.config.settings import effective
from dsrlm.plugins.loading import fresh_schema
from dsrlm.training import identity, precision
from dsrlm.training.integrity import WEIGHTS
from dsrlm.training.pacing import Pacer
from dsrlm.training.progress import OnStep
from dsrlm.training.types import TrialResult, TrialSpec
from dsrlm.utils.environment import environment
from dsrlm.utils.errors import DamagedCheckpoint, blaming_plugins
from dsrlm.utils.process import set_environment

if TYPE_CHECKING:
    from dsrlm.training.trainer import Trainer


def run_training(spec: TrialSpec, on_step: OnStep = lambda done, next_validation: None) -> Iterator[TrialResult]:
    """One result for each validation and each checkpoint. The last one brings the training's files.

    A checkpoint is made only when the caller has seen a validation and asks for more, so never for a pruned trial.
    """
    set_environment()
    with blaming_plugins():
        config = _checked_config(spec)
        yield from [_test(config, spec)] if spec.trained else _train(config, spec, on_step)


def _train(config: Config, spec: TrialSpec, on_step: OnStep) -> Iterator[TrialResult]:
    from dsrlm.training import checkpoint, folder
    from dsrlm.training.hardware import device_name
    from dsrlm.training.trainer import Trainer

    if spec.settled_precision:
        precision.check_runs_here(config)
    trainer = Trainer(config, spec.dataset)
    if spec.reports:
        _restore(trainer, spec)
    settings = effective(trainer.config)
    about = {
        "host": socket.gethostname(),
        "gpus": os.environ.get("CUDA_VISIBLE_DEVICES", ""),
        "device": device_name(trainer.config),
        "data_checksum": spec.dataset.checksum,
        **environment(),
    }
    pacer, saved_step = Pacer(spec.checkpoint_seconds), trainer.step

    def save() -> Path | None:
        nonlocal saved_step
        is_new, saved_step = trainer.step > saved_step, trainer.step
        return spec.disk.stage(checkpoint.dump(trainer.checkpoint())) if spec.disk and is_new else None

    while not trainer.finished:
        # Before its first report a training has no identity on record, and so nothing to go on from.
        if not trainer.train(on_step, lambda: bool(trainer.reports) and spec.must_stop()):
            yield TrialResult("stopped", checkpoint=save())
            return
        report = trainer.advance()
        if not trainer.finished:
            yield TrialResult("running", report, settings, about, trainer.best_rules)
            if spec.disk and pacer.is_due(trainer.checkpoint().size, spec.disk):
                with pacer.timing():
                    yield TrialResult("saved", checkpoint=save())
    files = folder.export(trainer, folder.origin(trainer.config, spec.identity, spec.codes), spec.disk)
    if spec.lists_validation:
        files |= folder.validate(trainer.model, spec.dataset.val, files)
    if spec.test_set:
        files |= folder.test(trainer.model, spec.dataset, spec.test_set, files)
    yield TrialResult("complete", trainer.reports[-1], settings, about, trainer.best_rules, files=files)


def _restore(trainer: "Trainer", spec: TrialSpec) -> None:
    from dsrlm.training import checkpoint

    assert spec.disk and spec.checkpoint
    saved = checkpoint.load(spec.disk.read(spec.checkpoint))
    if list(saved.reports) != list(spec.reports):  # whole, but another training's
        raise DamagedCheckpoint
    trainer.restore(saved)


def _test(config: Config, spec: TrialSpec) -> TrialResult:
    """Of a sweep's winner. It gives all the files of the trial's folder, with those that the test adds."""
    from dsrlm.training import folder, loading
    from dsrlm.training.hardware import resolve

    assert spec.disk and spec.test_set
    resolve(config)  # raises for a GPU that cannot be used, which loading would replace with the CPU
    model = loading.with_weights(config, spec.disk.read(spec.disk.folder / WEIGHTS), spec.dataset)
    run = folder.read_json(spec.trained, "run.json") | folder.origin(config, spec.identity, spec.codes)
    files = folder.pack(model, config, spec.trained, run, spec.disk)
    return TrialResult("complete", files=files | folder.test(model, spec.dataset, spec.test_set, files))


def _checked_config(spec: TrialSpec) -> Config:
    config = fresh_schema(spec.plugins).validate(spec.settings)
    if spec.codes:
        identity.check_same_code([*spec.codes.values()][-1], identity.code_of(config))
    identity.check_unchanged(config, spec.dataset.program, spec.identity)
    return config
