"""A config's rows, read once, and whether it can run on them. It imports no torch, for dry runs."""

from collections.abc import Sequence
from typing import NamedTuple

from dsrlm.config.effects import active_parts, unused_settings
from dsrlm.config.registry import Registry
from dsrlm.config.sections import Config, Data
from dsrlm.tasks.base import Dataset, Example, TestSet, UnfitRows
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
@blaming_plugins()
def _load(registry: Registry, settings: Data) -> Loaded:
    task, part = registry.task(settings.task), registry.get("task", settings.task)
    try:
        dataset = task.dataset(settings)
        test_set = task.test_set(settings, dataset)
    except UnfitRows as error:
        raise part.mistake(str(error)) from None
    return Loaded(dataset, test_set, of_rows(dataset, test_set.rows))
