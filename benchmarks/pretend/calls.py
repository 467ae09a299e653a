"""The pretend device as Python sees it: calls that name a device, ask for one, or move a tensor."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from benchmarks.pretend.counts import Counts, note
from benchmarks.pretend.memory import CUDA, Place, on_device, place_of, put, tensors_in
from benchmarks.pretend.operations import Operations

ATTRIBUTES = {"device": CUDA, "is_cuda": True, "is_cpu": False}
MOVES = {"to", "cpu", "cuda", "type_as"}
FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
# CUDA's autocast is played by the CPU's, which leaves these in reduced precision (ATen/autocast_mode.h).
AUTOCAST_TO_FP32 = {
    *(
        "layer_norm",
        "rms_norm",
        "group_norm",
        "softmax",
        "log_softmax",
        "logsumexp",
        "softplus",
        "sum",
        "cumsum",
        "cumprod",
    ),
    *("exp", "expm1", "log", "log1p", "pow", "__pow__", "reciprocal", "rsqrt", "norm", "cosine_similarity"),
}


class Calls(TorchFunctionMode):
    def __init__(self, counts: Counts, operations: Operations) -> None:
        super().__init__()
        self.counts, self.operations = counts, operations

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs, name = dict(kwargs or {}), func.__name__
        first = args[0] if args and isinstance(args[0], Tensor) else None
        if name == "__get__":
            attribute = getattr(func.__self__, "__name__", "")
            return ATTRIBUTES[attribute] if attribute in ATTRIBUTES and on_device(args[0]) else func(*args)
        if name == "_parse_to":
            return func(*args, **kwargs)
        if name in MOVES:
            return self._move(name, *args, **kwargs)
        if name == "pin_memory":
            if on_device(args[0]):
                note(self.counts.mix_ups, name)
            return args[0] if place_of(args[0]) is Place.PINNED else put(args[0].clone(), Place.PINNED)
        if name == "is_pinned":
            return place_of(args[0]) is Place.PINNED
        if name == "__deepcopy__" and on_device(args[0]):
            return put(args[0].detach().clone(), Place.DEVICE).requires_grad_(args[0].requires_grad)
        if name in FROM_DATA:
            return self._from_data(func, args, kwargs)
        if first is not None and on_device(first):
            if name in ("numpy", "__array__") and not kwargs.get("force"):
                note(self.counts.mix_ups, name)
            elif name in ("tolist", "numpy", "__repr__"):
                note(self.counts.syncs, name)
            elif name == "one_hot" and (classes := kwargs.get("num_classes", args[-1])) is not first and classes > 0:
                # Only the CPU's reads the values, to check them (Onehot.cpp).
                return first.new_zeros(*first.shape, classes).scatter_(-1, first[..., None], 1)
            elif name == "_pad_packed_sequence":
                padded, lengths = self._call(func, args, kwargs)
                return padded, put(lengths, Place.HOST)
            elif name in AUTOCAST_TO_FP32 and first.dtype in (torch.half, torch.bfloat16):
                args = (first.float() if torch.is_autocast_enabled("cpu") else first, *args[1:])
        return self._call(func, args, kwargs)

    def _call(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        asked = _take_place(kwargs)
        self.operations.making_on_device = asked is Place.DEVICE
        try:
            result = func(*args, **kwargs)
        finally:
            self.operations.making_on_device = False
        for tensor in tensors_in(result):
            if asked:
                put(tensor, asked)
            elif place_of(tensor) is Place.OPEN:
                beside_device = any(map(on_device, tensors_in(*args, *kwargs.values())))
                put(tensor, Place.DEVICE if beside_device else Place.HOST)
        return result

    def _move(self, name: str, tensor: Tensor, *args: Any, copy: bool = False, **kwargs: Any) -> Tensor:
        other = next(iter(tensors_in(*args, *kwargs.values())), None)
        if name in ("cpu", "cuda"):
            args, kwargs = (name,), {"non_blocking": kwargs.get("non_blocking", False)}
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        to_device = on_device(other) if other is not None else device.type == "cuda" if device else on_device(tensor)
        dtype = dtype or tensor.dtype
        if to_device == on_device(tensor):
            return tensor.to(None if to_device else device, dtype, copy=copy)
        # torch pins the result of a copy to the host that does not block (TensorConversions.cpp).
        target = Place.DEVICE if to_device else Place.PINNED if non_blocking else Place.HOST
        moved: Tensor = _Transfer.apply(tensor, target, non_blocking, self.operations)
        return moved if dtype == moved.dtype else put(moved.to(dtype), target)

    def _from_data(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor:
        """It is put together on the host, and then copied (tensor_new.cpp)."""
        data, place = args[-1] if args else kwargs["data"], _take_place(kwargs)
        if not place and args and isinstance(args[0], Tensor) and on_device(args[0]):
            place = Place.DEVICE
        if not isinstance(data, Tensor):
            for _ in filter(on_device, tensors_in(data)):
                note(self.counts.syncs, "item")
        made: Tensor = func(*args, **kwargs)
        if made is not data:
            put(made, Place.DEVICE if isinstance(data, Tensor) and on_device(data) else Place.HOST)
        if place is Place.PINNED:
            return put(made, place)
        return self._move("to", made, CUDA if place is Place.DEVICE else kwargs["device"]) if place else made


def _take_place(kwargs: dict[str, Any]) -> Place | None:
    """Where a call wants its result. The arguments are changed to make it on the CPU."""
    if kwargs.pop("pin_memory", False):
        return Place.PINNED
    if kwargs.get("device") is None:
        return None
    if torch.device(kwargs["device"]).type != "cuda":
        return Place.HOST
    kwargs["device"] = "cpu"
    return Place.DEVICE


class _Transfer(torch.autograd.Function):
    """A copy between the host and the device, whose gradient is copied back."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, target: Place, non_blocking: bool, operations: Operations) -> Tensor:
        ctx.way_back = (Place.HOST if target is Place.DEVICE else Place.DEVICE, False, operations)
        operations.count_copy(place_of(tensor), target, tensor, non_blocking)
        with torch._C._DisableTorchDispatch():
            return put(tensor.clone(), target)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return _Transfer.apply(gradients[0], *ctx.way_back), None, None, None
