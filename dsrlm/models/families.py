"""Where Hugging Face's families of models differ: their dropout, their layers and their precision."""

import copy
import functools
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from dsrlm.utils.errors import UserError

DROPOUT_RATE = re.compile(r"dropout|pdrop")


def copy_with_dropout(pretrained: Any, rate: float) -> Any:
    """The model's encoder, with every dropout at this rate. It draws nothing from the training's random stream."""
    with torch.random.fork_rng(devices=[]):
        if rate:
            # Most families read their rates from the config as they are built, and some then leave the module out.
            model = type(pretrained)(_config_with_dropout(pretrained.config, rate))
            model.load_state_dict(pretrained.state_dict())
        else:
            model = copy.deepcopy(pretrained)
    network = model.get_encoder() if model.config.is_encoder_decoder else model
    for module in network.modules():
        if isinstance(module, nn.Dropout):
            module.p = rate
    return network.eval()


def _config_with_dropout(original: Any, rate: float) -> Any:
    config = copy.deepcopy(original)
    for name, value in list(vars(config).items()):
        if name in config.sub_configs and value is not None:
            setattr(config, name, _config_with_dropout(value, rate))
        elif type(value) in (int, float) and DROPOUT_RATE.search(name):
            setattr(config, name, rate)
        elif type(value) in (int, float) and name.endswith("layerdrop"):  # would come on with the dropout
            setattr(config, name, 0.0)
    return config


@torch.no_grad()
def check_dropout_acts(network: Any, ids: Tensor, name: str) -> None:
    """Some families have no dropout at all. Any dropout draws random numbers, however low its rate."""
    with torch.random.fork_rng(devices=[]):
        before = torch.get_rng_state()
        network.train()(input_ids=ids, attention_mask=torch.ones_like(ids))
        if torch.equal(torch.get_rng_state(), before):
            raise UserError(f"model.dropout has no effect here: {name} has no dropout. Remove it.")


def lowest_layers(network: Any, count: int, name: str) -> nn.ModuleList:
    """The modules of that many layers. XLM keeps each part of a layer in a list of its own."""
    depth = network.config.num_hidden_layers
    if count >= depth:
        raise UserError(f"model.frozen_layers must be less than the {depth} layers of {name}")
    if count and network.config.model_type == "albert" and network.config.num_hidden_groups == 1:
        return _untie_lowest_layers(network.encoder, count)
    stacks = list(_lists_of_length(network, depth))
    if count and not stacks:
        raise UserError(
            f"the layers of {name} share weights or form no single stack, so the lowest cannot be frozen. "
            "Set model.frozen_layers to 0."
        )
    return nn.ModuleList(layer for stack in stacks for layer in stack[:count])


def _untie_lowest_layers(encoder: Any, count: int) -> nn.ModuleList:
    """ALBERT applies one layer again and again. The lowest applications get a copy of their own."""
    layers = encoder.albert_layer_groups = _TwoLayers(encoder.albert_layer_groups[0], count)
    encoder.config.num_hidden_groups = encoder.config.num_hidden_layers  # so that it asks for each layer by number
    return nn.ModuleList([encoder.embedding_hidden_mapping_in, layers.lower])


class _TwoLayers(nn.Module):
    """Stands for a list of layers. A true list would put the same weights in a checkpoint under several names."""

    def __init__(self, layer: nn.Module, lower_count: int) -> None:
        super().__init__()
        self.lower, self.upper, self.lower_count = copy.deepcopy(layer), layer, lower_count

    def __getitem__(self, number: int) -> nn.Module:
        return self.lower if number < self.lower_count else self.upper


def _lists_of_length(module: nn.Module, length: int) -> Iterator[nn.ModuleList]:
    """Only the outermost lists count: one within a layer may have that length by chance."""
    for child in module.children():
        if not isinstance(child, nn.ModuleList):
            yield from _lists_of_length(child, length)
        elif len(child) == length:
            yield child


def allow_autocast(network: Any) -> None:
    """DeBERTa v1 masks 16-bit scores with the lowest number of its queries' type, which a bias has made fp32."""
    if network.config.model_type != "deberta":
        return
    for module in network.modules():
        if hasattr(module, "q_bias"):
            module.transpose_for_scores = functools.partial(_split_in_autocast_type, module.num_attention_heads)


def _split_in_autocast_type(heads: int, states: Tensor) -> Tensor:
    """Splits a tensor among the heads, as the method that it replaces does."""
    if torch.is_autocast_enabled(states.device.type):
        states = states.to(torch.get_autocast_dtype(states.device.type))
    return states.view(*states.shape[:-1], heads, -1).transpose(1, 2)
