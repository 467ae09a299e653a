"""Where a tensor lies. The label is on its storage, so that views, `.data` and saved tensors share it."""

import enum
from typing import Any

import torch
from torch import Tensor

CUDA = torch.device("cuda", 0)


class Place(enum.Enum):
    HOST = enum.auto()
    PINNED = enum.auto()
    DEVICE = enum.auto()
    # Made inside torch beside some other tensor, such as a gradient's zeros. What it first meets decides.
    OPEN = enum.auto()


def place_of(tensor: Tensor) -> Place:
    return getattr(tensor.untyped_storage(), "place", Place.HOST)


def put(tensor: Tensor, place: Place) -> Tensor:
    vars(tensor.untyped_storage())["place"] = place
    return tensor


def on_device(tensor: Tensor) -> bool:
    return place_of(tensor) is Place.DEVICE


def on_host(tensor: Tensor) -> bool:
    return place_of(tensor) in (Place.HOST, Place.PINNED)


def tensors_in(*values: Any) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(*value)
    return found
