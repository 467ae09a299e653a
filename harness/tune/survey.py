"""Asks each node what precision it trains in."""

import contextlib
from collections.abc import Iterator

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dsrlm.config.settings import Settings
from dsrlm.plugins.loading import fresh_schema
from dsrlm.plugins.source import PluginSource
from dsrlm.training import precision


def precisions(settings: Settings, plugins: PluginSource, with_gpu: bool) -> Iterator[str]:
    """Of the nodes that a training could get. Each question has a process of its own, which frees its GPUs."""
    settings = settings | {"train.device": "cuda" if with_gpu else "cpu"}
    # The question holds no GPU, as it is about all of them. Some versions of Ray would then hide them.
    unhidden = {"env_vars": {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}} if with_gpu else {}
    task = ray.remote(max_calls=1, num_cpus=0, runtime_env=unhidden)(_precision)
    answers = [
        task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
            settings, plugins
        )
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("GPU" if with_gpu else "CPU")
    ]
    for answer in answers:
        # A node that has died gets no trial, and one that is faulty shows that in its first.
        with contextlib.suppress(ray.exceptions.RayError):
            yield ray.get(answer)


def _precision(settings: Settings, plugins: PluginSource) -> str:
    return precision.of_this_machine(fresh_schema(plugins).validate(settings))
