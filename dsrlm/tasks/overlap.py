"""Rows that repeat other rows, in their own split or in another."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from dsrlm.utils.errors import UserError

if TYPE_CHECKING:
    from dsrlm.tasks.base import Example

Fingerprints = frozenset[bytes]
SPLIT_WORDS = {"train": "training", "val": "validation", "test": "test"}
# Overlap is wholesale above this share of a split, or from the next share of the rows of one k.
WHOLESALE_SHARE = 0.5
WHOLESALE_SHARE_OF_K, FEWEST_ROWS_OF_K = 0.9, 10


class Count(NamedTuple):
    metric: str
    rows: int
    note: str


def fingerprint(row: "Example") -> bytes:
    """Of the question that a row asks. Its id, its label and the order of its sentences do not make it a new one."""
    sentences = sorted(row.story.text[start:end].strip() for start, end in row.story.sentences())
    question = (sentences, row.queried_names, row.hypothesis, sorted(row.rules))
    return hashlib.blake2b(repr(question).casefold().encode(), digest_size=12).digest()


def fingerprints(rows: Iterable["Example"]) -> Fingerprints:
    return frozenset(map(fingerprint, rows))


def overlap(split: str, rows: Sequence["Example"], other: str, known: Fingerprints) -> Count:
    """Counts the rows of `split` that `other` has too, and refuses a wholesale overlap."""
    repeats = [row for row in rows if fingerprint(row) in known]
    ours, theirs = SPLIT_WORDS[split], SPLIT_WORDS[other]
    note = f"{len(repeats)} of the {len(rows)} {ours} rows repeat {theirs} rows{_example(repeats)}."
    remedy = "A score on them says nothing about new stories. Remove them from one of the two."
    if len(repeats) > WHOLESALE_SHARE * len(rows):
        raise UserError(f"{note} {remedy}")
    sizes = Counter(row.k for row in rows)
    for k, count in Counter(row.k for row in repeats if row.k is not None).items():
        if count >= max(FEWEST_ROWS_OF_K, WHOLESALE_SHARE_OF_K * sizes[k]):
            raise UserError(f"{count} of the {sizes[k]} {ours} rows with k = {k} repeat {theirs} rows. {remedy}")
    return Count(f"{split}/rows_overlapping_{other}", len(repeats), note)


def duplicates(split: str, rows: Sequence["Example"]) -> Count:
    """Counts the rows that repeat an earlier one of their split."""
    seen, repeats = set(), []
    for row in rows:
        if (key := fingerprint(row)) in seen:
            repeats.append(row)
        seen.add(key)
    note = f"{len(repeats)} of the {len(rows)} {SPLIT_WORDS[split]} rows repeat an earlier one{_example(repeats)}."
    return Count(f"{split}/duplicate_rows", len(repeats), f"{note} Each of them counts.")


def check_ids(source: object, rows: Sequence["Example"]) -> list[str]:
    """For rows that are scored. Refuses one that was pasted twice, and notes ids that different rows share."""
    for row, count in Counter(rows).items():
        if count > 1:
            raise UserError(f"{source}: the row with id {row.id} stands {count} times. Keep one.")
    shared = [name for name, count in Counter(row.id for row in rows).items() if count > 1]
    return [f"{source}: different rows share an id, such as {shared[0]}. All of them count."] if shared else []


def _example(rows: Sequence["Example"]) -> str:
    return f", such as id {rows[0].id}" if rows else ""
