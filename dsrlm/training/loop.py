"""What a worker does for a job. Everything it needs comes in, and everything it makes goes out, as values."""

import json
import os
import socket
from collections.abc import Callable, Iterator
from pathlib import Path

from dsrlm.config.sections import Config
from dsrlm.config.settings import dump_config, effective, validate
from dsrlm.training import identity
from dsrlm.training.types import TrialResult, TrialSpec
from dsrlm.utils.environment import environment
from dsrlm.utils.errors import DamagedCheckpoint

LOGGED_RULES = 150


def run_training(
    spec: TrialSpec, on_step: Callable[[int, int], None] = lambda done, next_validation: None
) -> Iterator[TrialResult]:
    """One result for each validation; the last one brings the training's files."""
    from dsrlm.models.dsr.model import DsrLm
    from dsrlm.training import checkpoint, folder
    from dsrlm.training.hardware import device_name
    from dsrlm.training.trainer import Trainer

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

    while not trainer.finished:
        on_step(trainer.step, trainer.stops[len(trainer.reports)])
        report = trainer.advance(lambda done: on_step(done, trainer.stops[len(trainer.reports)]))
        model = trainer.model
        rules = model.rules.in_words()[:LOGGED_RULES] if isinstance(model, DsrLm) and trainer.best is report else ()
        if not trainer.finished:
            yield TrialResult("running", report, settings, about, rules, checkpoint.dump(trainer.checkpoint()))
    files = folder.export(trainer, folder.origin(trainer.config, spec.identity, spec.codes))
    if spec.test_set:
        files |= folder.test(trainer.model, spec.test_set, files)
    yield TrialResult("complete", report, settings, about, rules, files=files)


def test_winner(trained: Path, spec: TrialSpec) -> dict[str, bytes]:
    """All the files of a trial's folder, with those that the test adds."""
    from dsrlm.training import folder, integrity

    assert spec.test_set
    # The trainer may have been imported only now, long after the command began.
    identity.check_same_code(identity.running_code(), identity.read_code())
    config = _checked_config(spec)
    run = integrity.read_run(trained) | folder.origin(config, spec.identity, spec.codes)
    names = {integrity.WEIGHTS, "metrics.json", *integrity.RULE_FILES}
    files = {name: (trained / name).read_bytes() for name in names if (trained / name).exists()}
    files |= {"config.yaml": dump_config(config).encode(), "run.json": json.dumps(run).encode()}
    model = folder.with_weights(config, files[integrity.WEIGHTS], spec.dataset)
    return files | folder.test(model, spec.test_set, files)


def _checked_config(spec: TrialSpec) -> Config:
    config = validate(spec.settings)
    if spec.codes:
        identity.check_same_code([*spec.codes.values()][-1], identity.running_code())
    identity.check_unchanged(config, spec.dataset.program, spec.identity)
    return config
