"""Trading time for memory in the backward pass."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.utils.checkpoint import checkpoint

Result = TypeVar("Result")


def recomputed(wanted: bool, function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls the function. If wanted, it keeps no activations, and runs again when their gradients are due.

    Values and gradients are the same either way. The second run replays the random numbers of the CPU and of
    the devices of the tensors among the arguments.
    """
    if not (wanted and torch.is_grad_enabled()):
        return function(*arguments)
    result: Result = checkpoint(function, *arguments, use_reentrant=False)
    return result
