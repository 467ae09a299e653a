"""Texts to one vector a token, from a pretrained transformer or a BiLSTM."""

import torch
from torch import Tensor, nn

from dsrlm.config.effects import unused_settings
from dsrlm.config.sections import Config
from dsrlm.models.encoded import Encoded
from dsrlm.models.lstm import WordLstm
from dsrlm.models.transformer import Transformer
from dsrlm.utils.device import REDUCED_PRECISIONS
from dsrlm.utils.errors import UserError


class Encoder(nn.Module):
    """The backbone that a config names. Only it runs in reduced precision."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        if "optim.lm_lr" in unused_settings(config):
            raise UserError('a model with an Encoder needs its settings: register it with like="classifier"')
        self.backbone = WordLstm(config) if config.model.backbone == "bilstm" else Transformer(config)
        self.width = self.backbone.width
        self.precision = REDUCED_PRECISIONS.get(config.train.precision)
        self._learning = {name for name, parameter in self.named_parameters() if parameter.requires_grad}

    def constants(self) -> list[Tensor]:
        """What stays as it was pretrained, and so needs no place in a checkpoint."""
        return [p for name, p in self.named_parameters() if name not in self._learning] + list(self.buffers())

    def forward(self, texts: list[str]) -> Encoded:
        device = next(self.parameters()).device.type
        # A GPU evaluates in fp32, where no batch changes a score. A CPU is too slow for that, and has its own way.
        reduced = self.precision is not None and (self.training or device == "cpu")
        with torch.autocast(device, self.precision, enabled=reduced):
            encoded: Encoded = self.backbone(texts)
        return encoded
