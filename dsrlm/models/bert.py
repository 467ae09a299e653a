"""BERT's and RoBERTa's forward pass over the weights of a Hugging Face model.

The library's own takes one padded batch, and costs the host several times as much. Here texts of any lengths share
each matrix product, and only attention goes block by block.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, linear, scaled_dot_product_attention

from dsrlm.models.blocks import Block, Layout
from dsrlm.utils.device import upload

FAMILIES = ("bert", "roberta", "xlm-roberta")


def fits(network: Any) -> bool:
    config = network.config
    return config.model_type in FAMILIES and not config.is_decoder and config.hidden_act == "gelu"


def make_up(network: Any) -> list[tuple[object, ...]]:
    """What a plugin may change in a network, and this pass would not follow: modules, dropout rates and hooks."""
    found = []
    for module in network.modules():
        hooks = (vars(module).get("forward"), *module._forward_pre_hooks, *module._forward_hooks)
        found.append((module, type(module), vars(module).get("p"), *hooks))
    return found


class Layer(NamedTuple):
    """A layer's modules, found once: each look-up through a module is slow."""

    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    mix: nn.Linear
    first_norm: nn.LayerNorm
    widen: nn.Linear
    narrow: nn.Linear
    second_norm: nn.LayerNorm

    @classmethod
    def of(cls, layer: Any) -> "Layer":
        heads, after = layer.attention.self, layer.attention.output
        feed_forward = (layer.intermediate.dense, layer.output.dense, layer.output.LayerNorm)
        return cls(heads.query, heads.key, heads.value, after.dense, after.LayerNorm, *feed_forward)


class Bert:
    def __init__(self, network: Any) -> None:
        self.embeddings, self.heads = network.embeddings, network.config.num_attention_heads
        self.layers = [Layer.of(layer) for layer in network.encoder.layer]
        self.first_position = 0 if network.config.model_type == "bert" else network.config.pad_token_id + 1

    def read(self, layout: Layout, dropout_rate: float, tile: int | None) -> Tensor:
        """[token, width]. With a `tile`, each matrix product takes exactly that many tokens."""
        device = self.layers[0].query.weight.device
        dtype = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else torch.float32
        rows = [layout.ids, layout.positions + self.first_position, np.zeros_like(layout.ids), layout.real]
        ids, positions, types, real = upload(rows, device)[:, None]
        sizes = [block.tokens for block in layout.blocks]
        sizes.append(len(layout.ids) - sum(sizes))
        masks = _masks(layout, real[0], dtype)

        with torch.autocast(device.type, enabled=False):
            states: Tensor = self.embeddings(input_ids=ids, token_type_ids=types, position_ids=positions)[0]
            for layer in self.layers:
                projected = _by_tiles(tile, _projection(layer, dtype), states)
                if len(layout.blocks) == 1 and not sizes[-1]:
                    attended = self._attend(projected, layout.blocks[0], masks[0], dropout_rate)
                else:
                    *parts, rest = projected.split(sizes)
                    blocks = zip(parts, layout.blocks, masks, strict=True)
                    parts = [self._attend(part, block, mask, dropout_rate) for part, block, mask in blocks]
                    attended = torch.cat([*parts, rest.new_zeros(len(rest), states.shape[1])])
                states = _by_tiles(tile, _feed_forward(layer, dtype, dropout_rate), states, attended)
        return states

    def _attend(self, projected: Tensor, block: Block, mask: Tensor | None, dropout_rate: float) -> Tensor:
        shape = (len(block.texts), block.length, 3, self.heads, -1)
        heads = projected.view(shape).permute(2, 0, 3, 1, 4)  # [3, text, head, token, width]
        # A CPU's fused kernel has no dropout, and is far slower in reduced precision. So is its softmax.
        if projected.device.type == "cpu" and (dropout_rate or projected.dtype != torch.float32):
            query, key, value = heads.contiguous().unbind()
            scores = (query @ key.mT).float().mul_(query.shape[-1] ** -0.5)
            shares = (scores if mask is None else scores.add_(mask)).softmax(-1)
            attended = _dropped(shares, dropout_rate).to(value.dtype) @ value
        else:
            query, key, value = heads.unbind()
            attended = scaled_dot_product_attention(query, key, value, mask, dropout_rate)
        return attended.transpose(1, 2).reshape(block.tokens, -1)


def _masks(layout: Layout, real: Tensor, dtype: torch.dtype) -> list[Tensor | None]:
    """What each block adds to its attention scores, if it has padding: 0 for a token, or minus infinity."""
    masks: list[Tensor | None] = []
    start = 0
    for block in layout.blocks:
        own = slice(start, start + block.tokens)
        masks.append(None if layout.real[own].all() else real[own].log().to(dtype).view(-1, 1, 1, block.length))
        start = own.stop
    return masks


def _projection(layer: Layer, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """To queries, keys and values, side by side."""
    parts = (layer.query, layer.key, layer.value)
    weight, bias = torch.cat([p.weight for p in parts]).to(dtype), torch.cat([p.bias for p in parts]).to(dtype)
    return lambda states: linear(states.to(dtype), weight, bias)


def _feed_forward(layer: Layer, dtype: torch.dtype, dropout_rate: float) -> Callable[[Tensor, Tensor], Tensor]:
    """All that follows attention. As under autocast, the states between the products stay in fp32."""
    mix, widen, narrow = ((p.weight.to(dtype), p.bias.to(dtype)) for p in (layer.mix, layer.widen, layer.narrow))

    def apply(states: Tensor, attended: Tensor) -> Tensor:
        states = _normalised(layer.first_norm, states + _dropped(linear(attended, *mix), dropout_rate))
        wide = gelu(linear(states.to(dtype), *widen))
        return _normalised(layer.second_norm, states + _dropped(linear(wide, *narrow), dropout_rate))

    return apply


def _normalised(norm: nn.LayerNorm, states: Tensor) -> Tensor:
    return layer_norm(states, norm.normalized_shape, norm.weight, norm.bias, norm.eps)


def _dropped(values: Tensor, rate: float) -> Tensor:
    return nn.functional.dropout(values, rate) if rate else values


def _by_tiles(tile: int | None, function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    if tile is None:
        return function(*tensors)
    return torch.cat([function(*parts) for parts in zip(*(tensor.split(tile) for tensor in tensors), strict=True)])
