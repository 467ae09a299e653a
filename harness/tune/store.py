"""Carries a trial's spec to its worker, and its results and files back, as nodes share no disk.

None can go through Tune, which keeps every config and result in memory. The store writes no file: only the driver
does, so neither a worker that it has given up nor a store that has outlived it can harm the study's folder.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

TIMEOUT_SECONDS = 600
CLOSING_SECONDS = 3


class StoreLost(Exception):
    """Its actor died or hangs, which is no trial's fault."""


@ray.remote(num_cpus=0)
class Mailbox:
    def __init__(self) -> None:
        self.values: dict[str, object] = {}
        self.steps: dict[str, int] = {}
        self.calls: asyncio.Queue[tuple[object, asyncio.Future[object]]] = asyncio.Queue()
        self.answer: asyncio.Future[object] | None = None

    async def put(self, name: str, value: object) -> None:
        self.values[name] = value

    async def pop(self, name: str) -> object:
        return self.values.pop(name, None)

    async def note_steps(self, name: str, done: int) -> None:
        self.steps[name] = done

    async def pop_steps(self) -> dict[str, int]:
        steps, self.steps = self.steps, {}
        return steps

    async def call(self, call: object) -> object:
        answer = asyncio.get_running_loop().create_future()
        self.calls.put_nowait((call, answer))
        return await answer

    async def next_call(self, last_answer: object) -> object:
        if self.answer:
            self.answer.set_result(last_answer)
        call, self.answer = await self.calls.get()
        return call


class Store:
    """Holds one value for each trial, on the driver's node. The driver and the worker take turns to put and to pop."""

    def __init__(self) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._mailbox = Mailbox.options(scheduling_strategy=here).remote()  # type: ignore[attr-defined]
        self._fault: Exception | None = None
        self._closed = False

    def put(self, trial_id: str, value: object) -> None:
        _wait(self._mailbox.put.remote(trial_id, value))

    def pop(self, trial_id: str) -> Any:
        return _wait(self._mailbox.pop.remote(trial_id))

    def ask_to_stop(self, trial_id: str) -> None:
        self.put(f"{trial_id}/stop", True)

    def is_asked_to_stop(self, trial_id: str) -> bool:
        return bool(self.pop(f"{trial_id}/stop"))

    def note_steps(self, trial_id: str, done: int) -> None:
        """The training does not wait for it."""
        self._mailbox.note_steps.remote(trial_id, done)

    def pop_steps(self) -> dict[str, int]:
        """By their ids, the latest note of each trial that has made one since the last call."""
        return dict(_wait(self._mailbox.pop_steps.remote()))

    def call_in_driver(self, function: Callable[..., object], *arguments: object) -> Any:
        """For a worker, to read or write a piece of a file."""
        return _wait(self._mailbox.call.remote((function, arguments)))

    @contextlib.contextmanager
    def serving(self) -> Iterator["Store"]:
        """The driver runs those calls in a thread, so that a checkpoint does not hold up Tune's loop."""
        thread = threading.Thread(target=self._serve, name="files", daemon=True)
        thread.start()
        try:
            yield self
        finally:
            self._closed = True  # a slow write may end after Ray has, and must not call it then
            ray.kill(self._mailbox)
            thread.join(CLOSING_SECONDS)

    def check(self) -> None:
        """Raises what ended that thread, such as a full disk. It is not the fault of the trial, which waits."""
        if self._fault:
            raise self._fault

    def _serve(self) -> None:
        answer = None
        try:
            while not self._closed:
                function, arguments = _wait(self._mailbox.next_call.remote(answer), timeout=None)
                answer = function(*arguments)
        except Exception as error:
            self._fault = error


def _wait(reference: Any, timeout: float | None = TIMEOUT_SECONDS) -> Any:
    try:
        return ray.get(reference, timeout=timeout)
    except ray.exceptions.RayError as error:
        raise StoreLost(str(error)) from None
