"""A generative model that is only prompted: zero-shot, few-shot, or with a chain of thought."""

import random
from collections.abc import Sequence
from typing import cast

import torch

from dsrlm.config.sections import Config
from dsrlm.models.base import Model, Prediction
from dsrlm.models.baselines.settings import PromptSettings
from dsrlm.models.pretrained import LanguageModel
from dsrlm.tasks.base import Dataset, Example
from dsrlm.utils.errors import UserError

THOUGHT_TOKENS = 96
MAX_ENCODED_TOKENS = 4096  # T5 states no limit, and its attention takes memory by the square of the length
CHARACTERS_AT_ONCE = 1 << 17  # each label that is scored holds its own copy of the prompt's keys and values


class Prompted(Model):
    """It answers with the likeliest of the task's labels, so no free text has to be graded."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.settings = cast(PromptSettings, config.prompt)
        self.language_model = LanguageModel("model.backbone", config.model.backbone, config.train.device)
        if self.language_model.masked:
            raise UserError(
                f"model.kind prompted needs a generative model, and {config.model.backbone} is a masked one"
            )
        if self.settings.shots > len(dataset.train):
            raise UserError(f"prompt.shots is more than the {len(dataset.train)} training rows")
        program = dataset.program
        given = [clause for clause in program.clauses if self.settings.rules and not clause.stated]
        shots = random.Random(config.train.seed).sample(dataset.train, self.settings.shots)
        parts = [" ".join(f"{program.in_words(clause)}." for clause in given)]
        parts += [f"{self._passage(row)}\n{_cue(row)} {row.label}." for row in shots]
        self.opening = "".join(f"{part}\n\n" for part in parts if part)

    def predict(self, batch: Sequence[Example]) -> list[Prediction]:
        return [Prediction(self.labels[self._answer(row)]) for row in batch]

    def _answer(self, row: Example) -> int:
        prompt = self.opening + self._passage(row)
        self._check_length(prompt, row)
        if self.settings.chain_of_thought:
            question = (
                f"Does this follow? {row.question}" if row.question else "Who is {1} to {0}?".format(*row.queried_names)
            )
            prompt += f"\n{question} Let's think step by step."
            prompt += f" {self.language_model.write(prompt, THOUGHT_TOKENS)}"
        prompt += f"\n{_cue(row)}"
        step = max(1, CHARACTERS_AT_ONCE // len(prompt))
        parts = (self.labels[start : start + step] for start in range(0, len(self.labels), step))
        return int(torch.cat([self.language_model.log_probabilities(prompt, part, ".") for part in parts]).argmax())

    def _check_length(self, prompt: str, row: Example) -> None:
        if self.language_model.model.config.is_encoder_decoder:
            tokens = len(self.language_model.tokenizer(prompt)["input_ids"])
            if tokens > MAX_ENCODED_TOKENS:
                raise UserError(
                    f"the prompt of row {row.id} has {tokens} tokens; the limit is {MAX_ENCODED_TOKENS}. "
                    "Lower prompt.shots, turn prompt.rules off, or use a decoder-only model.backbone."
                )

    def _passage(self, row: Example) -> str:
        return f"{row.story.text} {row.background}".strip() if self.settings.rules else row.story.text


def _cue(row: Example) -> str:
    return f'So "{row.question}" is' if row.question else "So {1} is {0}'s".format(*row.queried_names)
