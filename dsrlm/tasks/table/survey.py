"""What a table's training rows say about the settings that will suit them."""

from collections.abc import Sequence
from typing import NamedTuple

from dsrlm.tasks.base import Example
from dsrlm.tasks.story import ANCHOR_WORD


class Survey(NamedTuple):
    """Each is a share of the rows."""

    linked: float  # whose queried pair is linked through single sentences
    direct: float  # in which one sentence names both
    with_label_word: float  # whose story has a word that is a label
    with_context: float  # that have a sentence with fewer than two names, which may belong to its neighbour


def survey(rows: Sequence[Example], labels: Sequence[str]) -> Survey:
    words = {label.lower() for label in labels}
    counts = [0, 0, 0, 0]
    for row in rows:
        sentences = [set(named) for named in row.story.mentions_by_sentence()]
        found = (
            row.story.links(*row.query),
            any(named.issuperset(row.query) for named in sentences),
            not words.isdisjoint(ANCHOR_WORD.findall(row.story.text.lower())),
            any(len(named) < 2 for named in sentences),
        )
        counts = [count + holds for count, holds in zip(counts, found, strict=True)]
    return Survey(*(count / len(rows) for count in counts))
