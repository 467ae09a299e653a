"""Asks each node what precision it trains in."""

from collections.abc import Iterator

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dsrlm.config.settings import Settings
from dsrlm.plugins.loading import fresh_schema
from dsrlm.plugins.source import PluginSource
from dsrlm.training import precision
from dsrlm.utils.errors import UserError


def precisions(settings: Settings, plugins: PluginSource, with_gpu: bool) -> Iterator[str]:
    """Of the nodes that a training could get. Each question has a process of its own, which frees its GPUs."""
    task = ray.remote(max_calls=1, num_cpus=0)(_precision)
    answers = [
        task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
            settings, plugins
        )
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("GPU" if with_gpu else "CPU")
    ]
    for answer in answers:
        try:
            yield ray.get(answer)
        except ray.exceptions.RayError as error:
            if isinstance(error, ray.exceptions.RayTaskError):  # and not a node that has just died
                raise UserError(f"a node cannot train: {error.cause}") from None


def _precision(settings: Settings, plugins: PluginSource) -> str:
    return precision.of_this_machine(fresh_schema(plugins).validate(settings))
