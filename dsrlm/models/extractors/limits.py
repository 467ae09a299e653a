"""The memory that an extractor's pairs of mentions take."""

import functools

from dsrlm.models.extractors.windows import count_pairs
from dsrlm.reasoner.memory import FLOAT, MAX_STORY_BYTES
from dsrlm.tasks.story import Story
from dsrlm.utils.errors import UserError

FEW_MENTIONS = 64  # up to here every pair is assumed, which spares splitting the sentences


def check_mentions(story: Story, reach: int, relations: int, where: str = "the story") -> None:
    pairs, most = most_pairs(story, reach), MAX_STORY_BYTES // pair_bytes(relations)
    if pairs > most:
        remedy = "Lower model.reach" if most_pairs(story, 0) <= most else "Split its sentences"
        raise UserError(f"{where} has {pairs:,} pairs of mentions within reach; the limit is {most:,}. {remedy}.")


def pair_bytes(relations: int) -> int:
    """A pair's Python objects, and its logits with their gradients."""
    return 400 + 5 * FLOAT * relations


def most_pairs(story: Story, reach: int, neighbours: int = 0) -> int:
    mentions = len(story.mentions)
    return (1 + neighbours) * mentions**2 if mentions <= FEW_MENTIONS else _count_once(story, reach, neighbours)


_count_once = functools.lru_cache(maxsize=4096)(count_pairs)
