"""The time, the memory and the shapes of a trainer's steps."""

import time
from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.profiler import ProfilerActivity, profile

from dsrlm.training.trainer import Trainer

WARM_UP = 10


def seconds_a_step(trainer: Trainer, steps: int) -> float:
    """By the clock on a GPU. On a CPU it is the process's time, which other programs disturb less."""
    clock = time.perf_counter if trainer.config.train.device == "cuda" else time.process_time
    _take(trainer, range(steps, steps + WARM_UP))
    started = clock()
    _take(trainer, range(steps))
    return (clock() - started) / steps


def busy_seconds_a_step(trainer: Trainer, steps: int) -> float | None:
    """A real GPU's time in kernels and copies. The profiler slows the host, so the whole step is timed without it."""
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        _take(trainer, range(steps))
    events = [event for event in profiler.events() if event.device_type.name == "CUDA" and not event.is_user_annotation]
    microseconds: float = sum(event.time_range.elapsed_us() for event in events)
    return microseconds / 1e6 / steps or None  # the profiler sees nothing where it may not trace the GPU


def distinct_shapes(trainer: Trainer, steps: int) -> int:
    """Of attention's input, [text, head, token, width]. Kernels are chosen or planned for each."""
    with _AttentionShapes() as watcher:
        _take(trainer, range(steps))
    return len(watcher.shapes)


def _take(trainer: Trainer, steps: range) -> None:
    for step in steps:
        trainer.train_step(step)
    if trainer.config.train.device == "cuda":
        torch.cuda.synchronize()


class _AttentionShapes(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.shapes: set[torch.Size] = set()

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.scaled_dot_product_attention:
            self.shapes.add(args[0].shape)
        return func(*args, **(kwargs or {}))
