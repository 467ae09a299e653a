"""What a cluster has and what a trial takes. Known for this machine without starting Ray."""

import functools
import sys
from collections.abc import Sequence
from typing import NamedTuple

from dsrlm.config.sections import Train
from dsrlm.utils import machine
from dsrlm.utils.errors import UserError
from harness.spec.schema import ResourceRequest

DRIVER_BYTES = 3 * machine.GIB // 2  # with Ray's own processes, and MLflow's
LARGEST_STORE = (2 if sys.platform == "darwin" else 8) * machine.GIB  # Ray may refuse a larger object store


class Resources(NamedTuple):
    cpus: int
    gpus: float


class Usage(NamedTuple):
    """A trial's peak memory, in bytes."""

    host: int
    device: int = 0
    card: int = 0  # all that its GPU has


class Node(NamedTuple):
    cpus: int
    gpus: int
    memory: int = 1 << 50  # for trials; if unknown, enough
    gpu_memory: int = 0  # of its smallest GPU, if known
    cpus_by: str = "the cluster"  # what sets the limit
    memory_by: str = "the cluster"
    gpu_fault: str = ""  # why its GPUs cannot be used, which matters only to a study that would use them


Capacity = Sequence[Node]


@functools.cache  # an nvidia-smi that hangs is waited for once
def local_gpus() -> tuple[list[machine.Gpu], str]:
    """Or else why they cannot be used."""
    try:
        return machine.gpus(), ""
    except UserError as error:
        return [], str(error)


def store_bytes() -> int:
    return min(machine.memory().amount // 8, LARGEST_STORE)


def this_machine() -> Node:
    cpus, memory, (gpus, fault) = machine.cpus(), machine.memory(), local_gpus()
    room = max(machine.MIB, memory.amount - store_bytes() - DRIVER_BYTES)
    smallest = min((gpu.memory for gpu in gpus), default=0)
    return Node(cpus.amount, len(gpus), room, smallest, cpus.source, memory.source, fault)


def has_gpu(capacity: Capacity) -> bool:
    return any(node.gpus or node.gpu_fault for node in capacity)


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
    if resources.gpus and (fault := capacity[0].gpu_fault):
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


def on_one_gpu(share: float) -> int:
    return int(1 / share + 1e-9)


def slots(resources: Resources, capacity: Capacity, memory: int = 1) -> int:
    """How many trials fit at once, if each takes that much of the host's memory."""
    by_host = [min(node.cpus // resources.cpus, node.memory // memory) for node in capacity]
    if not resources.gpus:
        return sum(by_host)
    return sum(map(min, by_host, [node.gpus * on_one_gpu(resources.gpus) for node in capacity]))


def places(resources: Resources, capacity: Capacity) -> int:
    """The GPUs, or else the nodes, that a trial fits on."""
    return sum(node.gpus if resources.gpus else 1 for node in capacity if node.cpus >= resources.cpus)
