"""Cutting the splits that a table does not give, with no story in two."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence

from dsrlm.tasks.overlap import SPLIT_WORDS
from dsrlm.tasks.table.problems import Problems
from dsrlm.tasks.table.rows import Row
from dsrlm.utils.errors import UserError

HELD_OUT_SHARE = 0.1
MOST_HELD_OUT = {"val": 1000, "test": 5000}  # stories: more would cost time, and add little


def check_splits(rows: Sequence[Row], problems: Problems) -> None:
    marked_files = {row.place.file for row in rows if row.split}
    seen = set()
    for row in rows:
        if row.split not in (None, *SPLIT_WORDS):
            problems.add(row.place, f"split is {row.split!r:.100}, but must be train, val or test")
        if not row.split and row.place.file in marked_files:
            problems.add(row.place, "split is empty")
        # Only a row that may be scored must not stand twice.
        if row.split != "train" and row[1:] in seen:
            problems.add(row.place, "it repeats an earlier row with the same id. Keep one.")
        seen.add(row[1:])


def split_rows(rows: Sequence[Row], seed: int) -> tuple[dict[str, list[Row]], list[str]]:
    """With notes on what was cut. The test does not depend on the seed, and neither depends on the rows' order."""
    splits = {name: [row for row in rows if row.split == name] for name in ("val", "test")}
    splits = {"train": [row for row in rows if row.split not in splits], **splits}
    if not splits["train"]:
        raise UserError("no row is for training. Give a file named train, or a column split with that value.")
    stories = {row.story: _story_key(row.story) for row in splits["train"]}
    trained, notes = set(stories.values()), []
    for name, salt in (("test", ""), ("val", str(seed))):
        if shared := sum(_story_key(row.story) in trained for row in splits[name]):
            notes.append(f"{shared:,} {SPLIT_WORDS[name]} rows have a training row's story.")
        if splits[name]:
            continue
        by_story = defaultdict(list)
        for row in splits["train"]:
            by_story[stories[row.story]].append(row)
        if len(by_story) < 2:
            raise UserError(f"there are too few different stories to hold some out as {SPLIT_WORDS[name]} rows")
        size = min(max(1, round(HELD_OUT_SHARE * len(trained))), MOST_HELD_OUT[name])
        held = set(sorted(by_story, key=lambda story: hashlib.sha256(f"{name}{salt}{story}".encode()).digest())[:size])
        splits[name] = [row for row in splits["train"] if stories[row.story] in held]
        splits["train"] = [row for row in splits["train"] if stories[row.story] not in held]
        notes.append(f"No row is marked for {SPLIT_WORDS[name]}, so those of {size:,} stories are held out.")
    return splits, notes


def _story_key(text: str) -> str:
    """Its case, its brackets and the order of its sentences do not make a story a new one."""
    sentences = (" ".join(re.findall(r"\w+", sentence)) for sentence in re.split("[.!?]", text.casefold()))
    return ".".join(sorted(filter(None, sentences)))
