"""What a training leaves in its folder, and reading it back."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch

from dsrlm.config.sections import Config
from dsrlm.config.settings import dump_config, effective, read_stored_config
from dsrlm.models.base import Model
from dsrlm.models.baselines import build_baseline
from dsrlm.models.dsr.model import DsrLm
from dsrlm.models.dsr.proofs import explain
from dsrlm.tasks import get_task
from dsrlm.tasks.base import Dataset, TestSet, checksum
from dsrlm.training import identity
from dsrlm.training.evaluation import accuracies, predict_all
from dsrlm.training.hardware import device_name, for_evaluation_here, prepare
from dsrlm.training.identity import Code, Identity
from dsrlm.training.integrity import WEIGHTS, file_checksum, read_run
from dsrlm.training.trainer import Trainer
from dsrlm.utils.environment import environment
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import dump_csv

FORMAT_VERSION = 2
EXPLAINED_FAILURES = 6
Files = dict[str, bytes]


def origin(config: Config, inputs: Identity, codes: Mapping[str, Code]) -> dict[str, Any]:
    """The part of run.json that is known from the start. `codes` are all that have worked on it, by their ids."""
    code_id = identity.code_id(identity.running_code())
    return {
        "version": FORMAT_VERSION,
        "settings": effective(config),
        "identity": inputs,
        "code_id": code_id,
        "codes": dict(codes),
    }


def export(trainer: Trainer, origin: Mapping[str, Any]) -> Files:
    """Returns the model to its best validation, and gives the folder's files. No test row is involved."""
    trainer.load_weights(trainer.best_weights.items())
    model, dataset = trainer.model, trainer.dataset
    metrics = {**trainer.best.metrics, **dataset.metrics}
    if dataset.random_val:
        metrics["random_val/accuracy"] = accuracies("", dataset.random_val, predict_all(model, dataset.random_val))[
            "/accuracy"
        ]
    about = {
        **origin,
        "best_step": trainer.best.step,
        "steps": trainer.steps,
        "cpu_seconds": round(trainer.reports[-1].cpu_seconds, 1),
        "data_checksum": dataset.checksum,
        "device": device_name(trainer.config),
        **environment(),
    }
    texts = {"config.yaml": dump_config(trainer.config), "metrics.json": as_json(metrics)}
    if isinstance(model, DsrLm):
        texts["program.dsr"] = dataset.program.text
        texts["rules.csv"] = model.rules.as_csv()
        texts["first_rules.csv"] = model.rules.as_csv(trainer.first_rules)
    files = {name: text.encode() for name, text in texts.items()}
    # Cloned, as safetensors refuses tied weights.
    files[WEIGHTS] = safetensors.torch.save(
        {name: t.to("cpu", copy=True).contiguous() for name, t in model.state_dict().items()}
    )
    return _with_run_file(files, about)


def test(model: Model, test_set: TestSet, files: Mapping[str, bytes]) -> Files:
    """The files that a test adds or changes."""
    rows = test_set.rows
    predictions = predict_all(model, rows)
    pairs = list(zip(rows, predictions, strict=True))
    metrics = {**json.loads(files["metrics.json"]), **accuracies("test", rows, predictions), **test_set.metrics}
    texts = {
        "predictions.csv": dump_csv(
            ("id", "k", "label", "prediction"), [(r.id, r.k, r.label, p.label) for r, p in pairs]
        ),
        "metrics.json": as_json(metrics),
    }
    if isinstance(model, DsrLm):
        wrong = sorted((row for row, prediction in pairs if prediction.label != row.label), key=lambda row: row.k)
        shown = wrong[:: max(1, len(wrong) // EXPLAINED_FAILURES)][:EXPLAINED_FAILURES]
        texts["failures.json"] = as_json(
            [
                {"id": r.id, "k": r.k, "story": r.story.text, "label": r.label, "proof": explain(model, r, 0)}
                for r in shown
            ]
        )
    about = {**json.loads(files["run.json"]), "test_checksum": checksum(rows)}
    return _with_run_file({name: text.encode() for name, text in texts.items()}, about)


def _with_run_file(files: Files, about: Mapping[str, Any]) -> Files:
    checksums = {name: file_checksum(name, content) for name, content in files.items() if name != "config.yaml"}
    return {**files, "run.json": as_json({**about, "files": about.get("files", {}) | checksums}).encode()}


def load_model(folder: Path) -> Model:
    """A trained DSR-LM, which needs none of its training data."""
    if not (folder / WEIGHTS).is_file():
        inside = sorted(
            path.parent for pattern in ("seed-*", "*/seed-*") for path in folder.glob(f"{pattern}/{WEIGHTS}")
        )
        if inside:
            raise UserError(f"{folder} holds {len(inside)} trainings. Give the folder of one, such as {inside[0]}.")
        raise UserError(f"{folder} holds no {WEIGHTS}. Give a training's folder, or a finished sweep's.")
    config, run = read_stored_config(folder), read_run(folder)
    if config.model.kind != "dsr":
        raise UserError(f"{folder} holds a {config.model.kind} baseline, which has no proofs")
    weights = (folder / WEIGHTS).read_bytes()
    if run.get("files", {}).get(WEIGHTS) not in (None, file_checksum(WEIGHTS, weights)):
        raise UserError(f"{folder / WEIGHTS} is damaged. Run the command that trained it again.")
    identity.check_reader(config, run.get("identity", {}))
    return with_weights(config, weights)


def with_weights(config: Config, weights: bytes, dataset: Dataset | None = None) -> Model:
    """A baseline needs its training data."""
    config = for_evaluation_here(config)
    prepare(config)
    if dataset and config.model.kind != "dsr":
        model = build_baseline(config, dataset)
    else:
        model = DsrLm(config, dataset.program if dataset else get_task(config.data.task).program(config.data))
    try:
        model.load_state_dict(safetensors.torch.load(weights))
    except (safetensors.SafetensorError, RuntimeError) as error:
        raise UserError(f"{WEIGHTS} is damaged, or does not fit the config beside it: {error}") from None
    return model.to(config.train.device).eval()


def as_json(content: Any) -> str:
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"
