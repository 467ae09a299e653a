"""A training's state as a stream of bytes, with a checksum, so that a damaged one is never trained on."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from dsrlm.training import tensor_stream
from dsrlm.training.disk import Pieces
from dsrlm.training.progress import Report, Stretch
from dsrlm.training.types import RulesInWords
from dsrlm.utils.errors import DamagedCheckpoint


class Checkpoint(NamedTuple):
    parts: Mapping[str, Mapping[str, Tensor]]
    reports: Sequence[Report]
    stretch: Stretch = Stretch()
    best_rules: RulesInWords = ()
    format_1_data_checksum: str = ""

    @property
    def size(self) -> int:
        return sum(tensor.nbytes for named in self.parts.values() for tensor in named.values())


def dump(checkpoint: Checkpoint) -> Iterator[bytes | memoryview]:
    """It reads the training's own tensors, so no step may be taken before it is used up."""
    tensors = {f"{part}:{name}": tensor for part, named in checkpoint.parts.items() for name, tensor in named.items()}
    texts = {"reports": checkpoint.reports, "stretch": checkpoint.stretch, "rules": checkpoint.best_rules}
    for name, value in texts.items():
        tensors[f"{name}:json"] = torch.frombuffer(bytearray(json.dumps(value).encode()), dtype=torch.uint8)
    tensors, checksum = dict(sorted(tensors.items())), 0
    yield tensor_stream.header({**tensors, "checksum": torch.tensor(checksum)})
    for name, tensor in tensors.items():
        tensor = tensor.cpu()
        checksum = _checksum(name, tensor, checksum)
        yield tensor_stream.raw(tensor)
    yield tensor_stream.raw(torch.tensor(checksum))


def load(content: Pieces) -> Checkpoint:
    try:
        tensors, found = tensor_stream.load(content), 0
        checksum = tensors.pop("checksum", None)
        for name in sorted(tensors):
            found = _checksum(name, tensors[name], found)
        if checksum is not None and int(checksum) != found:
            raise DamagedCheckpoint
        names = [name for name in ("reports", "stretch", "rules") if f"{name}:json" in tensors]
        texts = {name: json.loads(bytes(tensor_stream.raw(tensors.pop(f"{name}:json")))) for name in names}
        data_checksum, reports = texts["reports"] if checksum is None else ("", texts["reports"])  # format 1, or later
        reports = [Report(*fields) for fields in reports]
        stretch = Stretch(*texts.get("stretch", ()))
    except (KeyError, TypeError, ValueError):
        raise DamagedCheckpoint from None
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        part, _, name = key.partition(":")
        parts[part][name] = tensor
    return Checkpoint(parts, reports, stretch, texts.get("rules", ()), data_checksum)


def _checksum(name: str, tensor: Tensor, so_far: int) -> int:
    so_far = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), so_far)
    return zlib.crc32(tensor_stream.raw(tensor), so_far)
