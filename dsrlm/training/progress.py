"""What a training reports at each validation."""

from typing import NamedTuple

SCORE = "val/accuracy"


class Report(NamedTuple):
    step: int
    share: float  # of the training that is done
    cpu_seconds: float  # so far, validation included
    metrics: dict[str, float]

    @property
    def score(self) -> float:
        return self.metrics[SCORE]
