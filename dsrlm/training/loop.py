"""The one loop that trains, validates and checkpoints, for `dsrlm.fit` and for a study's workers alike.

All that it needs comes in as values, and all that it makes goes out as values. Its caller stores them.
"""

import os
import socket
from collections.abc import Iterator
from pathlib import Path

from dsrlm.config.sections import Config
from dsrlm.config.settings import effective
from dsrlm.plugins.loading import fresh_schema
from dsrlm.training import identity, integrity
from dsrlm.training.progress import OnStep
from dsrlm.training.types import TrialResult, TrialSpec
from dsrlm.utils.digests import read_code, running_code
from dsrlm.utils.environment import environment
from dsrlm.utils.errors import DamagedCheckpoint, blaming_plugins
from dsrlm.utils.process import set_environment

LOGGED_RULES = 150


def run_training(spec: TrialSpec, on_step: OnStep = lambda done, next_validation: None) -> Iterator[TrialResult]:
    """One result for each validation, with a checkpoint. The last one brings the training's files instead."""
    set_environment()
    from dsrlm.training import checkpoint, folder
    from dsrlm.training.hardware import device_name
    from dsrlm.training.trainer import Trainer

    with blaming_plugins():
        trainer = Trainer(_checked_config(spec), spec.dataset)
        if spec.reports:
            saved = checkpoint.load(spec.checkpoint)
            if list(saved.reports) != list(spec.reports):  # whole, but another training's
                raise DamagedCheckpoint
            trainer.restore(saved)
        settings = effective(trainer.config)
        about = {
            "host": socket.gethostname(),
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES", ""),
            "device": device_name(trainer.config),
            "data_checksum": spec.dataset.checksum,
            **environment(),
        }

        rules = []
        while not trainer.finished:
            report = trainer.advance(on_step)
            rules = trainer.model.learnt_rules()[:LOGGED_RULES] if trainer.best is report else []
            if not trainer.finished:
                yield TrialResult("running", report, settings, about, rules, checkpoint.dump(trainer.checkpoint()))
        files = folder.export(trainer, folder.origin(trainer.config, spec.identity, spec.codes))
        if spec.test_set:
            files |= folder.test(trainer.model, spec.test_set, files)
        yield TrialResult("complete", trainer.reports[-1], settings, about, rules, files=files)


@blaming_plugins()
def test_winner(trained: Path, spec: TrialSpec) -> dict[str, bytes]:
    """All the files of a trial's folder, with those that the test adds."""
    from dsrlm.training import folder, loading

    assert spec.test_set
    # The trainer may have been imported only now, long after the command began.
    identity.check_same_code(running_code(), read_code())
    config = _checked_config(spec)
    run = integrity.read_run(trained) | folder.origin(config, spec.identity, spec.codes)
    files = {name: (trained / name).read_bytes() for name in integrity.stored_files(trained)}
    files = folder.with_run_file(files | folder.definition(config), run | {"files": {}})
    model = loading.with_weights(config, files[integrity.WEIGHTS], spec.dataset)
    return files | folder.test(model, spec.test_set, files)


def _checked_config(spec: TrialSpec) -> Config:
    config = fresh_schema(spec.plugins).validate(spec.settings)
    if spec.codes:
        identity.check_same_code([*spec.codes.values()][-1], identity.code_of(config))
    identity.check_unchanged(config, spec.dataset.program, spec.identity)
    return config
