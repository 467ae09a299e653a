"""What a worker does for a job. Everything it needs comes in, and everything it makes goes out, as values."""

import os
import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dsrlm.environment import environment
from dsrlm.settings import Settings, effective, validate
from dsrlm.tasks.base import Dataset, TestSet
from dsrlm.training.progress import Report
from harness.record import RulesInWords, State

LOGGED_RULES = 150


@dataclass(frozen=True)
class Assignment:
    settings: Settings
    dataset: Dataset
    test_set: TestSet | None = None  # never given to a search's trial
    checkpoint: bytes | None = None


@dataclass(frozen=True)
class Outcome:
    state: State
    report: Report | None = None
    settings: Settings = field(default_factory=dict)
    about: dict[str, str] = field(default_factory=dict)
    rules: RulesInWords = ()
    checkpoint: bytes = b""
    files: dict[str, bytes] = field(default_factory=dict)
    note: str = ""


Training = Callable[[Assignment], Iterator[Outcome]]


def run_training(assignment: Assignment) -> Iterator[Outcome]:
    """One outcome for each validation; the last one brings the training's files."""
    from dsrlm.dsr import DsrLm
    from dsrlm.hardware import device_name
    from dsrlm.training import folder
    from dsrlm.training.trainer import Trainer

    trainer = Trainer(validate(assignment.settings), assignment.dataset)
    if assignment.checkpoint:
        trainer.restore(assignment.checkpoint)
    settings = effective(trainer.config)
    about = {
        "host": socket.gethostname(),
        "gpus": os.environ.get("CUDA_VISIBLE_DEVICES", ""),
        "device": device_name(trainer.config),
        "data_checksum": assignment.dataset.checksum,
        **environment(),
    }

    while not trainer.finished:
        report = trainer.advance()
        model = trainer.model
        rules = model.rules.in_words()[:LOGGED_RULES] if isinstance(model, DsrLm) and trainer.best is report else ()
        if not trainer.finished:
            yield Outcome("running", report, settings, about, rules, checkpoint=trainer.checkpoint())
    files = folder.export(trainer)
    if assignment.test_set:
        files |= folder.test(trainer.model, assignment.test_set, files)
    yield Outcome("complete", report, settings, about, rules, files=files)


def test_winner(trained: Path, dataset: Dataset, test_set: TestSet) -> dict[str, bytes]:
    """All the files of a trial's folder, with those that the test adds."""
    from dsrlm.training import folder

    files = {
        file.name: file.read_bytes() for file in trained.iterdir() if not file.name.startswith(("checkpoint", "."))
    }
    return files | folder.test(folder.load_model(trained, dataset), test_set, files)
