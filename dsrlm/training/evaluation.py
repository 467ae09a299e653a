"""A model's predictions on some rows, and their metrics."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from dsrlm.config.registry import Part
from dsrlm.metrics.accuracy import Evaluation
from dsrlm.models.base import Model, Prediction
from dsrlm.models.pieces import story_pieces
from dsrlm.tasks.base import Example

BATCH_SIZE = 96


@torch.no_grad()
def predict_all(model: Model, rows: Sequence[Example]) -> list[Prediction]:
    model.eval()
    predictions = [prediction for batch in story_pieces(rows, BATCH_SIZE) for prediction in model.predict(batch)]
    if len(predictions) != len(rows) or not all(isinstance(getattr(p, "label", None), str) for p in predictions):
        part = model.config.registry.chosen("model", model.config)
        raise part.mistake("must give one dsrlm.Prediction for each row, with a text as its label")
    return predictions


@torch.no_grad()
def measure(
    model: Model, split: str, rows: Sequence[Example], predictions: Sequence[Prediction] | None = None
) -> dict[str, float]:
    """Every registered metric, named as in val/accuracy."""
    evaluation = Evaluation(model.config, model, rows, predictions or predict_all(model, rows))
    metrics: dict[str, float] = {}
    for part in model.config.registry.of("metric"):
        values = part.load()(evaluation)
        for suffix, value in values.items() if isinstance(values, dict) else [("", values)]:
            name = f"{split}/{part.name}" if suffix == "" else f"{split}/{part.name}_{suffix}"
            if name in metrics:
                raise part.mistake(f"gives {name}, as another metric does. Rename it.")
            if value is not None:
                metrics[name] = _as_number(value, part)
    return metrics


def _as_number(value: Any, metric: Part) -> float:
    try:
        if math.isfinite(value):
            return float(value)
    except (TypeError, ValueError, RuntimeError):
        pass
    raise metric.mistake(f"gave {value!r:.100}. It must give a finite number, or None where it has none.")
