"""Putting values on a device without making the host wait for it."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

P = ParamSpec("P")
T = TypeVar("T")

REDUCED_PRECISIONS = {"bf16": torch.bfloat16, "fp16": torch.float16}


def upload(values: Any, device: torch.device, dtype: Any = np.int64) -> Tensor:
    """A copy from ordinary memory, as by `torch.tensor` or a list of indices, waits for all the work before it."""
    tensor = torch.from_numpy(np.array(values, dtype=dtype, order="C"))
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def shared(make: Callable[P, T]) -> Callable[P, T]:
    """Keeps the tensors that a function makes, which must not be changed. A training may read them later."""
    return cast(Callable[P, T], functools.lru_cache(maxsize=256)(torch.inference_mode(False)(make)))


@shared
def constant(values: tuple[Any, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return upload(values, device, np.float64).to(dtype)
