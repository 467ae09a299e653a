"""Texts to one vector a token, from a pretrained transformer or a BiLSTM."""

import bisect
import itertools
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from dsrlm.config.effects import unused_settings
from dsrlm.config.sections import Config
from dsrlm.models import families
from dsrlm.models.pretrained import load_pretrained
from dsrlm.models.vectors import read_vectors
from dsrlm.reasoner.recompute import recomputed
from dsrlm.utils.errors import UserError
from dsrlm.utils.process import cached_for_call

HASHED_WORDS, HASHED_WIDTH = 1 << 13, 100
# What one more forward pass costs, in padding tokens; and the most tokens in one.
PASS_COST = {"cpu": 120, "cuda": 4000}
PASS_TOKENS = {"cpu": 2048, "cuda": 16384}
# A batch whose activations take more than this is read in smaller passes, which are recomputed.
KEPT_BYTES = {"cpu": 3 << 29, "cuda": 8 << 30}
PACKED_STEPS = 1 << 21  # tokens times the longest text, past which a BiLSTM learns from each text alone
MOST_TOKENS = 512

_load_once = cached_for_call(2)(load_pretrained)


class Encoded(NamedTuple):
    states: Tensor  # [text, token, width], zero past a text's end
    ends: list[list[int]]  # [text][token] the character at which it ends

    @property
    def mask(self) -> Tensor:
        lengths = torch.tensor([len(ends) for ends in self.ends], device=self.states.device)
        return torch.arange(self.states.shape[1], device=lengths.device) < lengths[:, None]

    def tokens(self, text: int, start: int, end: int) -> tuple[int, int, int]:
        """A span of characters as (text, first token, one past the last)."""
        ends = self.ends[text]
        return text, bisect.bisect_right(ends, start), min(bisect.bisect_left(ends, end) + 1, len(ends))

    def means(self, spans: Sequence[tuple[int, int, int]]) -> Tensor:
        """[span, width], the mean over each span of tokens."""
        text, first, last = torch.tensor(spans, dtype=torch.long, device=self.states.device).reshape(-1, 3).T
        sums = nn.functional.pad(self.states.cumsum(1), (0, 0, 1, 0))
        rows, text = sums.flatten(0, 1), text * sums.shape[1]
        totals = rows.index_select(0, text + last) - rows.index_select(0, text + first)
        return totals.div((last - first).clamp(min=1)[:, None])


class Transformer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        settings = config.model
        self.tokenizer, pretrained = _load_once("model.backbone", settings.backbone, "AutoModel")
        self.network = families.copy_with_dropout(pretrained, settings.dropout)
        if getattr(self.network, "pooler", None) is not None:
            self.network.pooler = None
        if config.train.device == "cpu":  # where the fused kernel is far slower in bf16
            self.network.set_attn_implementation("eager")
        self.width: int = pretrained.config.hidden_size
        positions = getattr(pretrained.config, "max_position_embeddings", None) or -1  # XLNet's -1 is no limit
        self.longest = min(self.tokenizer.model_max_length, positions if positions > 0 else MOST_TOKENS, MOST_TOKENS)
        self.uses_dropout = settings.dropout > 0
        if self.uses_dropout:
            sample = self.tokenizer("Ann met her son Bob.", return_tensors="pt")["input_ids"]
            families.check_dropout_acts(self.network, sample, settings.backbone)
        families.allow_autocast(self.network)

        frozen = families.lowest_layers(self.network, settings.frozen_layers, settings.backbone).requires_grad_(False)
        if config.train.precision == "bf16" and config.train.device == "cpu":
            # Autocast would convert these again on every pass: it caches only the weights that learn.
            for module in frozen.modules():
                if isinstance(module, nn.Linear):
                    module.bfloat16()
        if settings.freeze_embeddings:
            getattr(self.network, "embeddings", self.network.get_input_embeddings()).requires_grad_(False)

    def forward(self, texts: list[str]) -> Encoded:
        # A text past the encoder's limit is read in pieces, not cut short.
        pieces = self.tokenizer(
            texts, truncation=True, max_length=self.longest, return_overflowing_tokens=True, return_offsets_mapping=True
        )
        self.network.train(self.training and self.uses_dropout)
        device, ids = self.network.device, pieces["input_ids"]
        read: dict[int, Tensor] = {}
        # bf16 rounds differently with padding, so evaluation reads each text alone: a batch must not change a score.
        alone = not self.training and torch.is_autocast_enabled(device.type)
        lengths = list(map(len, ids))
        most_tokens = 0 if alone else PASS_TOKENS[device.type]
        large = sum(length * self._bytes_a_token(length) for length in lengths) > KEPT_BYTES[device.type]
        if large and self.training:
            most_tokens = min(most_tokens, KEPT_BYTES[device.type] // 3 // self._bytes_a_token(max(lengths)))
        for group in similar_lengths(lengths, PASS_COST[device.type], most_tokens):
            rows = [torch.tensor(ids[number]) for number in group]
            padded = pad_sequence(rows, batch_first=True, padding_value=self.tokenizer.pad_token_id or 0)
            mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
            states = recomputed(large, device, self._read, padded.to(device), mask.to(device))
            read.update({number: row[: len(ids[number])] for number, row in zip(group, states.unbind(), strict=True)})

        parts: list[list[Tensor]] = [[] for _ in texts]
        ends: list[list[int]] = [[] for _ in texts]
        for number, text in enumerate(pieces["overflow_to_sample_mapping"]):
            parts[text].append(read[number])
            ends[text] += [end for _, end in pieces["offset_mapping"][number]]
        # Special tokens have no characters: they end where the token before them did.
        ends = [list(itertools.accumulate(row, max)) for row in ends]
        return Encoded(_padded([torch.cat(part) for part in parts]), ends)

    def _read(self, ids: Tensor, mask: Tensor) -> Tensor:
        states: Tensor = self.network(input_ids=ids, attention_mask=mask).last_hidden_state
        return states.float()

    def _bytes_a_token(self, length: int) -> int:
        """Roughly: a layer keeps 20 vectors, and three rows of attention for each 64 of its width."""
        return int(4 * self.network.config.num_hidden_layers * self.width * (20 + 3 * length / 64))


def _padded(texts: list[Tensor]) -> Tensor:
    """As pad_sequence, whose backward pass copies the whole batch once for each text."""
    longest = max(map(len, texts))
    return torch.stack([nn.functional.pad(text, (0, 0, 0, longest - len(text))) for text in texts])


def similar_lengths(lengths: list[int], pass_cost: int, most_tokens: int) -> list[list[int]]:
    """Groups of texts to pad together. A group is split where that saves more padding than a pass costs."""
    pending, groups = [sorted(range(len(lengths)), key=lengths.__getitem__)], []
    while pending:
        group = pending.pop()
        longest = lengths[group[-1]]
        saving, cut = max(((longest - lengths[number]) * place, place) for place, number in enumerate(group, start=1))
        if saving <= pass_cost:
            cut = len(group) // 2 if len(group) * longest > most_tokens else 0
        if cut:
            pending += [group[:cut], group[cut:]]
        else:
            groups.append(group)
    return groups


class BiLstm(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, hidden, batch_first=True, bidirectional=True)

    def forward(self, encoded: Encoded) -> Encoded:
        lengths = [len(ends) for ends in encoded.ends]
        if self.training and not encoded.states.is_cuda and max(lengths) * sum(lengths) > PACKED_STEPS:
            # On a CPU, each step of a packed batch's backward pass writes a gradient the size of all steps.
            texts = zip(encoded.states.unbind(), lengths, strict=True)
            states = [self.lstm(text[:length])[0] for text, length in texts]
            return Encoded(_padded(states), encoded.ends)
        packed = pack_padded_sequence(encoded.states, lengths, batch_first=True, enforce_sorted=False)
        return Encoded(pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0], encoded.ends)


