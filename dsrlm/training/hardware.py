"""Fitting a training to this machine."""

import ctypes
import platform

import torch

from dsrlm.config.sections import CPU_BACKBONE, GPU_BACKBONE, Config
from dsrlm.config.settings import effective
from dsrlm.utils.errors import UserError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def prepare(config: Config) -> None:
    torch.set_num_threads(int(config.train.threads))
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
    if config.train.device == "cuda" and not torch.cuda.is_available():
        return config.changed({"train.device": "cpu", "train.precision": "fp32"})
    return config


def resolve(config: Config) -> Config:
    """Replaces each `auto` with what will run."""
    settings = effective(config)
    gpu = config.train.device != "cpu" and torch.cuda.is_available()
    if config.train.device == "cuda" and not gpu:
        raise UserError("train.device is cuda, but torch sees no GPU. Use auto or cpu.")
    if gpu:
        bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        bf16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    choices = {
        "model.backbone": GPU_BACKBONE if gpu else CPU_BACKBONE,
        "train.device": "cuda" if gpu else "cpu",
        "train.precision": "bf16" if bf16 else "fp32",
        "train.threads": torch.get_num_threads(),
    }
    return config.changed({key: value for key, value in choices.items() if settings.get(key) == "auto"})
