"""What an encoder gives."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dsrlm.utils.device import upload


class Encoded(NamedTuple):
    states: Tensor  # [text, token, width], zero past a text's end
    ends: list[list[int]]  # [text][token] the character at which it ends

    @property
    def mask(self) -> Tensor:
        lengths = upload([len(ends) for ends in self.ends], self.states.device)
        return torch.arange(self.states.shape[1], device=lengths.device) < lengths[:, None]

    def tokens(self, text: int, start: int, end: int) -> tuple[int, int, int]:
        """A span of characters as (text, first token, one past the last)."""
        ends = self.ends[text]
        return text, bisect.bisect_right(ends, start), min(bisect.bisect_left(ends, end) + 1, len(ends))

    def means(self, spans: Sequence[tuple[int, int, int]]) -> Tensor:
        """[span, width], the mean over each span of tokens."""
        sums = nn.functional.pad(self.states, (0, 0, 1, 0)).cumsum(1)
        text, first, last = np.array(spans, dtype=np.int64).reshape(-1, 3).T
        offset = text * sums.shape[1]
        indices = upload([offset + first, offset + last, np.maximum(last - first, 1)], sums.device)
        before, through = sums.flatten(0, 1).index_select(0, indices[:2].flatten()).chunk(2)
        return (through - before) / indices[2, :, None]
