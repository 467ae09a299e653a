"""Trading time for memory in the backward pass."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint


def recomputed(wanted: bool, device: torch.device, function: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """Calls the function. If wanted, it keeps no activations, and runs again in `backward` with the same dropout.

    Any tensor that it reads, other than a parameter, must be one of the arguments.
    """
    if not (wanted and torch.is_grad_enabled()):
        return function(*arguments)
    # The reentrant kind builds no graph in the first run, where one's small objects would fragment the heap.
    # It needs an input that takes a gradient, on the device whose random numbers it is to replay.
    anchor = torch.empty(0, device=device, requires_grad=True)
    result: Tensor = checkpoint(lambda _, *rest: function(*rest), anchor, *arguments, use_reentrant=True)
    return result
