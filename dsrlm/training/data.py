"""The driver parses each dataset once."""

import functools
from typing import NamedTuple

from dsrlm.config.sections import Data
from dsrlm.tasks import get_task
from dsrlm.tasks.base import Dataset, TestSet
from dsrlm.training.identity import Identity, of_rows


class Loaded(NamedTuple):
    dataset: Dataset
    test_set: TestSet
    identity: Identity


@functools.lru_cache(maxsize=8)
def load(settings: Data) -> Loaded:
    task = get_task(settings.task)
    dataset = task.dataset(settings)
    test_set = task.test_set(settings, dataset)
    return Loaded(dataset, test_set, of_rows(dataset, test_set.rows))
