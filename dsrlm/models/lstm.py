"""BiLSTMs: over any encoder's tokens, and over word vectors as a backbone."""

import re
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from dsrlm.config.sections import Config
from dsrlm.models.encoded import Encoded
from dsrlm.models.vectors import read_vectors
from dsrlm.utils.device import upload

HASHED_WORDS, HASHED_WIDTH = 1 << 13, 100
PACKED_STEPS = 1 << 21  # tokens times the longest text, past which a BiLSTM learns from each text alone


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
        # Left to sort the texts itself, torch waits for the device twice.
        order = np.argsort(np.negative(lengths), kind="stable")
        longest_first, back = upload([order, order.argsort()], encoded.states.device)
        packed = pack_padded_sequence(encoded.states[longest_first], sorted(lengths, reverse=True), batch_first=True)
        return Encoded(pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0][back], encoded.ends)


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
        longest = max(map(len, matches))
        rows = [[self._rows(match[0]) for match in row] + [(0, 0)] * (longest - len(row)) for row in matches]
        known, hashed = upload(rows, self.known.device).unbind(-1)
        states = self.dropout(self.known[known] + self.hashed(hashed))
        encoded: Encoded = self.lstm(Encoded(states, [[match.end() for match in row] for row in matches]))
        return encoded

    def _rows(self, word: str) -> tuple[int, int]:
        known = self.words.get(word) or self.words.get(word.lower(), 0)
        return known, 0 if known else 1 + zlib.crc32(word.lower().encode()) % (HASHED_WORDS - 1)


def _padded(texts: list[Tensor]) -> Tensor:
    """As pad_sequence, whose backward pass copies the whole batch once for each text."""
    longest = max(map(len, texts))
    return torch.stack([nn.functional.pad(text, (0, 0, 0, longest - len(text))) for text in texts])
