"""A pretrained transformer as a backbone: its tokens, its frozen weights and its passes."""

import functools
import itertools
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from dsrlm.config.sections import Config
from dsrlm.models import bert, families
from dsrlm.models.blocks import Block, Layout, lay_out, passes, round_up, similar_lengths
from dsrlm.models.encoded import Encoded
from dsrlm.models.pretrained import load_pretrained
from dsrlm.reasoner.recompute import recomputed
from dsrlm.utils.device import REDUCED_PRECISIONS, upload
from dsrlm.utils.process import cached_for_call

MOST_TOKENS = 512
CACHED_PARAMETERS = 40_000_000  # a larger model is read again for each training, and not held twice
# What one more block costs, in padding tokens of a model this wide: as a pass of its own, or within a pass.
COSTED_WIDTH = 384
PASS_COST = {"cpu": 120, "cuda": 4000}
BLOCK_COST = {"cpu": 8, "cuda": 4000}
PASS_TOKENS = {"cpu": 4096, "cuda": 16384}
# Kernels are chosen or compiled for each shape, so a block's length and a pass's tokens are multiples of these.
LENGTH_MULTIPLE = {"cpu": 4, "cuda": 32}
TOKENS_MULTIPLE = 16
TILE = 256  # tokens; fewer make the matrix products slower
# A batch whose activations take more than this is read in smaller passes, and those that do not fit are recomputed.
KEPT_BYTES = {"cpu": 3 << 29, "cuda": 8 << 30}

_load_once: Any = cached_for_call(2)(load_pretrained)


