"""What the trained baselines share: one score a label, and cross-entropy."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dsrlm.config.sections import Config
from dsrlm.models.base import Model, Prediction, finite
from dsrlm.models.pieces import story_pieces
from dsrlm.reasoner.recompute import recomputed
from dsrlm.tasks.base import Dataset, Example
from dsrlm.utils.device import upload


class Classifier(Model):
    def __init__(self, config: Config, dataset: Dataset, width: int) -> None:
        super().__init__(config, dataset)
        self.output = mlp(width, config.model.hidden, len(self.labels))

    @abstractmethod
    def features(self, batch: Sequence[Example]) -> Tensor:
        """[row, width]"""

    def losses(self, batch: Sequence[Example]) -> dict[str, Tensor]:
        parts, device = list(story_pieces(batch)), next(self.parameters()).device
        features = [recomputed(len(parts) > 1, device, self.features, part) for part in parts]
        logits = self.output(torch.cat(features))
        targets = upload([self.labels.index(row.label) for row in batch], logits.device)
        return {"answer": nn.functional.cross_entropy(logits, targets)}

    def predict(self, batch: Sequence[Example]) -> list[Prediction]:
        logits = finite(self.output(self.features(batch)))
        numbers, probabilities = logits.argmax(-1).tolist(), logits.softmax(-1).amax(-1).tolist()
        return [Prediction(self.labels[number], p) for number, p in zip(numbers, probabilities, strict=True)]


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
