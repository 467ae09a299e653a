"""A training's state as bytes, with a checksum, so that a damaged one is never trained on."""

import json
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from dsrlm.training.progress import Report
from dsrlm.utils.errors import DamagedCheckpoint


class Checkpoint(NamedTuple):
    parts: Mapping[str, Mapping[str, Tensor]]
    reports: Sequence[Report]
    format_1_data_checksum: str = ""


def dump(checkpoint: Checkpoint) -> bytes:
    tensors = {
        f"{part}:{name}": tensor.detach().cpu()
        for part, named in checkpoint.parts.items()
        for name, tensor in named.items()
    }
    tensors["reports:json"] = torch.tensor(list(json.dumps(checkpoint.reports).encode()), dtype=torch.uint8)
    return safetensors.torch.save({**tensors, "checksum": torch.tensor(_checksum(tensors))})


def load(content: bytes) -> Checkpoint:
    try:
        tensors = safetensors.torch.load(content)
        checksum = tensors.pop("checksum", None)
        if checksum is not None and int(checksum) != _checksum(tensors):
            raise DamagedCheckpoint
        reports = json.loads(bytes(tensors.pop("reports:json").tolist()))
        data_checksum = ""
        if checksum is None:  # format 1
            data_checksum, reports = reports
        reports = [Report(*fields) for fields in reports]
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise DamagedCheckpoint from None
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        part, _, name = key.partition(":")
        parts[part][name] = tensor
    return Checkpoint(parts, reports, data_checksum)


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(f"{name} {tensors[name].dtype} {list(tensors[name].shape)}".encode(), checksum)
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
