"""The pretend device below autograd, where every operation passes: it checks and counts them, and places results.

The rules follow ATen's CUDA kernels, whose files are named beside some. In doubt, an operation counts as a sync.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.pretend.counts import Counts, backward_node, note
from benchmarks.pretend.memory import Place, on_device, on_host, place_of, put, tensors_in

# They return a Python value, or the size of their result depends on values, or they check values.
READS = {
    *("local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "bincount", "histc", "multinomial"),
    *("unique", "unique2", "unique_dim", "unique_consecutive", "linalg_check_errors", "segment_reduce"),
}
# These read their last argument, where it is a tensor.
FILLS = {"masked_fill", "index_fill"}
# Their gradients look for zeros, but not while they are watched (FunctionsManual.cpp, ReduceOps.cpp).
READING_GRADIENTS = {"ProdBackward0", "ProdBackward1", "CumprodBackward0"}
INDEXING = {"index", "index_put", "index_put_impl", "unsafe_index", "unsafe_index_put"}
# Beside pointwise operations, these take a single number that lies on the host.
TAKE_HOST_NUMBERS = {*FILLS, "fill", "where", "floor_divide", "rsub", "foreach_add", "foreach_mul", "foreach_div"}
NO_KERNEL = {"unsafe_view", "local_scalar_dense", "empty", "empty_like", "empty_strided", "new_empty", "set"}


class Operations(TorchDispatchMode):
    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts
        self.generator = torch.Generator()
        self.making_on_device = False  # set for a call with device="cuda", of which nothing shows down here
        self._last_node: object = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled, and its guard would slow every operation

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():  # or, in the backward pass, it would pass for a call from Python
            return func(*args, **(kwargs or {})) if func.is_view else self._run(func, args, kwargs or {})

    def _run(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__.strip("_")
        inputs = tensors_in(*args, *kwargs.values())
        making = self.making_on_device and name != "local_scalar_dense"  # which reads a size that came as a tensor
        if not (making or any(map(on_device, inputs))):
            result = func(*args, **kwargs)
            if not any(on_host(tensor) for tensor in inputs):
                self._place(result, inputs, Place.OPEN)
            return result

        if name == "copy":
            self.count_copy(place_of(args[1]), place_of(args[0]), args[0], any(args[2:]))
        elif name in INDEXING:
            self._count_indexing(*args)
        else:
            self._count(func, name, args, kwargs, inputs)
        with self._own_draws() if torch.Tag.nondeterministic_seeded in func.tags else contextlib.nullcontext():
            result = func(*args, **kwargs)
        # A packed sequence keeps its batch sizes on the host.
        self._place(result[0] if name == "pack_padded_sequence" else result, inputs, Place.DEVICE)
        return result

    def count_copy(self, source: Place, target: Place, tensor: Tensor, non_blocking: bool) -> None:
        """Copy.cu waits unless told not to, and CUDA may wait anyway where the host's memory is not pinned."""
        places = {source, target}
        if not tensor.numel():
            return
        if places <= {Place.DEVICE, Place.OPEN}:
            note(self.counts.kernels, "copy")
        else:
            counter = self.counts.async_copies if non_blocking and Place.PINNED in places else self.counts.syncs
            note(counter, "copy to the device" if target is Place.DEVICE else "copy to the host")

    def _count(self, func: Any, name: str, args: Sequence[Any], kwargs: Any, inputs: list[Tensor]) -> None:
        takes_numbers = torch.Tag.pointwise in func.tags or name in TAKE_HOST_NUMBERS or name.endswith("backward")
        strays = [tensor for tensor in inputs if on_host(tensor) and (tensor.dim() or not takes_numbers)]
        if func._schema.is_mutable:
            strays += filter(on_host, tensors_in(kwargs.get("out", args[0])))
        if strays and not self.making_on_device and name != "pack_padded_sequence":
            note(self.counts.mix_ups, name)
        if (
            name in READS
            or (name in FILLS and isinstance(args[-1], Tensor) and on_device(args[-1]))
            or (name == "repeat_interleave" and kwargs.get("output_size") is None)
        ):
            note(self.counts.syncs, "item" if name == "local_scalar_dense" else name)
        if backward_node() in READING_GRADIENTS and torch._C._current_autograd_node() is not self._last_node:
            self._last_node = torch._C._current_autograd_node()
            note(self.counts.syncs, "search for zeros")
        if name not in NO_KERNEL:
            note(self.counts.kernels, name)

    def _count_indexing(self, tensor: Tensor, indices: Any, value: Any = None, adds: bool = False, *_: Any) -> None:
        """TensorAdvancedIndexing.cpp."""
        indices = tensors_in(indices)
        masks = [index for index in indices if index.dtype in (torch.bool, torch.uint8)]
        host_value = value is not None and on_host(value)
        note(self.counts.kernels, "index")
        fills = host_value and value.numel() == 1 and not adds and len(indices) == len(masks) == 1
        if on_host(tensor) or (host_value and value.dim() and not fills):
            note(self.counts.mix_ups, "index")
        if fills and on_device(masks[0]):
            return  # it becomes a masked_fill_
        for index in indices:
            if on_host(index) and index.numel():
                note(self.counts.syncs, "index from the host")
            elif any(index is mask for mask in masks):
                note(self.counts.syncs, "boolean mask")
        if host_value:
            note(self.counts.syncs, "value from the host")

    @staticmethod
    def _place(result: Any, inputs: list[Tensor], place: Place) -> None:
        for tensor in tensors_in(result):
            if place_of(tensor) is Place.OPEN or not any(tensor is given for given in inputs):
                put(tensor, place)

    @contextlib.contextmanager
    def _own_draws(self) -> Iterator[None]:
        """The device has a random stream of its own."""
        hosts = torch.get_rng_state()
        torch.set_rng_state(self.generator.get_state())
        try:
            yield
        finally:
            self.generator.set_state(torch.get_rng_state())
            torch.set_rng_state(hosts)
