"""How often a step, and a validation, make the host wait for the device."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple
from unittest import mock

from benchmarks.gpu.device import Gpu
from benchmarks.gpu.inputs import new_trainer
from benchmarks.pretend.counts import Counts
from dsrlm.config.sections import Config
from dsrlm.reasoner import engine
from dsrlm.training.evaluation import measure
from dsrlm.training.trainer import Trainer

MOST_SYNCS = 4
STRIDE = 11  # so that a few steps see both optimisers' turns
WARM_UP = 2  # steps that fill caches


class StepCounts(NamedTuple):
    """Each is a mean over the steps."""

    by_line: dict[str, float]
    syncs: float
    async_copies: float
    kernels: float


class ValidationCounts(NamedTuple):
    by_line: Counter[str]
    rows: int
    searched_on_cpu: bool


def count_steps(trainer: Trainer, counts: Counts, steps: int) -> StepCounts:
    for number in range(WARM_UP + steps):
        if number == WARM_UP:
            counts.clear()
        trainer.train_step(number * STRIDE % trainer.steps)
    by_line = {line: number / steps for line, number in counts.syncs.most_common()}
    return StepCounts(by_line, *(kind.total() / steps for kind in (counts.syncs, counts.async_copies, counts.kernels)))


def worst_steps(gpu: Gpu, configs: Iterable[Config], steps: int) -> StepCounts:
    """Those of the config with the most syncs."""
    with gpu.use() as counts:
        return max((count_steps(new_trainer(config), counts, steps) for config in configs), key=lambda one: one.syncs)


def count_validation(gpu: Gpu, config: Config) -> ValidationCounts:
    with gpu.use() as counts, mock.patch.object(engine, "answer_batch", wraps=engine.answer_batch) as search:
        trainer = new_trainer(config)
        counts.clear()
        measure(trainer.model, "val", trainer.dataset.val)
    return ValidationCounts(counts.syncs, len(trainer.dataset.val), search.called)