class WordLstm(nn.Module):
    """Words with a vector in the file keep it. Others are hashed into a small learnt table."""

    known: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        path = config.model.vectors
        self.words, vectors = read_vectors(Path(path)) if path else ({}, torch.zeros(1, HASHED_WIDTH))
        self.register_buffer("known", vectors, persistent=False)
        self.hashed = nn.Embedding(HASHED_WORDS, vectors.shape[1], padding_idx=0)
        self.dropout = nn.Dropout(config.model.dropout)
        self.lstm = BiLstm(vectors.shape[1], (config.model.hidden + 1) // 2)
        self.width = 2 * self.lstm.lstm.hidden_size

    def forward(self, texts: list[str]) -> Encoded:
        matches = [list(re.finditer(r"\w+|[^\w\s]", text)) for text in texts]
        rows = [torch.tensor([self._rows(match[0]) for match in row]) for row in matches]
        known, hashed = pad_sequence(rows, batch_first=True).to(self.known.device).unbind(-1)
        states = self.dropout(self.known[known] + self.hashed(hashed))
        encoded: Encoded = self.lstm(Encoded(states, [[match.end() for match in row] for row in matches]))
        return encoded

    def _rows(self, word: str) -> tuple[int, int]:
        known = self.words.get(word) or self.words.get(word.lower(), 0)
        return known, 0 if known else 1 + zlib.crc32(word.lower().encode()) % (HASHED_WORDS - 1)


class Encoder(nn.Module):
    """The backbone that a config names. Only it runs in reduced precision."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        if "optim.lm_lr" in unused_settings(config):
            raise UserError('a model with an Encoder needs its settings: register it with like="classifier"')
        self.backbone = WordLstm(config) if config.model.backbone == "bilstm" else Transformer(config)
        self.width = self.backbone.width
        self.precision = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(config.train.precision)
        self._learning = {name for name, parameter in self.named_parameters() if parameter.requires_grad}

    def constants(self) -> list[Tensor]:
        """What stays as it was pretrained, and so needs no place in a checkpoint."""
        return [p for name, p in self.named_parameters() if name not in self._learning] + list(self.buffers())

    def forward(self, texts: list[str]) -> Encoded:
        device = next(self.parameters()).device.type
        # A GPU evaluates whole batches in fp32 faster than single texts in bf16.
        with torch.autocast(
            device, self.precision, enabled=bool(self.precision) and (self.training or device == "cpu")
        ):
            encoded: Encoded = self.backbone(texts)
        return encoded
