"""Carries a trial's spec to its worker and its results back, as nodes share no disk.

Neither can go through Tune, which keeps every config and result in memory. The store writes no file: only the driver
does, so neither a worker that it has given up nor a store that has outlived it can harm the study's folder.
"""

from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

TIMEOUT_SECONDS = 600


class StoreLost(Exception):
    """Its actor died or hangs, which is no trial's fault."""


@ray.remote(num_cpus=0)
class Mailbox:
    def __init__(self) -> None:
        self.values: dict[str, object] = {}

    def put(self, trial_id: str, value: object) -> None:
        self.values[trial_id] = value

    def pop(self, trial_id: str) -> object:
        return self.values.pop(trial_id, None)


class Store:
    """Holds one value for each trial, on the driver's node. The driver and the worker take turns to put and to pop."""

    def __init__(self) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._mailbox = Mailbox.options(scheduling_strategy=here).remote()  # type: ignore[attr-defined]

    def put(self, trial_id: str, value: object) -> None:
        _wait(self._mailbox.put.remote(trial_id, value))

    def pop(self, trial_id: str) -> Any:
        return _wait(self._mailbox.pop.remote(trial_id))

    def close(self) -> None:
        ray.kill(self._mailbox)


def _wait(reference: Any) -> Any:
    try:
        return ray.get(reference, timeout=TIMEOUT_SECONDS)
    except ray.exceptions.RayError as error:
        raise StoreLost(str(error)) from None
