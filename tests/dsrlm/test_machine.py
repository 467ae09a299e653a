"""What a machine has, and how a training fits itself to it."""

import json
import os

import pytest
import torch

from dsrlm import fit
from dsrlm.training import hardware
from dsrlm.utils import machine
from dsrlm.utils.errors import UserError
from dsrlm.utils.machine import CGROUP, GIB, MIB, SLURM
from tests.helpers import SMALL, build, trainer_for
from tests.machines import MISMATCH, SEVEN_SLICES, TWO_CARDS, nvidia_smi, pretend

NESTED_V2 = {
    "proc/self/cgroup": "0::/jobs/job_7/step_0\n",
    "proc/self/mountinfo": "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
    "sys/fs/cgroup/jobs/cpu.max": "800000 100000\n",
    "sys/fs/cgroup/jobs/job_7/cpu.max": "450000 100000\n",
    "sys/fs/cgroup/jobs/job_7/memory.max": f"{GIB}\n",
    "sys/fs/cgroup/jobs/job_7/step_0/cpu.max": "max 100000\n",
    "sys/fs/cgroup/jobs/job_7/step_0/memory.max": "max\n",
    "sys/fs/cgroup/jobs/job_8/cpu.max": "100000 100000\n",
}
POD_V2 = {
    "proc/self/cgroup": "0::/\n",
    "proc/self/mountinfo": NESTED_V2["proc/self/mountinfo"],
    "sys/fs/cgroup/cpu.max": "50000 100000\n",
    "sys/fs/cgroup/memory.max": f"{2 * GIB}\n",
    "sys/fs/cgroup/memory.high": f"{GIB}\n",
}
DOCKER_V1 = {
    "proc/self/cgroup": "4:memory:/docker/ab/inner\n3:cpu,cpuacct:/docker/ab/inner\n0::/\n",
    "proc/self/mountinfo": "37 36 0:33 /docker/ab /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
    "40 36 0:36 /docker/ab /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "300000\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/cpu,cpuacct/inner/cpu.cfs_quota_us": "-1\n",
    "sys/fs/cgroup/cpu,cpuacct/inner/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
    "sys/fs/cgroup/memory/inner/memory.limit_in_bytes": f"{GIB}\n",
}
JOB = {"SLURM_JOB_ID": 7}
SLICES = [f"MIG-{number}abc" for number in range(7)]


@pytest.mark.parametrize(
    ("files", "variables", "cpus", "memory"),
    [
        (NESTED_V2, {}, (4, CGROUP), (GIB, CGROUP)),
        (POD_V2, {}, (1, CGROUP), (GIB, CGROUP)),
        (DOCKER_V1, {}, (3, CGROUP), (GIB, CGROUP)),
        (NESTED_V2, {"SLURM_CPUS_PER_TASK": 2, "SLURM_CPUS_ON_NODE": 8}, (2, SLURM), (GIB, CGROUP)),
        ({}, {"SLURM_CPUS_ON_NODE": 8, "SLURM_MEM_PER_CPU": 100}, (8, SLURM), (800 * MIB, SLURM)),
        ({}, {"SLURM_MEM_PER_NODE": 500}, (96, "the machine"), (500 * MIB, SLURM)),
        ({}, {"SLURM_GPUS_ON_NODE": 2, "SLURM_MEM_PER_GPU": 300}, (96, "the machine"), (600 * MIB, SLURM)),
    ],
)
def test_the_tightest_limit_holds(monkeypatch, tmp_path, files, variables, cpus, memory):
    pretend(monkeypatch, tmp_path, files, variables)
    assert (machine.cpus(), machine.memory()) == (cpus, memory)


def test_a_training_takes_no_more_threads_than_it_has_cpus(monkeypatch, tmp_path):
    pretend(monkeypatch, tmp_path, NESTED_V2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 48)
    assert hardware.resolve(build({"train.device": "cpu"})).train.threads == 4
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {5, 6})
    assert machine.cpus() == (2, "the affinity mask")


@pytest.mark.parametrize(
    ("listing", "status", "variables", "ids"),
    [
        (TWO_CARDS, 0, {}, ["0", "1"]),
        (TWO_CARDS, 0, {"CUDA_VISIBLE_DEVICES": "1, 0"}, ["1", "0"]),
        (TWO_CARDS, 0, {"CUDA_VISIBLE_DEVICES": "1,-1,0"}, ["1"]),
        (TWO_CARDS, 0, {"CUDA_VISIBLE_DEVICES": "GPU-bb"}, ["GPU-bb"]),
        (TWO_CARDS, 0, JOB | {"SLURM_GPUS_ON_NODE": 1, "CUDA_VISIBLE_DEVICES": "1"}, ["1"]),
        (TWO_CARDS, 0, JOB | {"SLURM_GPUS_ON_NODE": 2}, ["0", "1"]),
        (TWO_CARDS + "Unable to determine the device handle for gpu 2\n", 255, {"CUDA_VISIBLE_DEVICES": "0"}, ["0"]),
        (SEVEN_SLICES, 0, {}, SLICES),
        (SEVEN_SLICES, 0, {"CUDA_VISIBLE_DEVICES": "0"}, SLICES),
        (SEVEN_SLICES, 0, {"CUDA_VISIBLE_DEVICES": "MIG-3abc,MIG-5abc"}, ["MIG-3abc", "MIG-5abc"]),
        (SEVEN_SLICES + "GPU 1: NVIDIA A100 (UUID: GPU-bbbb-1)\n", 0, {}, [*SLICES, "GPU-bbbb-1"]),
        ("No devices were found\n", 6, {}, []),
        (MISMATCH, 18, {"CUDA_VISIBLE_DEVICES": ""}, []),
        (MISMATCH, 18, JOB, []),
    ],
)
def test_gpus_and_slices_are_counted(monkeypatch, tmp_path, listing, status, variables, ids):
    pretend(monkeypatch, tmp_path, variables=variables)
    nvidia_smi(tmp_path / "bin", listing, status)
    assert [gpu.id for gpu in machine.gpus()] == ids


