"""How often clutrr.yaml's step, and its validation, make the host wait for the device."""

from collections import Counter
from typing import NamedTuple
from unittest import mock

from benchmarks.gpu.inputs import clutrr_starts, new_trainer
from benchmarks.pretend.counts import Counts
from dsrlm.reasoner import engine
from dsrlm.training.evaluation import measure
from dsrlm.training.trainer import Trainer

MOST_SYNCS = 4
WARM_UP = 2  # steps that fill caches


class StepCounts(NamedTuple):
    syncs: Counter[str]  # over all the steps
    steps: int
    async_copies: int
    kernels: int

    @property
    def syncs_per_step(self) -> float:
        return self.syncs.total() / self.steps


class ValidationCounts(NamedTuple):
    syncs: Counter[str]
    rows: int
    searched_on_cpu: bool


def count_steps(trainer: Trainer, counts: Counts, steps: int) -> StepCounts:
    for step in range(WARM_UP):
        trainer.train_step(step)
    counts.clear()
    for step in range(WARM_UP, WARM_UP + steps):
        trainer.train_step(step)
    return StepCounts(counts.syncs.copy(), steps, counts.async_copies.total(), counts.kernels.total())


def count_validation(trainer: Trainer, counts: Counts) -> ValidationCounts:
    counts.clear()
    with mock.patch.object(engine, "answer_batch", wraps=engine.answer_batch) as search:
        measure(trainer.model, "val", trainer.dataset.val)
    return ValidationCounts(counts.syncs.copy(), len(trainer.dataset.val), search.called)


def count_clutrr(backbone: str, counts: Counts, steps: int) -> tuple[StepCounts, Trainer]:
    """Of the starting point with the most syncs."""
    trainers = [new_trainer(start | {"train.device": "cuda"}) for start in clutrr_starts(backbone)]
    results = [(count_steps(trainer, counts, steps), trainer) for trainer in trainers]
    return max(results, key=lambda result: result[0].syncs_per_step)
