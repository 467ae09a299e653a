"""When a training validates, and what it then reports."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dsrlm.config.sections import Train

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
    """Steps that were taken in one go. There are several between two validations if the training was stopped."""

    steps: int
    cpu_seconds: float
    losses: dict[str, float]  # their means


def mean_losses(stretches: Sequence[Stretch]) -> dict[str, float]:
    steps = sum(stretch.steps for stretch in stretches)
    names = dict.fromkeys(name for stretch in stretches for name in stretch.losses)
    return {name: sum(one.losses.get(name, 0) * (one.steps / steps) for one in stretches) for name in names}


def validation_steps(train: Train, rows: int) -> list[int]:
    """The last one ends the training."""
    steps = math.ceil(train.epochs * math.ceil(rows / train.batch_size))
    validations = min(math.ceil(train.epochs * train.validations), steps)
    return sorted({math.ceil(steps * number / validations) for number in range(1, validations + 1)})