class Transformer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        settings = config.model
        self.tokenizer, pretrained = _load_once("model.backbone", settings.backbone, "AutoModel")
        if pretrained.num_parameters() > CACHED_PARAMETERS:
            _load_once.cache_clear()
        self.network = families.copy_with_dropout(pretrained, settings.dropout)
        if getattr(self.network, "pooler", None) is not None:
            self.network.pooler = None
        if config.train.device == "cpu":  # where the fused kernel is far slower in bf16
            self.network.set_attn_implementation("eager")
        self.width: int = pretrained.config.hidden_size
        positions = getattr(pretrained.config, "max_position_embeddings", None) or -1  # XLNet's -1 is no limit
        self.longest = min(self.tokenizer.model_max_length, positions if positions > 0 else MOST_TOKENS, MOST_TOKENS)
        # Below all that learns, no layer keeps anything for the backward pass.
        unreached = settings.frozen_layers if settings.freeze_embeddings else 0
        self.keeping_layers: int = self.network.config.num_hidden_layers - unreached
        self.dropout_rate = settings.dropout
        if self.dropout_rate:
            sample = self.tokenizer("Ann met her son Bob.", return_tensors="pt")["input_ids"]
            families.check_dropout_acts(self.network, sample, settings.backbone)
        families.allow_autocast(self.network)

        frozen = families.lowest_layers(self.network, settings.frozen_layers, settings.backbone).requires_grad_(False)
        if config.train.precision in REDUCED_PRECISIONS and config.train.device == "cpu":
            # Otherwise these are converted again on every pass.
            for module in frozen.modules():
                if isinstance(module, nn.Linear):
                    module.to(REDUCED_PRECISIONS[config.train.precision])
        if settings.freeze_embeddings:
            getattr(self.network, "embeddings", self.network.get_input_embeddings()).requires_grad_(False)
        self._as_built = bert.make_up(self.network)

    @functools.cached_property
    def bert(self) -> bert.Bert | None:
        """Our own forward pass, unless the network is of another family, or a plugin has changed it."""
        is_plain = bert.fits(self.network) and bert.make_up(self.network) == self._as_built
        return bert.Bert(self.network) if is_plain else None

    def train(self, mode: bool = True) -> Self:
        vars(self).pop("bert", None)  # too slow to decide at every step
        super().train(mode)
        return self

    def forward(self, texts: list[str]) -> Encoded:
        # A text past the encoder's limit is read in pieces, not cut short.
        pieces = self.tokenizer(
            texts, truncation=True, max_length=self.longest, return_overflowing_tokens=True, return_offsets_mapping=True
        )
        ids = pieces["input_ids"]
        states, starts = self._read_all(ids)

        rows: list[list[int]] = [[] for _ in texts]
        ends: list[list[int]] = [[] for _ in texts]
        for number, text in enumerate(pieces["overflow_to_sample_mapping"]):
            rows[text] += range(starts[number], starts[number] + len(ids[number]))
            ends[text] += [end for _, end in pieces["offset_mapping"][number]]
        index = np.full((len(texts), max(map(len, rows))), len(states) - 1)
        for text, own in enumerate(rows):
            index[text, : len(own)] = own
        padded = states.index_select(0, upload(index.ravel(), states.device)).view(*index.shape, -1)
        # Special tokens have no characters: they end where the token before them did.
        return Encoded(padded, [list(itertools.accumulate(row, max)) for row in ends])

    def _read_all(self, ids: list[list[int]]) -> tuple[Tensor, dict[int, int]]:
        """[token, width] with a last row of zeros, and the row at which each text starts."""
        if self.network.training != (noisy := self.training and self.dropout_rate > 0):
            self.network.train(noisy)
        device, lengths = self.network.device, list(map(len, ids))
        most_tokens = PASS_TOKENS[device.type]
        reduced, room = torch.is_autocast_enabled(device.type), KEPT_BYTES[device.type]
        sizes = [length * self._bytes_a_token(length, reduced) for length in lengths]
        if sum(sizes) > room and self.training:
            most_tokens = min(most_tokens, room // 3 // self._bytes_a_token(max(lengths), reduced))
            room -= room // 3  # for the pass that is being recomputed

        # Reduced precision rounds differently in different shapes. So that no batch changes a score, evaluation
        # gives each text shapes that depend on it alone: a block of its own, and tiles of one size.
        alone = reduced and not self.training
        if alone:
            blocks = [Block([number], self._padded(length, device.type)) for number, length in enumerate(lengths)]
        else:
            blocks = self._blocks(lengths, device.type, most_tokens)
        tile = TILE if alone else None
        multiple = (tile or TOKENS_MULTIPLE) if self.bert else 1

        states: list[Tensor] = []
        starts: dict[int, int] = {}
        for run in passes(blocks, most_tokens if self.bert else 0):
            layout, offset = lay_out(run, ids, self.tokenizer.pad_token_id or 0, multiple), sum(map(len, states))
            starts |= {number: offset + start for number, start in layout.starts.items()}
            room -= sum(sizes[number] for number in layout.starts)
            states.append(recomputed(room < 0, device, self._read, layout, tile))
        return torch.cat([*states, states[0].new_zeros(1, self.width)]), starts

    def _blocks(self, lengths: list[int], device: str, most_tokens: int) -> list[Block]:
        cost = (BLOCK_COST if self.bert else PASS_COST)[device] * (COSTED_WIDTH / self.width) ** 2
        lengths = [self._padded(length, device) for length in lengths]
        return [Block(group, lengths[group[-1]]) for group in similar_lengths(lengths, cost, most_tokens)]

    def _padded(self, length: int, device: str) -> int:
        return int(min(round_up(length, LENGTH_MULTIPLE[device]), self.longest))

    def _read(self, layout: Layout, tile: int | None) -> Tensor:
        if self.bert:
            return self.bert.read(layout, self.dropout_rate if self.training else 0.0, tile)
        [block] = layout.blocks
        ids, mask = upload([layout.ids, layout.real], self.network.device).view(2, -1, block.length)
        states: Tensor = self.network(input_ids=ids, attention_mask=mask).last_hidden_state
        return states.flatten(0, 1).float()

    def _bytes_a_token(self, length: int, reduced: bool) -> int:
        """Roughly: a layer keeps 20 vectors, and three rows of attention for each 64 of its width."""
        number_bytes = 2 if reduced and self.bert else 4
        return int(number_bytes * self.keeping_layers * self.width * (20 + 3 * length / 64))
