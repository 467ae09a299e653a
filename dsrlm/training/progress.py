"""When a training validates, and what it then reports."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from dsrlm.config.effects import is_trained
from dsrlm.config.sections import Config, Train

SCORE = "val/accuracy"
OnStep = Callable[[int, int], object]  # gets the steps that are done, and the step of the next validation


class Report(NamedTuple):
    step: int
    progress: float  # the fraction of the training that is done
    cpu_seconds: float  # so far, validation included
    metrics: dict[str, float]

    @property
    def score(self) -> float:
        return self.metrics[SCORE]


class Stretch(NamedTuple):
    """The steps since the last report."""

    steps: int = 0
    cpu_seconds: float = 0.0
    loss_sums: Mapping[str, float] = {}


def validation_steps(train: Train, rows: int) -> list[int]:
    """The last one ends the training."""
    steps = train.steps or math.ceil(train.epochs * math.ceil(rows / train.batch_size))
    # By the epoch, a small training set would get more chances of a lucky validation from the same steps.
    validations = min(train.validations if train.steps else math.ceil(train.epochs * train.validations), steps)
    return sorted({math.ceil(steps * number / validations) for number in range(1, validations + 1)})


def total_steps(config: Config, rows: int) -> int:
    return validation_steps(config.train, rows)[-1] if is_trained(config) else 0
