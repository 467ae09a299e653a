"""Replaces each `auto` setting with what this machine will run."""

import torch

from dsrlm.config import CPU_BACKBONE, GPU_BACKBONE, Config
from dsrlm.errors import UserError
from dsrlm.settings import build, effective


def resolve(config: Config) -> Config:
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
    return build({key: choice for key, choice in choices.items() if settings.get(key) == "auto"}, settings)
