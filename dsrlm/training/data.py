"""A config's rows, read once, and whether it can run on them. It imports no torch, for dry runs."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dsrlm.config.effects import active_parts, unused_settings
from dsrlm.config.registry import Registry
from dsrlm.config.sections import Config, Data
from dsrlm.tasks.base import Dataset, Example, TestSet, UnfitRows, by_k
from dsrlm.training.identity import Identity, of_rows
from dsrlm.training.progress import total_steps
from dsrlm.utils.errors import UserError, blaming_plugins
from dsrlm.utils.process import cached_for_call


class Loaded(NamedTuple):
    dataset: Dataset
    test_set: TestSet
    identity: Identity


def load(config: Config) -> Loaded:
    return _load(config.registry, config.data)


@blaming_plugins()
def check_fits(config: Config, dataset: Dataset, test_rows: Sequence[Example]) -> None:
    """Raises UserError, with the setting to change, if training or evaluating on these rows would fail."""
    for part in active_parts(config):
        for member in config.registry.lineage(part):
            if member.check_data:
                member.check_data(config, dataset, test_rows)
    steps = total_steps(config, len(dataset.train))
    if "optim.toggle_period" not in unused_settings(config) and config.optim.toggle_period >= steps:
        raise UserError(
            f"optim.toggle_period is {config.optim.toggle_period}, but the training has only {steps} steps, "
            "so the rules would never learn. Lower it."
        )


@cached_for_call(8)
def _load(registry: Registry, settings: Data) -> Loaded:
    whole, test_set = _load_whole(registry, settings.model_copy(update={"fraction": 1.0}))
    dataset = replace(whole, train=share_of(whole.train, settings))
    return Loaded(dataset, test_set, of_rows(dataset, test_set.rows))


def share_of(rows: Sequence[Example], settings: Data) -> list[Example]:
    """The same fraction of each k."""
    rng = random.Random(f"{settings.seed}/fraction")
    groups = by_k(rows).values()
    return [row for group in groups for row in rng.sample(group, max(1, round(len(group) * settings.fraction)))]


@cached_for_call(8)
@blaming_plugins()
def _load_whole(registry: Registry, settings: Data) -> tuple[Dataset, TestSet]:
    """Once for all the fractions of it that a study trains on."""
    task, part = registry.task(settings.task), registry.get("task", settings.task)
    try:
        dataset = task.dataset(settings)
        return dataset, task.test_set(settings, dataset)
    except UnfitRows as error:
        raise part.mistake(str(error)) from None
