"""The rows of each step. They follow from the seed and the step alone."""

import math
import random
from collections.abc import Sequence

import numpy as np
import torch

from dsrlm.config.effects import unused_settings
from dsrlm.config.sections import Config
from dsrlm.tasks.base import Example


def seed_everything(seed: int, gpu: bool = True) -> None:
    """Our own parts draw from torch alone, but a plugin may use any of the three."""
    torch.default_generator.manual_seed(seed)
    if gpu:  # where none is in use, this takes longer than making a batch
        torch.cuda.manual_seed_all(seed)
    random.seed(seed)
    np.random.seed(seed)


class Batches:
    def __init__(self, config: Config, rows: Sequence[Example]) -> None:
        self.config, self.rows = config, rows
        self.steps_an_epoch = math.ceil(len(rows) / config.train.batch_size)
        self._augments = "optim.lm_lr" not in unused_settings(config)  # only a model that learns to read gains by it
        self._epoch, self._order = -1, list(rows)

    def of(self, step: int) -> Sequence[Example]:
        """Also seeds the step's own draws, such as its dropout and its sample of rules."""
        seed, size = self.config.train.seed, self.config.train.batch_size
        rng = random.Random(f"{seed}/step/{step}")
        seed_everything(rng.getrandbits(32), gpu=self.config.train.device == "cuda")
        epoch, place = divmod(step, self.steps_an_epoch)
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = random.Random(f"{seed}/epoch/{epoch}").sample(self.rows, len(self.rows))
        batch = self._order[place * size : (place + 1) * size]
        return self.config.task.augment(batch, self.config.augment, rng) if self._augments else batch
