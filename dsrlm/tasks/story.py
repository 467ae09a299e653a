"""A text with the places where it names its entities."""

import bisect
import functools
import itertools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dsrlm.reasoner.program import MAX_ENTITIES
from dsrlm.utils.errors import UserError

MAX_CHARACTERS = 50_000
BRACKETED = re.compile(r"\[\s*+([^\[\]]+)\]")
ANCHOR_WORD = re.compile(r"[\w-]+")  # what the word anchor compares with a relation's name
SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bSt)(?<!\bMrs)[.!?]['\"]*\s+")


class Mention(NamedTuple):
    entity: int
    start: int
    end: int


class Story(NamedTuple):
    text: str
    entities: tuple[str, ...]
    mentions: tuple[Mention, ...]

    @classmethod
    def from_spans(cls, text: str, spans: Sequence[tuple[int, int]], named: Sequence[str] = ()) -> "Story":
        """`named` gives each span's entity, where that is not its text."""
        check_length(text)
        numbers: dict[str, int] = {}
        names: dict[int, str] = {}
        mentions = []
        for (start, end), name in zip(spans, named or [text[start:end] for start, end in spans], strict=True):
            entity = numbers.setdefault(_plain(name), len(numbers))
            names.setdefault(entity, name)
            mentions.append(Mention(entity, start, end))
        if len(numbers) > MAX_ENTITIES:
            raise UserError(f"the story has {len(numbers)} entities; the limit is {MAX_ENTITIES}")
        return cls(text, tuple(names.values()), tuple(mentions))

    @classmethod
    def from_brackets(cls, marked: str) -> "Story":
        marked = BRACKETED.sub(lambda match: f"[{match[1].rstrip()}]", " ".join(marked.split()))
        matches = enumerate(BRACKETED.finditer(marked))
        spans = [(match.start() - 2 * before, match.end() - 2 * before - 2) for before, match in matches]
        return cls.from_spans(BRACKETED.sub(r"\1", marked), spans)

    def entity(self, name: str) -> int:
        if name in self.entities:
            return self.entities.index(name)
        for number, known in enumerate(self.entities):
            if _plain(known) == _plain(name):
                return number
        raise UserError(f"the story does not name {name[:100]!r}. It names: {', '.join(self.entities) or 'nobody'}.")

    def names(self, name: str) -> bool:
        return name in self.entities or _plain(name) in map(_plain, self.entities)

    def including(self, *names: str) -> "Story":
        """With those that it does not name as further entities, of which it then says nothing."""
        return self._replace(entities=(*self.entities, *(name for name in names if not self.names(name))))

    def pair(self, subject: str, obj: str) -> tuple[int, int]:
        """The two entities of a query."""
        first, second = self.entity(subject), self.entity(obj)
        if first == second:
            raise UserError(f"the query names {subject} twice. It must name two entities.")
        return first, second

    def pieces(self) -> list[str]:
        """The text before, between and after the mentions."""
        cuts = [0, *(edge for mention in self.mentions for edge in mention[1:]), len(self.text)]
        return [self.text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]

    def rewritten(self, names: Mapping[str, str], pieces: list[str] | None = None) -> "Story":
        """The story with other names, and other text around them. Entities keep their numbers."""
        text, *following = pieces or self.pieces()
        entities = tuple(names.get(name, name) for name in self.entities)
        mentions = []
        for mention, piece in zip(self.mentions, following, strict=True):
            name = entities[mention.entity]
            mentions.append(Mention(mention.entity, len(text), len(text) + len(name)))
            text += name + piece
        return Story(text, entities, tuple(mentions))

    def sentences(self) -> list[tuple[int, int]]:
        """Spans that cover the text. None ends inside a name."""
        return list(_sentences(self))

    def mentions_by_sentence(self) -> list[list[int]]:
        """The entities that each sentence names, with repeats."""
        starts = [start for start, _ in self.sentences()]
        named: list[list[int]] = [[] for _ in starts]
        for mention in self.mentions:
            named[bisect.bisect_right(starts, mention.start) - 1].append(mention.entity)
        return named

    def links(self, first: int, second: int) -> bool:
        """Whether a chain of sentences, each of which names two of its entities, joins those two."""
        sentences, reached = list(map(set, self.mentions_by_sentence())), {first}
        while further := [named for named in sentences if named & reached and named - reached]:
            reached = reached.union(*further)
        return second in reached


def check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"the story has {len(text)} characters; the limit is {MAX_CHARACTERS}")


@functools.lru_cache(maxsize=256)  # a training step asks for each story's several times
def _sentences(story: Story) -> tuple[tuple[int, int], ...]:
    ends = {match.end() for match in SENTENCE_END.finditer(story.text)}
    for mention in story.mentions:
        ends.difference_update(range(mention.start + 1, mention.end))
    return tuple(itertools.pairwise(sorted({0, *ends, len(story.text)})))


def _plain(name: str) -> str:
    """Names that look the same are the same, however their spaces and accents were typed."""
    return unicodedata.normalize("NFC", " ".join(name.split()))
