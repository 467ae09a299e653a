"""A text with the places where it names its entities."""

import itertools
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from dsrlm.errors import UserError
from dsrlm.reasoner.program import MAX_ENTITIES

MAX_CHARACTERS = 50_000
BRACKETED = re.compile(r"\[([^\[\]]+)\]")
SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bSt)(?<!\bMrs)[.!?]+['\"]*\s+")


class Mention(NamedTuple):
    entity: int
    start: int
    end: int


class Story(NamedTuple):
    text: str
    entities: tuple[str, ...]
    mentions: tuple[Mention, ...]

    @classmethod
    def from_spans(cls, text: str, spans: Iterable[tuple[int, int]]) -> "Story":
        if len(text) > MAX_CHARACTERS:
            raise UserError(f"the story has {len(text)} characters; the limit is {MAX_CHARACTERS}")
        numbers: dict[str, int] = {}
        mentions = tuple(Mention(numbers.setdefault(text[a:b], len(numbers)), a, b) for a, b in spans)
        if len(numbers) > MAX_ENTITIES:
            raise UserError(f"the story has {len(numbers)} entities; the limit is {MAX_ENTITIES}")
        return cls(text, tuple(numbers), mentions)

    @classmethod
    def from_brackets(cls, marked: str) -> "Story":
        marked = " ".join(marked.split())
        matches = enumerate(BRACKETED.finditer(marked))
        spans = [(match.start() - 2 * before, match.end() - 2 * before - 2) for before, match in matches]
        return cls.from_spans(BRACKETED.sub(r"\1", marked), spans)

    def entity(self, name: str) -> int:
        if name not in self.entities:
            raise UserError(f"the story does not name {name!r}. It names: {', '.join(self.entities) or 'nobody'}.")
        return self.entities.index(name)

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
        ends = [
            match.end()
            for match in SENTENCE_END.finditer(self.text)
            if not any(mention.start < match.end() < mention.end for mention in self.mentions)
        ]
        cuts = sorted({0, *ends, len(self.text)})
        return list(itertools.pairwise(cuts))
