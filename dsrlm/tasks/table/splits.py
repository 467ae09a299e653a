"""Cutting the splits that a table does not give, with no story in two."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence

from dsrlm.tasks.overlap import SPLIT_WORDS
from dsrlm.tasks.table.rows import Row
from dsrlm.utils.errors import UserError

HELD_OUT_SHARE = 0.1
MOST_HELD_OUT = {"val": 1000, "test": 5000}  # stories: more would cost time, and add little


def split_rows(rows: Sequence[Row], seed: int) -> tuple[dict[str, list[Row]], list[str]]:
    """With notes on what was cut. The test does not depend on the seed, and neither depends on the rows' order."""
    splits = {name: [row for row in rows if (row.split or "train") == name] for name in SPLIT_WORDS}
    if not splits["train"]:
        raise UserError("no row is for training. Give a file named train, or a column split with that value.")
    stories = {row.story: _story_key(row.story) for row in splits["train"]}
    count = len(set(stories.values()))
    notes = []
    for name, salt in (("test", ""), ("val", str(seed))):
        if splits[name]:
            continue
        by_story = defaultdict(list)
        for row in splits["train"]:
            by_story[stories[row.story]].append(row)
        if len(by_story) < 2:
            raise UserError(f"there are too few different stories to hold some out as {SPLIT_WORDS[name]} rows")
        size = min(max(1, round(HELD_OUT_SHARE * count)), MOST_HELD_OUT[name])
        held = set(sorted(by_story, key=lambda story: hashlib.sha256(f"{name}{salt}{story}".encode()).digest())[:size])
        splits[name] = [row for row in splits["train"] if stories[row.story] in held]
        splits["train"] = [row for row in splits["train"] if stories[row.story] not in held]
        notes.append(f"No row is marked for {SPLIT_WORDS[name]}, so those of {size:,} stories are held out.")
    return splits, notes


def _story_key(text: str) -> str:
    """Its case, its brackets and the order of its sentences do not make a story a new one."""
    sentences = (" ".join(re.findall(r"\w+", sentence)) for sentence in re.split("[.!?]", text.casefold()))
    return ".".join(sorted(filter(None, sentences)))
