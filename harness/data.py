"""The driver parses each dataset once."""

import functools

from dsrlm.config import Data
from dsrlm.tasks import get_task
from dsrlm.tasks.base import Dataset, TestSet


@functools.lru_cache(maxsize=8)
def dataset(settings: Data) -> Dataset:
    return get_task(settings.task).dataset(settings)


@functools.lru_cache(maxsize=8)
def test_set(settings: Data) -> TestSet:
    return get_task(settings.task).test_set(settings, dataset(settings))
