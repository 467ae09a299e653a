"""What `fit` and `load` give."""

from collections.abc import Sequence
from pathlib import Path

import torch

from dsrlm.api.questions import NER_MODEL, as_row
from dsrlm.models.base import Answer, Model
from dsrlm.training.integrity import read_metrics
from dsrlm.utils.errors import UserError, blaming_plugins, suggest
from dsrlm.utils.process import borrowed_environment, borrowed_randomness


class TrainedModel:
    def __init__(self, folder: Path, module: Model) -> None:
        self.folder = folder
        self.module = module  # the torch module, in evaluation mode
        self.config = module.config
        self.metrics = read_metrics(folder)

    @property
    def rules(self) -> list[tuple[str, float]]:
        """Each in words with its weight, the heaviest first."""
        return self.module.learnt_rules()

    def predict(
        self,
        story: str,
        subject: str,
        obj: str,
        *,
        relation: str | None = None,
        rules: Sequence[str] = (),
        ner_model: str = NER_MODEL,
    ) -> Answer:
        """What `obj` is to `subject`; or, with a `relation`, whether that holds. `rules` hold in this story alone.

        The story has every name in [brackets], or none, in which case `ner_model` finds them.
        """
        relations = self.module.program.relations
        if self.config.model.backbone == "none":
            raise UserError(f"{self.folder} was trained on true graphs (model.backbone: none) and cannot read a story")
        if relation and relation not in relations:
            raise UserError(f"there is no relation {relation}. {suggest(relation, relations)}")
        if not self.module.has_proofs and (rules or bool(relation) != ("true" in self.module.labels)):
            raise UserError(
                f"a {self.config.model.kind} model takes no rules, and only its own task's kind of question"
            )
        with borrowed_environment(), borrowed_randomness(), blaming_plugins(), torch.no_grad():
            return self.module.explain([as_row(self.config, story, (subject, obj), relation, rules, ner_model)])[0]

    def __repr__(self) -> str:
        names = [name for name in ("val/accuracy", "test/accuracy") if name in self.metrics]
        scores = [f"{name} {self.metrics[name]:.4f}" for name in names]
        return f"<TrainedModel {self.config.model.kind} in {self.folder}: {', '.join(scores)}>"