def test_a_gpu_is_found_where_nvidia_smi_is_not_on_the_path(monkeypatch, tmp_path):
    pretend(monkeypatch, tmp_path, {"dev/nvidia3": "", "dev/nvidiactl": ""})
    assert machine.gpus() == [("0", 0)]
    nvidia_smi(tmp_path / machine.WSL_TOOLS, TWO_CARDS)
    assert machine.gpus() == [("0", 15 * GIB), ("1", 15 * GIB)]


@pytest.mark.parametrize(
    ("listing", "status", "variables", "message"),
    [
        (MISMATCH, 18, {}, "version mismatch.*reinstall"),
        ("No devices were found\n", 6, {}, "No devices.*reinstall"),
        (None, 0, {}, "no answer.*Reboot"),
        ("No devices were found\n", 6, {"CUDA_VISIBLE_DEVICES": "0"}, "No devices were found"),
        (TWO_CARDS, 0, {"CUDA_VISIBLE_DEVICES": "0,2"}, "names 2, which is not here"),
        (TWO_CARDS, 0, JOB, "SLURM gave this job 0 of the 2 GPUs"),
        ("", 0, JOB | {"SLURM_GPUS_ON_NODE": 1}, "nvidia-smi shows none"),
        pytest.param(
            *(TWO_CARDS, 0, {}, r"torch \S+ says.*Install a.* build"),
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="this torch can use a GPU"),
        ),
    ],
)
def test_a_gpu_that_cannot_be_used_is_an_error_unless_the_cpu_is_asked_for(
    monkeypatch, tmp_path, listing, status, variables, message
):
    pretend(monkeypatch, tmp_path, {"dev/nvidia0": ""}, variables)
    if listing is None:
        monkeypatch.setattr(machine, "NVIDIA_SMI_SECONDS", 0.1)
    nvidia_smi(tmp_path / "bin", listing, status)
    with pytest.raises(UserError, match=f"the GPU cannot be used.*{message}.*CUDA_VISIBLE_DEVICES=-1"):
        hardware.resolve(build({}))
    assert hardware.resolve(build({"train.device": "cpu"})).train.device == "cpu"


@pytest.mark.parametrize(
    ("said", "message"),
    [
        (
            "The NVIDIA driver on your system is too old (found version 12040). Please update",
            "12040.*update the driver",
        ),
        ("CUDA error: no kernel image is available for execution on the device\nSearch for", "for a V100"),
    ],
)
def test_torchs_reason_gets_its_remedy(monkeypatch, said, message):
    def fail(*size, device):
        raise RuntimeError(said)

    monkeypatch.setattr(torch, "ones", fail)
    with pytest.raises(UserError, match=message):
        hardware.resolve(build({"train.device": "cuda"}))


def test_a_gpu_without_bf16_takes_fp16(monkeypatch):
    monkeypatch.setattr(hardware, "_check_gpu", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla T4")
    for has_bf16, precision in ((True, "bf16"), (False, "fp16")):
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation, has=has_bf16: has)
        assert hardware.resolve(build({"train.device": "cuda"})).train.precision == precision
    with pytest.raises(UserError, match=r"which the Tesla T4 does not have\. Set it to fp16"):
        hardware.resolve(build({"train.device": "cuda", "train.precision": "bf16"}))


def test_a_deterministic_training_leaves_the_next_one_free(tiny):
    for deterministic in (True, False):
        trainer = trainer_for({"model.backbone": tiny["bert"], "train.deterministic": deterministic})
        assert all(term.isfinite() for term in trainer.train_step(0).values())
        assert torch.are_deterministic_algorithms_enabled() == deterministic
        assert not torch.is_deterministic_algorithms_warn_only_enabled()


def test_a_training_from_before_the_setting_counts_as_not_deterministic(tmp_path):
    config = SMALL | {"model.backbone": "none", "train.epochs": 0.1}
    metrics = fit(config, tmp_path, verbose=False).metrics
    run = json.loads((tmp_path / "run.json").read_text())
    del run["settings"]["train.deterministic"]
    (tmp_path / "run.json").write_text(json.dumps(run))
    assert fit(config, tmp_path, verbose=False).metrics == metrics
    with pytest.raises(UserError, match=r"train\.deterministic: False -> True"):
        fit(config | {"train.deterministic": True}, tmp_path, verbose=False)
    fit(config | {"train.deterministic": True}, tmp_path / "other", verbose=False)
    assert not torch.are_deterministic_algorithms_enabled()  # the caller's own choice
