"""Accuracy overall and for each chain length."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from dsrlm.models.base import Model, Prediction
from dsrlm.models.pieces import story_pieces
from dsrlm.tasks.base import Example

BATCH_SIZE = 48


@torch.no_grad()
def predict_all(model: Model, rows: Sequence[Example]) -> list[Prediction]:
    model.eval()
    return [prediction for batch in story_pieces(rows, BATCH_SIZE) for prediction in model.predict(batch)]


def accuracies(split: str, rows: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, float]:
    marks: dict[str, list[bool]] = defaultdict(list)
    for row, prediction in sorted(zip(rows, predictions, strict=True), key=lambda pair: pair[0].k):
        for name in (f"{split}/accuracy", f"{split}/accuracy_k{row.k}"):
            marks[name].append(prediction.label == row.label)
    metrics = {name: sum(right) / len(right) for name, right in marks.items()}
    extracted = [prediction.relations_right for prediction in predictions if prediction.relations_right is not None]
    if extracted and (facts := sum(len(row.facts) for row in rows)):
        metrics[f"{split}/relation_accuracy"] = sum(extracted) / facts
    return metrics
