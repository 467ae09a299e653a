"""Laying texts out for a transformer, with little padding and few distinct shapes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np


class Block(NamedTuple):
    """Texts that are padded to one length, and attended to in one call."""

    texts: list[int]  # their numbers
    length: int

    @property
    def tokens(self) -> int:
        return len(self.texts) * self.length


class Layout(NamedTuple):
    """The tokens of one pass through the network, block after block in one row."""

    blocks: Sequence[Block]
    ids: np.ndarray
    positions: np.ndarray  # within its text, from 0
    real: np.ndarray  # 0 for padding
    starts: dict[int, int]  # where each text begins


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def similar_lengths(lengths: list[int], block_cost: float, most_tokens: int) -> list[list[int]]:
    """Groups of texts to pad together. A group is split where that saves more padding than a block costs."""
    pending, groups = [sorted(range(len(lengths)), key=lengths.__getitem__)], []
    while pending:
        group = pending.pop()
        longest = lengths[group[-1]]
        saving, cut = max(((longest - lengths[number]) * place, place) for place, number in enumerate(group, start=1))
        if saving <= block_cost:
            cut = len(group) // 2 if len(group) * longest > most_tokens else 0
        if cut:
            pending += [group[:cut], group[cut:]]
        else:
            groups.append(group)
    return groups


def passes(blocks: Sequence[Block], most_tokens: int) -> Iterator[list[Block]]:
    """Runs of blocks, each with at least one."""
    run: list[Block] = []
    tokens = 0
    for block in blocks:
        if run and tokens + block.tokens > most_tokens:
            yield run
            run, tokens = [], 0
        run.append(block)
        tokens += block.tokens
    yield run


def lay_out(blocks: Sequence[Block], texts: Sequence[Sequence[int]], padding_id: int, multiple: int) -> Layout:
    """More padding after the last block makes the number of tokens a multiple."""
    size = round_up(sum(block.tokens for block in blocks), multiple)
    ids, positions, real = np.full(size, padding_id), np.zeros(size, np.int64), np.zeros(size, np.int64)
    starts, start = {}, 0
    for block in blocks:
        for number in block.texts:
            own = slice(start, start + len(texts[number]))
            ids[own], positions[own], real[own] = texts[number], np.arange(len(texts[number])), 1
            starts[number] = start
            start += block.length
    return Layout(blocks, ids, positions, real, starts)
