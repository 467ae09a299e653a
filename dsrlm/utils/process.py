"""What a call of ours needs of its process, and gives back when it ends."""

import atexit
import contextlib
import functools
import gc
import os
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

ENVIRONMENT = {
    # Hugging Face reads these when it is first imported.
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",
    "TOKENIZERS_PARALLELISM": "false",
    # On a CPU, torch caches a kernel for each shape of batch. At their default size the caches grow to gigabytes.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "64",
    # cuBLAS's condition for repeatable results. It is read once, so a worker needs it before any trial asks for them.
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
}
OBJECTS_BETWEEN_COLLECTIONS = 5000  # Python 3.11 waits for 700
on_new_call: list[Callable[[], None]] = []


def cached_for_call(size: int) -> Callable[[Function], Function]:
    """For what is read from disk, which a user may edit between two calls."""

    def decorate(function: Any) -> Any:
        cached = functools.lru_cache(size)(function)
        on_new_call.append(cached.cache_clear)
        return cached

    return decorate


def forget_files() -> None:
    for clear in on_new_call:
        clear()


def set_environment() -> None:
    """For a process that is ours alone. What the user has set stays."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)


def collect_garbage_seldom() -> None:
    """For a process that is ours alone, before its slow imports.

    torch and transformers make many objects that live to the end. Python would search them for cycles again and
    again as they are made, and once more on exit, which is two fifths of the time that importing them takes.
    """
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


@contextlib.contextmanager
def borrowed_environment() -> Iterator[None]:
    """For the caller's process. It also undoes what our libraries set as they are imported."""
    before = dict(os.environ)
    set_environment()
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextlib.contextmanager
def borrowed_randomness() -> Iterator[None]:
    """The caller gets back its random streams, and torch its threads and determinism. It imports neither library."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            stack.callback(numpy.random.set_state, numpy.random.get_state())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
            stack.enter_context(torch.random.fork_rng(gpus))
            stack.enter_context(torch.enable_grad())
        yield
