"""The files that a training leaves in its folder."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dsrlm.config.sections import Config
from dsrlm.config.settings import dump_config, effective
from dsrlm.models.base import Model, Prediction
from dsrlm.tasks.base import Dataset, Example, TestSet, checksum
from dsrlm.tasks.overlap import fingerprints
from dsrlm.training import tensor_stream
from dsrlm.training.disk import Disk, Files
from dsrlm.training.evaluation import measure, predict_all
from dsrlm.training.hardware import device_name
from dsrlm.training.identity import Identity, code_of
from dsrlm.training.integrity import NAMES, PLUGIN_FOLDER, SEEN_ROWS, VAL_PREDICTIONS, WEIGHTS, file_checksum
from dsrlm.training.trainer import Trainer
from dsrlm.utils.digests import Code, code_id
from dsrlm.utils.environment import environment
from dsrlm.utils.files import dump_csv

FORMAT_VERSION = 2
EXPLAINED_FAILURES = 6


def origin(config: Config, inputs: Identity, codes: Mapping[str, Code]) -> dict[str, Any]:
    """The part of run.json that is known from the start. `codes` are all that have worked on it, by their ids."""
    return {
        "version": FORMAT_VERSION,
        "settings": effective(config),
        "plugin_modules": config.registry.source.modules,
        "plugin_programs": dict(config.registry.source.programs),
        "identity": inputs,
        "code_id": code_id(code_of(config)),
        "codes": dict(codes),
    }


def export(trainer: Trainer, origin: Mapping[str, Any], disk: Disk | None = None) -> Files:
    """Returns the model to its best validation, and gives the folder's files. No test row is involved."""
    trainer.load_weights(trainer.best_weights.items())
    model, dataset = trainer.model, trainer.dataset
    metrics = {**trainer.best.metrics, **dataset.metrics}
    if dataset.random_val:
        metrics["random_val/accuracy"] = measure(model, "random_val", dataset.random_val)["random_val/accuracy"]
    about = {
        **origin,
        "best_step": trainer.best.step,
        "steps": trainer.steps,
        "cpu_seconds": round(trainer.reports[-1].cpu_seconds, 1),
        "data_checksum": dataset.checksum,
        "device": device_name(trainer.config),
        **environment(),
    }
    texts = {**model.extra_files(), "metrics.json": as_json(metrics)}
    if dataset.names:
        texts[NAMES] = as_json(dataset.names.model_dump())
    return pack(model, trainer.config, {name: text.encode() for name, text in texts.items()}, about, disk)


def pack(model: Model, config: Config, files: Files, about: Mapping[str, Any], disk: Disk | None) -> Files:
    """Adds the weights, the config, a copy of its plugins' source, and run.json."""
    checksums = {WEIGHTS: 0}

    def weights() -> Iterator[bytes | memoryview]:
        for piece in tensor_stream.dump(model.state_dict()):
            checksums[WEIGHTS] = zlib.crc32(piece, checksums[WEIGHTS])
            yield piece

    files = {name: content for name, content in files.items() if name != "run.json"}
    files |= {PLUGIN_FOLDER + file.name: file.text.encode() for file in config.registry.source.files}
    files["config.yaml"] = dump_config(config).encode()
    files[WEIGHTS] = disk.stage(weights()) if disk else b"".join(weights())
    return _with_run_file(files, {**about, "files": checksums})


def validate(model: Model, rows: Sequence[Example], files: Files) -> Files:
    """The files that the answers to the validation rows add or change."""
    answers = _answers(rows, predict_all(model, rows))
    return _with_run_file({VAL_PREDICTIONS: answers.encode()}, read_json(files, "run.json"))


def test(model: Model, dataset: Dataset, test_set: TestSet, files: Files) -> Files:
    """The files that a test adds or changes."""
    rows = test_set.rows
    predictions = predict_all(model, rows)
    pairs = list(zip(rows, predictions, strict=True))
    metrics = {**read_json(files, "metrics.json"), **measure(model, "test", rows, predictions), **test_set.metrics}
    texts = {"predictions.csv": _answers(rows, predictions), "metrics.json": as_json(metrics)}
    # By these, a later evaluation can tell the rows that the model has seen.
    seen = {"train": fingerprints(dataset.train), "val": fingerprints(dataset.val)}
    texts[SEEN_ROWS] = json.dumps({split: sorted(key.hex() for key in keys) for split, keys in seen.items()})
    if model.has_proofs:
        wrong = sorted((row for row, prediction in pairs if prediction.label != row.label), key=lambda row: row.length)
        shown = wrong[:: max(1, len(wrong) // EXPLAINED_FAILURES)][:EXPLAINED_FAILURES]
        proofs = [model.explain([row], show_guess=True)[0].text for row in shown]
        texts["failures.json"] = as_json(
            [
                {"id": row.id, "k": row.k, "story": row.story.text, "label": row.label, "proof": proof}
                for row, proof in zip(shown, proofs, strict=True)
            ]
        )
    about = {**read_json(files, "run.json"), "test_checksum": checksum(rows)}
    return _with_run_file({name: text.encode() for name, text in texts.items()}, about)


def read_json(files: Files, name: str) -> dict[str, Any]:
    content = files[name]
    assert isinstance(content, bytes), "only the weights are staged"
    return dict(json.loads(content))


def _answers(rows: Sequence[Example], predictions: Sequence[Prediction]) -> str:
    cells = [(row.id, row.k, row.label, answer.label) for row, answer in zip(rows, predictions, strict=True)]
    return dump_csv(("id", "k", "label", "prediction"), cells)


def _with_run_file(files: Files, about: Mapping[str, Any]) -> Files:
    small = {name: content for name, content in files.items() if isinstance(content, bytes) and name != "config.yaml"}
    checksums = {name: file_checksum(name, [content]) for name, content in small.items()}
    return {**files, "run.json": as_json({**about, "files": about.get("files", {}) | checksums}).encode()}


def as_json(content: Any) -> str:
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"
