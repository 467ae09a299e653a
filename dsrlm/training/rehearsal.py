"""A training of one step on a few rows, which shows most mistakes in a plugin before any trial does."""

from collections.abc import Iterable
from dataclasses import replace

from dsrlm.config.effects import active_parts
from dsrlm.config.sections import Config
from dsrlm.config.settings import effective
from dsrlm.tasks.base import TestSet
from dsrlm.training import data
from dsrlm.utils.errors import PluginError, UserError, blame, blaming_plugins, is_out_of_memory

ROWS = 16


def worth_rehearsing(configs: Iterable[Config]) -> list[Config]:
    """One for each way in which they run a plugin: by their parts, and their plugins' settings but for weights."""
    by_case: dict[object, Config] = {}
    for config in configs:
        parts, settings = active_parts(config), effective(config)
        own = [settings.get(key) for part in parts if part.from_plugin for key in part.own_keys]
        choices = [value for value in own if not isinstance(value, float)]
        if any(part.from_plugin for part in parts):
            by_case.setdefault((*(part.name for part in parts), *settings, *choices), config)
    return list(by_case.values())


@blaming_plugins()
def rehearse(config: Config) -> None:
    """On the CPU, which any machine has. It sees no test row, and stores nothing."""
    from dsrlm.training import folder
    from dsrlm.training.trainer import Trainer

    dataset = data.load(config).dataset
    few = list(dataset.val[:: max(1, len(dataset.val) // ROWS)])
    small = config.changed({"train.device": "cpu", "train.batch_size": min(ROWS, config.train.batch_size)})
    trainer = Trainer(small, replace(dataset, val=few, random_val=()))
    trainer.stops = [min(1, trainer.steps)]
    try:
        trainer.advance()
    except FloatingPointError as error:
        raise UserError(f"the first step diverged: {error}") from None
    except RuntimeError as error:  # the backward pass runs none of a plugin's lines
        if blame(error) or is_out_of_memory(error):
            raise
        places = "; ".join(part.where for part in active_parts(config) if part.from_plugin)
        raise PluginError(f"{places}: the first step failed, with these parts: {error}") from error
    folder.test(trainer.model, trainer.dataset, TestSet(few), folder.export(trainer, {}))
