"""What a cluster has and what a trial takes. Known for this machine without starting Ray."""

import os
import shutil
import subprocess
from typing import NamedTuple

from dsrlm.config import Train
from dsrlm.errors import UserError
from harness.spec import Resources


class Share(NamedTuple):
    cpus: int
    gpus: float


Capacity = list[Share]  # one for each node


def this_machine() -> Share:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    listing = (
        subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
        if shutil.which("nvidia-smi")
        else ""
    )
    gpus = sum(line.startswith("GPU ") for line in listing.splitlines())
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        gpus = min(gpus, len([device for device in visible.split(",") if device not in ("", "-1", "NoDevFiles")]))
    return Share(cpus, gpus)


def has_gpu(capacity: Capacity) -> bool:
    return any(node.gpus for node in capacity)


def share_of(resources: Resources, train: Train, capacity: Capacity) -> Share:
    wants_gpu = train.device == "cuda" or (train.device == "auto" and has_gpu(capacity))
    share = Share(
        resources.cpus or (1 if train.threads == "auto" else train.threads),
        int(wants_gpu) if resources.gpus is None else resources.gpus,
    )
    if share.gpus > 1:
        raise UserError(f"resources.gpus is {share.gpus:g}, but a training uses one GPU. Ask for 1, or a fraction.")
    if train.device != "auto" and (train.device == "cuda") != bool(share.gpus):
        raise UserError(f"train.device is {train.device}, but resources.gpus is {share.gpus:g}. Remove one.")
    if share.gpus and not has_gpu(capacity):
        raise UserError(
            f"resources.gpus is {share.gpus:g}, but there is no GPU. Set it to 0, or add a without_gpu part."
        )
    if not slots(share, capacity):
        most = max(node.cpus for node in capacity if node.gpus >= share.gpus)
        raise UserError(
            f"resources.cpus (or train.threads) is {share.cpus}, but no fitting node has over {most}. Lower it."
        )
    return share


def slots(share: Share, capacity: Capacity) -> int:
    """How many trials run at once."""
    a_gpu = int(1 / share.gpus + 1e-9) if share.gpus else 0
    return sum(min(node.cpus // share.cpus, int(node.gpus) * a_gpu if share.gpus else node.cpus) for node in capacity)


def places(share: Share, capacity: Capacity) -> int:
    """The GPUs, or else the nodes, that a trial fits on."""
    return sum(int(node.gpus) if share.gpus else 1 for node in capacity if node.cpus >= share.cpus)
