"""What the trainer asks of any model."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dsrlm.errors import UserError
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


def true_graph(batch: Sequence[Example], program: Program) -> Tensor:
    """[story, subject, object, relation]"""
    size = max(len(example.story.entities) for example in batch)
    graph = torch.zeros(len(batch), size, size, len(program.relations), dtype=torch.float64)
    if not any(example.facts for example in batch):
        raise UserError(f"these settings read the true facts, but story {batch[0].id} has none")
    cells = [
        (row, a, b, program.relations.index(name)) for row, example in enumerate(batch) for a, b, name in example.facts
    ]
    graph[torch.tensor(cells).unbind(1)] = 1
    return graph
