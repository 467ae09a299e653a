"""What a training leaves in its folder, and reading it back."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch

from dsrlm.baselines import build_baseline
from dsrlm.dsr import DsrLm
from dsrlm.environment import environment
from dsrlm.errors import UserError
from dsrlm.explanation import explain
from dsrlm.files import dump_csv
from dsrlm.hardware import device_name, for_evaluation_here, prepare
from dsrlm.model import Model
from dsrlm.settings import FORMAT_VERSION, dump_config, read_stored_config
from dsrlm.tasks import get_task
from dsrlm.tasks.base import Dataset, TestSet, checksum
from dsrlm.training.evaluation import accuracies, predict_all
from dsrlm.training.trainer import Trainer

WEIGHTS = "weights.safetensors"
EXPLAINED_FAILURES = 6
Files = dict[str, bytes]


def export(trainer: Trainer) -> Files:
    """Returns the model to its best validation, and gives the folder's files. No test row is involved."""
    trainer.load_weights(trainer.best_weights.items())
    model, dataset = trainer.model, trainer.dataset
    metrics = {**trainer.best.metrics, **dataset.metrics}
    if dataset.random_val:
        metrics["random_val/accuracy"] = accuracies("", dataset.random_val, predict_all(model, dataset.random_val))[
            "/accuracy"
        ]
    about = {
        "version": FORMAT_VERSION,
        "best_step": trainer.best.step,
        "steps": trainer.steps,
        "cpu_seconds": round(trainer.reports[-1].cpu_seconds, 1),
        "data_checksum": dataset.checksum,
        "device": device_name(trainer.config),
        **environment(),
    }
    texts = {"config.yaml": dump_config(trainer.config), "metrics.json": _json(metrics), "run.json": _json(about)}
    if isinstance(model, DsrLm):
        texts["program.dsr"] = dataset.program.text
        texts["rules.csv"] = model.rules.as_csv()
        texts["first_rules.csv"] = model.rules.as_csv(trainer.first_rules)
    files = {name: text.encode() for name, text in texts.items()}
    # Cloned, as safetensors refuses tied weights.
    files[WEIGHTS] = safetensors.torch.save(
        {name: t.to("cpu", copy=True).contiguous() for name, t in model.state_dict().items()}
    )
    return files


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
        "run.json": _json({**json.loads(files["run.json"]), "test_checksum": checksum(rows)}),
        "metrics.json": _json(metrics),
    }
    if isinstance(model, DsrLm):
        wrong = sorted((row for row, prediction in pairs if prediction.label != row.label), key=lambda row: row.k)
        shown = wrong[:: max(1, len(wrong) // EXPLAINED_FAILURES)][:EXPLAINED_FAILURES]
        texts["failures.json"] = _json(
            [
                {"id": r.id, "k": r.k, "story": r.story.text, "label": r.label, "proof": explain(model, r, 0)}
                for r in shown
            ]
        )
    return {name: text.encode() for name, text in texts.items()}


def load_model(folder: Path, dataset: Dataset | None = None) -> Model:
    """A trained model. DSR-LM needs none of its training data; a baseline does."""
    if not (folder / WEIGHTS).is_file():
        raise UserError(f"{folder} holds no {WEIGHTS}. Give a training's folder, or a finished sweep's.")
    config = for_evaluation_here(read_stored_config(folder))
    prepare(config)
    if config.model.kind == "dsr":
        model: Model = DsrLm(config, get_task(config.data.task).program(config.data))
    elif dataset:
        model = build_baseline(config, dataset)
    else:
        raise UserError(f"{folder} holds a {config.model.kind} baseline, which has no proofs")
    try:
        model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
    except (safetensors.SafetensorError, RuntimeError) as error:
        raise UserError(f"{folder / WEIGHTS} is damaged, or does not fit the config beside it: {error}") from None
    return model.to(config.train.device).eval()


def _json(content: Any) -> str:
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"
