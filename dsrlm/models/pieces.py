"""Cutting a large batch into pieces that fit in memory. An ordinary batch stays whole."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from dsrlm.tasks.base import Example

Item = TypeVar("Item")

# The most that one piece holds, padding included.
CHARACTERS = 1 << 16
PAIRS = 1 << 15  # of entities, or of mentions


def pieces(items: Sequence[Item], shares: Iterable[float], most: int | None = None) -> Iterator[Sequence[Item]]:
    """Runs of items, in order. Each item takes a share of a piece, and is padded to the largest beside it."""
    start, largest = 0, 0.0
    for number, share in enumerate(shares):
        if number > start and ((number - start + 1) * max(largest, share) > 1 or number - start == most):
            yield items[start:number]
            start, largest = number, 0.0
        largest = max(largest, share)
    if items:
        yield items[start:]


def story_pieces(rows: Sequence[Example], most: int | None = None) -> Iterator[Sequence[Example]]:
    shares = (
        max((len(row.story.text) + len(row.background)) / CHARACTERS, len(row.story.entities) ** 2 / PAIRS)
        for row in rows
    )
    return pieces(rows, shares, most)
