"""The pretend device's stand-ins for what takes no tensor: `torch.cuda`, autocast's switches and the random state."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

from benchmarks.pretend.calls import Calls
from benchmarks.pretend.counts import note
from benchmarks.pretend.memory import CUDA, on_device
from benchmarks.pretend.operations import Operations

NAME = "pretend CUDA device"
AUTOCAST_SWITCHES = ("is_autocast_enabled", "set_autocast_enabled", "get_autocast_dtype", "set_autocast_dtype")


@contextlib.contextmanager
def runtime(calls: Calls, operations: Operations, bf16: bool) -> Iterator[None]:
    generator = operations.generator

    def seed(number: int) -> None:
        generator.manual_seed(number ^ 0x5EED)  # from one seed, CUDA draws other numbers than the CPU

    cuda: dict[str, Any] = {
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "device": lambda device: contextlib.nullcontext(),
        "get_device_name": lambda device=None: NAME,
        "get_device_capability": lambda device=None: (8, 0) if bf16 else (7, 5),
        "is_bf16_supported": lambda including_emulation=True: bf16 or including_emulation,
        "is_current_stream_capturing": lambda: False,
        "synchronize": lambda device=None: note(operations.counts.syncs, "synchronize"),
        "empty_cache": lambda: None,
        "manual_seed": seed,
        "manual_seed_all": seed,
        "get_rng_state": lambda device=None: generator.get_state(),
        "set_rng_state": lambda state, device=None: generator.set_state(state),
    }
    autocast: dict[str, Any] = {name: _cpu_for_cuda(getattr(torch, name)) for name in AUTOCAST_SWITCHES}
    group = functools.partial(_grouped, torch._C._group_tensors_by_device_and_dtype)
    # torch leaves a mode while that handles a call, but `backward` runs our code again.
    backward = _under(calls, vars(torch.autograd)["_engine_run_backward"])
    with (
        mock.patch.multiple(torch.cuda, _initialized=True, **cuda),
        mock.patch.multiple(torch, **autocast),
        mock.patch.object(torch.backends.cudnn, "is_acceptable", lambda tensor: False),
        mock.patch.object(torch._C, "_group_tensors_by_device_and_dtype", group),
        mock.patch.object(torch.autograd, "_engine_run_backward", backward),
    ):
        yield


def _cpu_for_cuda(switch: Callable[..., Any]) -> Callable[..., Any]:
    return lambda device_type="cuda", *value: switch("cpu" if device_type == "cuda" else device_type, *value)


def _grouped(group: Callable[..., Any], *args: Any) -> dict[Any, Any]:
    """Optimisers and gradient clipping move their factors to the device that this names."""
    return {
        (CUDA if on_device(lists[0][0]) else device, dtype): (lists, indices)
        for (device, dtype), (lists, indices) in group(*args).items()
    }


def _under(calls: Calls, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with calls:
            return function(*args, **kwargs)

    return call
