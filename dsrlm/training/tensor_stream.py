"""The safetensors format as a stream. The library itself needs a whole file in memory, or on the local disk."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from dsrlm.training.disk import Pieces

DTYPES = {
    "BOOL": torch.bool,
    "BF16": torch.bfloat16,
    "C64": torch.complex64,
    **{f"F{bits}": getattr(torch, f"float{bits}") for bits in (16, 32, 64)},
    **{f"I{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": getattr(torch, f"uint{bits}") for bits in (8, 16, 32, 64)},
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
LONGEST_HEADER = 100_000_000  # as in the library


def header(tensors: Mapping[str, Tensor]) -> bytes:
    """What comes before their bytes, which must follow in this order."""
    offsets = itertools.pairwise(itertools.accumulate((tensor.nbytes for tensor in tensors.values()), initial=0))
    entries = {
        name: {"dtype": NAMES[tensor.dtype], "shape": tensor.shape, "data_offsets": place}
        for (name, tensor), place in zip(tensors.items(), offsets, strict=True)
    }
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def raw(tensor: Tensor) -> memoryview:
    """No copy, if it lies in one piece on the CPU."""
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data


def dump(tensors: Mapping[str, Tensor]) -> Iterator[bytes | memoryview]:
    # The widest first, which aligns each for a reader that maps the file.
    ordered = dict(sorted(tensors.items(), key=lambda item: -item[1].itemsize))
    yield header(ordered)
    yield from map(raw, ordered.values())


def load(content: Pieces) -> dict[str, Tensor]:
    """Raises ValueError for anything but a whole file."""
    reader, tensors, offset = _Reader(content), {}, 0
    length = int.from_bytes(reader.take(8), "little")
    if length > LONGEST_HEADER:
        raise ValueError("it has no header")
    try:
        entries = {**json.loads(reader.take(length))}
        entries.pop("__metadata__", None)
        for name, entry in sorted(entries.items(), key=lambda item: item[1]["data_offsets"]):
            dtype, start = DTYPES[entry["dtype"]], offset
            offset += math.prod(entry["shape"]) * dtype.itemsize
            if entry["data_offsets"] != [start, offset] or min(entry["shape"], default=0) < 0:
                raise ValueError(f"{name} has a wrong size")
            tensors[name] = torch.empty(entry["shape"], dtype=dtype)
            reader.fill(raw(tensors[name]))
    except (KeyError, TypeError):
        raise ValueError("its header is damaged") from None
    return tensors


class _Reader:
    def __init__(self, content: Pieces) -> None:
        self._pieces, self._rest = iter(content), memoryview(b"")

    def take(self, size: int) -> bytearray:
        taken = bytearray(size)
        self.fill(memoryview(taken))
        return taken

    def fill(self, target: memoryview) -> None:
        while target:
            if not self._rest:
                if (piece := next(self._pieces, None)) is None:
                    raise ValueError("it ends too early")
                self._rest = memoryview(piece)
            size = min(len(target), len(self._rest))
            target[:size] = self._rest[:size]
            target, self._rest = target[size:], self._rest[size:]
