"""Made-up machines: a tree in place of /proc, /sys and /dev, and an nvidia-smi."""

import os

from dsrlm.utils import machine

TWO_CARDS = "GPU 0: Tesla T4 (UUID: GPU-aaaa-0)\nGPU 1: Tesla T4 (UUID: GPU-bbbb-1)\n"
SEVEN_SLICES = "GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-aaaa-0)\n" + "".join(
    f"  MIG 1g.5gb      Device  {number}: (UUID: MIG-{number}abc)\n" for number in range(7)
)
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch\n"


def nvidia_smi(folder, listing, status=0, mebibytes=15360):
    """The environment in which it is found. With no listing, it hangs."""
    folder.mkdir(parents=True, exist_ok=True)
    sizes = f"GPU-aaaa-0, {mebibytes}\nGPU-bbbb-1, {mebibytes}\n"
    answer = f'[ "$1" = -L ] && printf "{listing}" || printf "{sizes}"\nexit {status}'
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\n{'exec /bin/sleep 60' if listing is None else answer}\n")
    (folder / "nvidia-smi").chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def pretend(monkeypatch, root, files=(), variables=()):
    """A machine of 96 cores that has these files and variables, and no other limit or GPU."""
    monkeypatch.setattr(machine, "ROOT", root)
    monkeypatch.setattr(os, "cpu_count", lambda: 96)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(96))
    for name in [name for name in os.environ if name.startswith(("SLURM_", "CUDA_VISIBLE"))]:
        monkeypatch.delenv(name)
    for name, value in ({"PATH": str(root / "bin")} | dict(variables)).items():
        monkeypatch.setenv(name, str(value))
    for name, text in dict(files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
