"""Putting values on a device without making the host wait for it."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

CPU = torch.device("cpu")
REDUCED_PRECISIONS = {"bf16": torch.bfloat16, "fp16": torch.float16}


def upload(values: Any, device: torch.device, dtype: Any = np.int64) -> Tensor:
    """A copy from ordinary memory, as by `torch.tensor` or a list of indices, waits for all the work before it."""
    tensor = torch.from_numpy(np.array(values, dtype=dtype, order="C"))
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


@functools.lru_cache(maxsize=256)
def constant(values: tuple[Any, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Uploaded once, and shared: it must not be changed."""
    return upload(values, device, np.float64).to(dtype)
