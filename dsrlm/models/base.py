"""What the trainer and the harness ask of any model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dsrlm.config.sections import Config
from dsrlm.models.encoders import Encoder
from dsrlm.reasoner.program import Program
from dsrlm.tasks.base import Dataset, Example
from dsrlm.utils.device import upload

NO_ANSWER = "none"


class Prediction(NamedTuple):
    label: str
    probability: float | None = None  # of that label, where the model has one
    relations_right: int | None = None  # of the story's true facts, for a model that extracts them


@dataclass(frozen=True)
class Answer:
    """To one question. As text, it is what `python -m dsrlm.predict` prints."""

    relation: str  # the likeliest label; "true" or "false" where the question was whether a relation holds
    probability: float | None
    proof: str | None  # None if the model gives none, or its best has a step so weak that the answer is a guess
    entities: tuple[str, ...]
    text: str
    id: str = ""  # of its row, in a file

    def __str__(self) -> str:
        return self.text


class ParameterGroups(NamedTuple):
    """What learns, by its learning rate."""

    encoder: list[nn.Parameter]
    head: list[nn.Parameter]
    rules: list[nn.Parameter]


class Model(nn.Module, ABC):
    """A subclass gives `predict`, and `losses` if it learns."""

    has_proofs = False
    needs_training_rows = True  # to be built again, as for a vocabulary or the labels. It is not inherited
    step_number, steps = 0, 0  # in training: the step that is being taken, from 0, and how many there are

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__()
        self.config, self.program, self.labels = config, dataset.program, dataset.labels

    @abstractmethod
    def predict(self, batch: Sequence[Example]) -> list[Prediction]:
        """One for each row."""

    def losses(self, batch: Sequence[Example]) -> dict[str, Tensor]:
        """The terms that the trainer adds up. A registered loss has its weight; any other has the weight 1."""
        return {}

    def initialise(self) -> None:
        """Called before a training, and not when a trained model is loaded."""

    def parameter_groups(self) -> ParameterGroups:
        encoders = [module for module in self.modules() if isinstance(module, Encoder)]
        encoder = [p for module in encoders for p in module.parameters() if p.requires_grad]
        taken = set(encoder)
        return ParameterGroups(encoder, [p for p in self.parameters() if p.requires_grad and p not in taken], [])

    def after_step(self) -> None:
        """The place to bring weights back into their range."""

    def learnt_rules(self) -> list[tuple[str, float]]:
        """Each in words with its weight, the heaviest first."""
        return []

    def extra_files(self) -> dict[str, str]:
        """Further files for the training's folder, by name."""
        return {}

    def explain(self, batch: Sequence[Example], show_guess: bool = False) -> list[Answer]:
        """One for each row. With `show_guess`, a proof is given however weak it is."""
        return [_in_words(row, prediction) for row, prediction in zip(batch, self.predict(batch), strict=True)]


def _in_words(example: Example, prediction: Prediction) -> Answer:
    subject, obj = example.queried_names
    text = f"{obj} is {subject}'s {prediction.label}"
    if example.hypothesis:
        text = f"{example.hypothesis}({subject}, {obj}) is {prediction.label}"
    if prediction.probability is not None:
        text += f" (probability {prediction.probability:.3g})"
    return Answer(prediction.label, prediction.probability, None, example.story.entities, text, example.id)


def finite(outputs: Tensor) -> Tensor:
    """Huge weights are finite while their products are not, and the likeliest of NaNs would pass for an answer."""
    if not outputs.isfinite().all():
        raise FloatingPointError("the model's output is not finite")
    return outputs


def true_graph(batch: Sequence[Example], program: Program, device: torch.device) -> Tensor:
    """[story, subject, object, relation], all zero for a story that lists no facts."""
    size = max(len(example.story.entities) for example in batch)
    graph = np.zeros((len(batch), size, size, program.extracted), dtype=bool)
    for row, example in enumerate(batch):
        for subject, obj, name in example.facts:
            graph[row, subject, obj, program.numbers[name]] = True
    return upload(graph, device, bool).double()
