"""What the trained baselines share: one score a label, and cross-entropy."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dsrlm.models.base import Model, Prediction, finite
from dsrlm.models.pieces import story_pieces
from dsrlm.reasoner.recompute import recomputed
from dsrlm.tasks.base import Example


class Classifier(Model):
    def __init__(self, labels: tuple[str, ...], width: int, hidden: int) -> None:
        super().__init__()
        self.labels = labels
        self.output = mlp(width, hidden, len(labels))

    def features(self, batch: Sequence[Example]) -> Tensor:
        raise NotImplementedError

    def losses(self, batch: Sequence[Example]) -> dict[str, tuple[float, Tensor]]:
        parts, device = list(story_pieces(batch)), next(self.parameters()).device
        features = [recomputed(len(parts) > 1, device, self.features, part) for part in parts]
        logits = self.output(torch.cat(features))
        targets = torch.tensor([self.labels.index(row.label) for row in batch], device=logits.device)
        return {"answer": (1.0, nn.functional.cross_entropy(logits, targets))}

    def predict(self, batch: Sequence[Example]) -> list[Prediction]:
        logits = finite(self.output(self.features(batch)))
        return [Prediction(self.labels[number]) for number in logits.argmax(-1).tolist()]


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
