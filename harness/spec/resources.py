"""What a cluster has and what a trial takes. Known for this machine without starting Ray."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from dsrlm.config.sections import Train
from dsrlm.utils import machine
from dsrlm.utils.errors import UserError
from harness.spec.schema import ResourceRequest


class Resources(NamedTuple):
    cpus: int
    gpus: float


class Node(NamedTuple):
    cpus: int
    gpus: int
    gpu_fault: str = ""  # why its GPUs cannot be used, which matters only to a study that would use them


Capacity = Sequence[Node | Resources]


@functools.cache  # an nvidia-smi that hangs is waited for once
def local_gpus() -> tuple[list[machine.Gpu], str]:
    """Or else why they cannot be used."""
    try:
        return machine.gpus(), ""
    except UserError as error:
        return [], str(error)


def this_machine() -> Any:
    gpus, fault = local_gpus()
    return Node(machine.cpus().amount, len(gpus), fault)


def has_gpu(capacity: Capacity) -> bool:
    return any(node.gpus or _fault(node) for node in capacity)


def _fault(node: Node | Resources) -> str:
    return node.gpu_fault if isinstance(node, Node) else ""


def resources_of(request: ResourceRequest, train: Train, capacity: Capacity) -> Resources:
    wants_gpu = train.device == "cuda" or (train.device == "auto" and has_gpu(capacity))
    resources = Resources(
        request.cpus or (1 if train.threads == "auto" else train.threads),
        int(wants_gpu) if request.gpus is None else request.gpus,
    )
    if resources.gpus > 1:
        raise UserError(f"resources.gpus is {resources.gpus:g}, but a training uses one GPU. Ask for 1, or a fraction.")
    if train.device != "auto" and (train.device == "cuda") != bool(resources.gpus):
        raise UserError(f"train.device is {train.device}, but resources.gpus is {resources.gpus:g}. Remove one.")
    if resources.gpus and (fault := _fault(capacity[0])):
        raise UserError(fault)
    if resources.gpus and not has_gpu(capacity):
        raise UserError(
            f"resources.gpus is {resources.gpus:g}, but there is no GPU. Set it to 0, or add a without_gpu part."
        )
    if not slots(resources, capacity):
        most = max(node.cpus for node in capacity if node.gpus >= resources.gpus)
        raise UserError(
            f"resources.cpus (or train.threads) is {resources.cpus}, but no fitting node has over {most}. Lower it."
        )
    return resources


def slots(resources: Resources, capacity: Capacity) -> int:
    """How many trials run at once."""
    by_cpus = [node.cpus // resources.cpus for node in capacity]
    if not resources.gpus:
        return sum(by_cpus)
    on_one_gpu = int(1 / resources.gpus + 1e-9)
    by_gpus = [int(node.gpus) * on_one_gpu for node in capacity]
    return sum(map(min, by_cpus, by_gpus))


def places(resources: Resources, capacity: Capacity) -> int:
    """The GPUs, or else the nodes, that a trial fits on."""
    return sum(int(node.gpus) if resources.gpus else 1 for node in capacity if node.cpus >= resources.cpus)
