"""From a table's rows to the trainer's, with a count of the entities that they name."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from dsrlm.tasks.base import Example
from dsrlm.tasks.story import Story
from dsrlm.tasks.table.problems import Places, Problems
from dsrlm.tasks.table.rows import Row
from dsrlm.utils.errors import UserError, suggest

MOST_COUNTED_NAMES, SHOWN_NAMES = 10_000, 8

Finder = Callable[[str, Sequence[str]], Story]  # from a story and its queried names
Relation = Callable[[str], str]  # that a word stands for


def bracketed(text: str, queried: Sequence[str]) -> Story | None:
    """Brackets around neither queried name mean something else, as in "[sic]"."""
    if "[" not in text:
        return None
    story = Story.from_brackets(text)
    return story if any(map(story.names, queried)) else None


def label_key(label: str) -> str:
    """Labels are one if they differ only in case, in what stands between their words, or as 1 does from 1.0."""
    label = re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", label.casefold()))
    return re.sub(r"(?<=\w)[ _-]+(?=[^\W\d])", " ", label)


@functools.lru_cache(maxsize=1024)
def matching(word: str, relations: tuple[str, ...]) -> str | None:
    matches = [word] if word in relations else [name for name in relations if label_key(name) == label_key(word)]
    return matches[0] if len(matches) == 1 else None


def relation_of(word: str, relations: tuple[str, ...]) -> str:
    if relation := matching(word, relations):
        return relation
    raise UserError(f"the program has no relation {word[:100]!r}. {suggest(word, relations)}")


class Examples:
    def __init__(self, find: Finder, label_of: Relation, fact_of: Relation, problems: Problems) -> None:
        self.find, self.label_of, self.fact_of, self.problems = find, label_of, fact_of, problems
        self.absent = Places()  # the rows whose story lacks a queried name
        self.count = self._without_k = self._without_facts = 0
        self._names: Counter[str] = Counter()
        self._sizes: set[int] = set()

    def of(self, rows: Iterable[Row]) -> Iterator[Example]:
        """Faulty rows are left to `problems`."""
        for row in rows:
            label = ""
            with self.problems.at(row.place):
                label = row.label and self.label_of(row.label)
            if row.story and row.subject and row.object:
                with self.problems.at(row.place):
                    yield self._example(row, label)

    def _example(self, row: Row, label: str) -> Example:
        if not (story := bracketed(row.story, (row.subject, row.object))):
            if row.subject.lower() == row.object.lower():
                raise UserError(f"the query names {row.subject} twice. It must name two entities.")
            story = self.find(row.story, (row.subject, row.object))
            if not (story.names(row.subject) and story.names(row.object)):
                self.absent.add(row.place)
            story = story.including(row.subject, row.object)
        facts = tuple((story.entity(a), story.entity(b), self.fact_of(name)) for name, a, b in row.facts)
        example = Example(row.id, row.k, story, story.pair(row.subject, row.object), label, facts)

        self.count += 1
        self._without_k += row.k is None
        self._without_facts += not facts
        self._sizes.add(len(story.entities))
        is_full = len(self._names) >= MOST_COUNTED_NAMES
        self._names.update(name for name in story.entities if not is_full or name in self._names)
        return example

    def check_names(self) -> None:
        if self.absent.count > self.count / 2:
            raise UserError(
                f"in {self.absent.count:,} of the {self.count:,} rows the story lacks the subject or the object "
                f"({self.absent}). Check those columns; or put each name in [brackets]."
            )

    @property
    def entities_note(self) -> str:
        count = f"{'over ' * (len(self._names) >= MOST_COUNTED_NAMES)}{min(len(self._names), MOST_COUNTED_NAMES):,}"
        commonest = ", ".join(name[:40] for name, _ in self._names.most_common(SHOWN_NAMES))
        sizes = " to ".join(map(str, sorted({min(self._sizes), max(self._sizes)})))
        found = f"Found {count} entities, {sizes} in a story. The commonest: {commonest}."
        if not self.absent.count:
            return f"{found} 0 rows have a queried name that is not in their story."
        return (
            f"{found} {self.absent.count:,} of the {self.count:,} rows have a queried name that is not in their story "
            f"({self.absent}). They are kept, and have no proof."
        )

    @property
    def notes(self) -> list[str]:
        gaps = {"k, and count only overall": self._without_k, "facts": self._without_facts}
        return [
            f"{count:,} of the {self.count:,} rows have no {what}."
            for what, count in gaps.items()
            if 0 < count < self.count
        ]
