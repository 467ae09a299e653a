"""Two repairs to Tune's manager of workers. They reach into Ray, which is why its version is held."""

from typing import Any

import ray
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import RayActorError, RayTaskError


class ActorManager(RayActorManager):
    def _actor_task_resolved(self, tracked_actor_task: Any, result: Any) -> None:
        """Ray would hold every result of a trial until the trial ends, and ours are whole checkpoints."""
        unfinished = self._actor_task_events.get_futures()
        self._tracked_actors_to_task_futures[tracked_actor_task._tracked_actor] &= unfinished
        super()._actor_task_resolved(tracked_actor_task, result)

    def _actor_task_failed(self, tracked_actor_task: Any, exception: Exception) -> None:
        """Ray would end the sweep when it kills a worker for memory, or loses a result with its node."""
        if not isinstance(exception, RayActorError | RayTaskError):
            worker, _ = self._live_actors_to_ray_actors_resources[tracked_actor_task._tracked_actor]
            ray.kill(worker)
            exception = RayActorError(error_msg=str(exception))
        super()._actor_task_failed(tracked_actor_task, exception)
