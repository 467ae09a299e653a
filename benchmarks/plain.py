"""The plain padded loop that our step is compared with. The model and its losses are the same."""

import contextlib
from collections.abc import Iterator
from unittest import mock

from dsrlm.models.blocks import Block
from dsrlm.models.transformer import Transformer
from dsrlm.training.trainer import Trainer

PLAIN = {"model.dropout": 0.1, "model.freeze_embeddings": False}


def one_block(lengths: list[int], *_: object) -> list[Block]:
    return [Block(list(range(len(lengths))), max(lengths))]


@contextlib.contextmanager
def plain_loop(trainer: Trainer) -> Iterator[None]:
    """The libraries' defaults: their model and attention, one batch padded to its longest text, and unfused Adam."""
    [backbone] = [module for module in trainer.model.modules() if isinstance(module, Transformer)]
    backbone.network.set_attn_implementation("sdpa")
    for group in (group for adam in trainer.optimisers.adams.values() for group in adam.param_groups):
        group["fused"] = None
    for adam in trainer.optimisers.adams.values():
        vars(adam).pop("_step_supports_amp_scaling", None)  # only the fused kernel takes the loss scale
    with mock.patch.dict(vars(backbone), bert=None, _as_built=None, _blocks=one_block):
        yield
