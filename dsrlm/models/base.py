"""What the trainer asks of any model."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dsrlm.reasoner.program import Program
from dsrlm.tasks.base import Example

NO_ANSWER = "none"


class Prediction(NamedTuple):
    label: str
    relations_right: int | None = None  # of the story's true facts, for a model that extracts them


class Model(nn.Module):
    def losses(self, batch: Sequence[Example]) -> dict[str, tuple[float, Tensor]]:
        """Each term's weight and value. A model with nothing to learn has none."""
        return {}

    def predict(self, batch: Sequence[Example]) -> list[Prediction]:
        raise NotImplementedError


def finite(outputs: Tensor) -> Tensor:
    """Huge weights are finite while their products are not, and the likeliest of NaNs would pass for an answer."""
    if not outputs.isfinite().all():
        raise FloatingPointError("the model's output is not finite")
    return outputs


def true_graph(batch: Sequence[Example], program: Program) -> Tensor:
    """[story, subject, object, relation], all zero for a story that lists no facts."""
    size = max(len(example.story.entities) for example in batch)
    graph = torch.zeros(len(batch), size, size, len(program.relations), dtype=torch.float64)
    cells = [(row, a, b, program.numbers[name]) for row, example in enumerate(batch) for a, b, name in example.facts]
    graph[torch.tensor(cells, dtype=torch.long).reshape(-1, 4).unbind(1)] = 1
    return graph
