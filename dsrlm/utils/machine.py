"""The CPUs, memory and GPUs that this process may use. It imports no torch."""

import itertools
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from dsrlm.utils.errors import UserError

ROOT = Path("/")
MIB, GIB = 1 << 20, 1 << 30
CGROUP, SLURM = "the cgroup's limit", "SLURM's allocation"
NVIDIA_SMI_SECONDS = 30  # without persistence mode, waking 8 cards takes a good part of that
WSL_TOOLS = "usr/lib/wsl/lib"  # not on the PATH of a service, or of an SSH session
CARD = re.compile(r"GPU (\d+): .*\(UUID: (\S+)\)")
SLICE = re.compile(r"\s+MIG \S*?(\d+)gb.*\(UUID: (\S+)\)")
UNUSABLE_GPU = "the GPU cannot be used"


class Limit(NamedTuple):
    amount: int
    source: str


class Gpu(NamedTuple):
    """A card, or a MIG slice of one."""

    id: str  # as CUDA_VISIBLE_DEVICES takes it
    memory: int = 0  # 0 if unknown


def unusable_gpu(cause: str, remedy: str) -> UserError:
    return UserError(
        f"{UNUSABLE_GPU}: {cause}. {remedy}. To train on the CPU instead, hide the GPUs with CUDA_VISIBLE_DEVICES=-1."
    )


def cpus() -> Limit:
    limits = [Limit(os.cpu_count() or 1, "the machine")]
    if hasattr(os, "sched_getaffinity"):  # which a cpuset narrows too
        limits.append(Limit(len(os.sched_getaffinity(0)), "the affinity mask"))
    if allocated := _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE"):
        limits.append(Limit(allocated, SLURM))
    for folder in _cgroups("cpu"):
        quota = _numbers(folder / "cpu.max", folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us")
        if len(quota) == 2:  # with no limit, only the period is a number
            limits.append(Limit(max(1, quota[0] // quota[1]), CGROUP))
    return min(limits, key=lambda limit: limit.amount)


def memory() -> Limit:
    limits = [Limit(psutil.virtual_memory().total, "the machine")]
    by_parts = _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE") or _slurm("MEM_PER_GPU") * _slurm("GPUS_ON_NODE")
    if allocated := _slurm("MEM_PER_NODE") or by_parts:
        limits.append(Limit(allocated * MIB, SLURM))
    for folder in _cgroups("memory"):
        sizes = _numbers(folder / "memory.max", folder / "memory.high", folder / "memory.limit_in_bytes")
        limits += [Limit(size, CGROUP) for size in sizes]
    return min(limits, key=lambda limit: limit.amount)


def gpus() -> list[Gpu]:
    """Raises if there may be one that cannot be used, so that nobody takes that for a machine without any."""
    names = _visible()
    if names == []:
        return []
    in_slurm, allocated = "SLURM_JOB_ID" in os.environ and names is None, _slurm("GPUS_ON_NODE")
    try:
        found = _installed(some_are_named=bool(names))
    except UserError:
        if in_slurm and not allocated:  # a CPU node often has the GPU nodes' software
            return []
        raise
    if allocated and not found:
        raise unusable_gpu("SLURM gave this job a GPU, but nvidia-smi shows none", "Check the node's driver")
    if in_slurm and len(found) > allocated:
        raise unusable_gpu(
            f"SLURM gave this job {allocated} of the {len(found)} GPUs here",
            "Ask for GPUs with --gpus, or name those that are yours in CUDA_VISIBLE_DEVICES",
        )
    if names is None or not found:
        return list(found)
    return list(dict.fromkeys(gpu for name in names for gpu in _named(name, found)))


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _numbers(*paths: Path) -> list[int]:
    return [int(word) for path in paths for word in _read(path).split() if word.isdecimal()]


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, any of which may set the limit."""
    lines = [line.split(":", 2) for line in _read(ROOT / "proc/self/cgroup").splitlines()]
    own = {name: Path(path) for _, names, path in lines for name in names.split(",")}  # version 2 has the name ""
    for mount in map(str.split, _read(ROOT / "proc/self/mountinfo").splitlines()):
        top, folder, kind, options = mount[3], ROOT / mount[4].lstrip("/"), mount[-3], mount[-1].split(",")
        if kind == "cgroup2" or (kind == "cgroup" and controller in options):
            path = own.get("" if kind == "cgroup2" else controller, Path(top))
            # A container's mount starts at its own cgroup.
            below = path.relative_to(top) if path.is_relative_to(top) else Path()
            yield from (folder / part for part in (below, *below.parents))


def _visible() -> list[str] | None:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return None
    names = map(str.strip, visible.split(","))
    return list(itertools.takewhile(lambda name: name not in ("", "-1", "NoDevFiles"), names))


def _installed(some_are_named: bool) -> dict[Gpu, tuple[str, ...]]:
    """Each GPU with its names: its card's index and UUID, and a slice's own UUID."""
    device_files = list(ROOT.glob("dev/nvidia[0-9]*"))
    program = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=ROOT / WSL_TOOLS)
    if not program:  # a container may be given the cards without the tool
        return {Gpu(str(index)): (str(index),) for index in range(len(device_files))}
    listing, status = _ask(program, "-L")
    if listing.startswith("No devices") and not (device_files or some_are_named):
        return {}
    if status and not (some_are_named and CARD.search(listing)):
        said = " ".join(line for line in listing.splitlines() if not CARD.match(line)).strip(" .")
        raise unusable_gpu(f"nvidia-smi failed with status {status} ({said})", "Reboot, or reinstall NVIDIA's driver")
    table, _ = _ask(program, "--query-gpu=uuid,memory.total", "--format=csv,noheader,nounits")
    sizes = {uuid: int(size) * MIB for uuid, size in re.findall(r"^(\S+), (\d+)\s*$", table, re.MULTILINE)}
    found: dict[Gpu, tuple[str, ...]] = {}
    for line in listing.splitlines():
        if card := CARD.match(line):
            index, uuid = card.groups()
            whole = Gpu(uuid if SLICE.search(listing) else index, sizes.get(uuid, 0))  # slices have no index
            found[whole] = index, uuid
        elif part := SLICE.match(line):
            found.pop(whole, None)
            found[Gpu(part[2], int(part[1]) * 10**9)] = index, uuid, part[2]
    return found


def _ask(*command: str) -> tuple[str, int]:
    try:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return process.communicate(timeout=NVIDIA_SMI_SECONDS)[0], process.returncode
    except subprocess.TimeoutExpired:
        process.kill()  # and no wait, as a process that hangs in the driver does not die
        raise unusable_gpu(f"nvidia-smi gave no answer in {NVIDIA_SMI_SECONDS} s", "Reboot the machine") from None
    except OSError as error:
        return str(error), 1


def _named(name: str, found: dict[Gpu, tuple[str, ...]]) -> list[Gpu]:
    """A UUID may be cut short. CUDA itself would quietly leave out a wrong name, and all after it."""
    named = [gpu for gpu, names in found.items() if name in names or any(n.startswith(name) for n in names[1:])]
    if not named:
        raise unusable_gpu(f"CUDA_VISIBLE_DEVICES names {name}, which is not here", "Choose from `nvidia-smi -L`")
    # CUDA may number unlike cards in another order than nvidia-smi, so a card keeps the name that it was given.
    return [gpu._replace(id=name) if gpu.id.isdecimal() else gpu for gpu in named]
