"""Fitting a training to this machine."""

import ctypes
import platform
import re

import torch

from dsrlm.config.sections import CPU_BACKBONE, GPU_BACKBONE, Config
from dsrlm.config.settings import effective
from dsrlm.utils import machine
from dsrlm.utils.errors import UserError, is_out_of_memory

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
# By words in torch's error.
REMEDIES = {
    "not compiled with CUDA": "Install a CUDA build of torch",
    "driver": "Install a build of torch for a CUDA no newer than nvidia-smi shows, or update the driver",
    "no kernel image": "Install a build of torch that has kernels for this card: for a V100, the one for CUDA 12.6",
}


def prepare(config: Config) -> None:
    torch.set_num_threads(int(config.train.threads))
    # Either way, as a worker runs many trainings. Strict mode also makes attention's backward pass deterministic.
    torch.set_deterministic_debug_mode("error" if config.train.deterministic else "default")
    if config.train.device == "cuda":
        # cuDNN's attention plans anew for each shape of batch, and nearly every batch has its own.
        torch.backends.cuda.enable_cudnn_sdp(False)
        # Otherwise an LSTM in fp32 rounds to 10 bits.
        torch.backends.cudnn.allow_tf32 = False
    if platform.libc_ver()[0] == "glibc":
        # Otherwise every step returns its activations to the system and faults them in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 29)
        libc.mallopt(M_MMAP_THRESHOLD, 1 << 25)


def device_name(config: Config) -> str:
    return torch.cuda.get_device_name() if config.train.device == "cuda" else "cpu"


def for_evaluation_here(config: Config) -> Config:
    """A GPU evaluates in fp32, so that is how a CPU stands in for it."""
    if config.train.device == "cuda":
        if not torch.cuda.is_available():
            return config.changed({"train.device": "cpu", "train.precision": "fp32"})
        _check_gpu()
    return config


def resolve(config: Config) -> Config:
    """Replaces each `auto` with what will run."""
    settings, device = effective(config), config.train.device
    gpu = device == "cuda" or (device == "auto" and bool(machine.gpus() or torch.cuda.is_available()))
    if gpu:
        _check_gpu()
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        if settings.get("train.precision") == "bf16" != precision:
            raise UserError(
                f"train.precision is bf16, which the {torch.cuda.get_device_name()} does not have. "
                "Set it to fp16, which suits every GPU, or to fp32."
            )
    else:
        precision = "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"
    choices = {
        "model.backbone": GPU_BACKBONE if gpu else CPU_BACKBONE,
        "train.device": "cuda" if gpu else "cpu",
        "train.precision": precision,
        "train.threads": min(torch.get_num_threads(), machine.cpus().amount),
    }
    return config.changed({key: value for key, value in choices.items() if settings.get(key) == "auto"})


def _check_gpu() -> None:
    """Runs a kernel, as torch also calls a card available for which it has none."""
    try:
        torch.ones(1, device="cuda").item()
    except (RuntimeError, AssertionError) as error:  # the second is a CPU build's
        if is_out_of_memory(error):
            raise
        cause = re.split(r"\.\s|\n", str(error))[0]
        remedy = next((remedy for sign, remedy in REMEDIES.items() if sign in cause), "Check it with nvidia-smi")
        raise machine.unusable_gpu(f'torch {torch.__version__} says "{cause}"', remedy) from None
