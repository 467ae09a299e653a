"""Finding the entities of a story that has no brackets, from the names that the training rows ask about."""

import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, field_serializer

from dsrlm.tasks.story import Story, check_length

# A word keeps its hyphens and apostrophes, but not a possessive's ending. Any other sign is a word of its own.
WORD = re.compile(r"\w+(?:(?:-|['\u2019](?!s\b))\w+)*|\S")
OPENS_A_SENTENCE = ("", ".", "!", "?", '"', "\u201c")  # the word before
# A name is asked about in a good share of its stories. A word that is in this many, and never is, is no name.
MANY_STORIES = 8
LEAST_SHARE_ASKED = 0.05

Span = tuple[int, int]  # of words


class Words(NamedTuple):
    words: list[str]
    places: list[tuple[int, int]]

    @classmethod
    def of(cls, text: str) -> "Words":
        matches = list(WORD.finditer(text))
        return cls([match[0] for match in matches], [match.span() for match in matches])

    def opens(self, number: int) -> bool:
        return (self.words[number - 1] if number else "") in OPENS_A_SENTENCE

    def spelling(self, name: str) -> list[str]:
        """A name's words as this text has them, which may be in another case."""
        own = WORD.findall(_composed(name))
        found = [self.words[n : n + len(own)] for n, word in enumerate(self.words) if word.lower() == own[0].lower()]
        alike = [words for words in found if " ".join(words).lower() == " ".join(own).lower()]
        return own if own in alike or not alike else alike[0]

    def known_spans(self, *lists: frozenset[str]) -> Iterator[Span]:
        """From the left, and the longest first."""
        start, longest = 0, max(map(_most_words, lists))
        while start < len(self.words):
            ends = range(min(start + longest, len(self.words)), start, -1)
            keys = [(end, _key(self.words[start:end])) for end in ends]
            if self.opens(start):
                keys.append((start + 1, self.words[start].lower()))
            end = next((end for end, key in keys if any(key in known for known in lists)), None)
            if end:
                yield start, end
            start = end or start + 1


class Names(BaseModel):
    """A model keeps this, so that a row is read alike in any file."""

    model_config = ConfigDict(frozen=True)

    known: frozenset[str]  # the names that were asked about
    name_words: frozenset[str]
    inner_words: frozenset[str]  # those that neither start nor end a name, such as "of"
    other_words: frozenset[str]
    shapes: frozenset[str]  # of the further words that are taken for names

    @field_serializer("*")
    def _in_order(self, texts: frozenset[str]) -> list[str]:
        return sorted(texts)

    @classmethod
    def learn(cls, questions: Iterable[tuple[str, str, str]]) -> "Names":
        """From each story with its two queried names."""
        stories, asked = {}, set[tuple[str, ...]]()
        for text, *names in questions:
            stories[text] = story = Words.of(_composed(text))
            asked.update(tuple(story.spelling(name)) for name in names)
        known = frozenset(map(_key, asked))

        anywhere: Counter[str] = Counter()
        in_names: Counter[str] = Counter()
        for story in stories.values():
            anywhere.update(set(story.words))
            in_names.update({word for start, end in story.known_spans(known) for word in story.words[start:end]})
        name_words = {word for word, count in in_names.items() if count >= LEAST_SHARE_ASKED * anywhere[word]}
        edges = {word.lower() for name in asked for word in (name[0], name[-1])}

        # Rare words stand for those that a new story will bring.
        shapes = {_shape(word) for word in name_words if word.lower() in edges} - {"sign"}
        for shape in shapes - {"capital"}:
            rare = [word for word, count in anywhere.items() if count < MANY_STORIES and _shape(word) == shape]
            if sum(word in name_words for word in rare) < LEAST_SHARE_ASKED * len(rare):
                shapes.remove(shape)
        others = {word for word, count in anywhere.items() if count >= MANY_STORIES or _shape(word) not in shapes}
        return cls(
            known=known,
            name_words=frozenset(name_words),
            inner_words=frozenset(word for word in name_words if word.lower() not in edges or _shape(word) == "sign"),
            other_words=frozenset(others - name_words),
            shapes=frozenset(shapes),
        )

    def find(self, text: str, queried: Sequence[str]) -> Story:
        """Names that differ only in case are one entity, and a queried one has the question's spelling."""
        check_length(text := _composed(" ".join(text.split())))
        story = Words.of(text)
        spelt = {" ".join(story.spelling(name)).lower(): name for name in queried}
        known = list(story.known_spans(self.known, frozenset(_key(story.spelling(name)) for name in queried)))
        # "Port Royal" is not the known "Port", unless the question would then lose its name.
        for spans in (self._with_new(story, known, extend) for extend in (True, False)):
            keys = [" ".join(story.words[start:end]).lower() for start, end in spans]
            if spelt.keys() <= set(keys):
                break
        places = [(story.places[start][0], story.places[end - 1][1]) for start, end in spans]
        names = [spelt.setdefault(key, text[start:end]) for key, (start, end) in zip(keys, places, strict=True)]
        return Story.from_spans(text, places, names)

    def _with_new(self, story: Words, known: list[Span], extend: bool) -> list[Span]:
        """Adds each run of the other words that look like a name's."""
        taken = {number for start, end in known for number in range(start, end)}
        numbers = range(len(story.words))
        spans = set(known)
        for is_name, run in itertools.groupby(numbers, lambda n: n not in taken and self._may_name(story, n)):
            outer = [number for number in run if story.words[number] not in self.inner_words]
            if not (is_name and outer):
                continue
            start, end = outer[0], outer[-1] + 1
            words = story.words[start:end]
            touching = [span for span in spans if span[1] == start or (span[0] == end and not story.opens(start))]
            if extend and len(touching) == 1 and not words[0].islower():
                spans.remove(touching[0])
                spans.add((min(start, touching[0][0]), max(end, touching[0][1])))
            elif len(words) >= _fewest_words(self.known) or not self.name_words.issuperset(words):
                spans.add((start, end))  # which the "the" of "the red box" does not reach alone
        return sorted(spans)

    def _may_name(self, story: Words, number: int) -> bool:
        word = story.words[number]
        if word in self.name_words:
            return True
        is_other = word in self.other_words or (story.opens(number) and word.lower() in self.other_words)
        return not is_other and _shape(word) in self.shapes


def _key(words: Sequence[str]) -> str:
    """A single word keeps its case, so that "Will" is not found in "will"."""
    return words[0] if len(words) == 1 else " ".join(words).lower()


def _shape(word: str) -> str:
    if not word[0].isalnum():
        return "sign"
    return "capital" if word[0].isupper() else "small" if word.isalpha() or "-" in word else "number"


def _composed(text: str) -> str:
    """An accent that is typed apart from its letter would end a word."""
    return unicodedata.normalize("NFC", text)


@functools.lru_cache(maxsize=4)
def _most_words(keys: frozenset[str]) -> int:
    return max((key.count(" ") + 1 for key in keys), default=0)


@functools.lru_cache(maxsize=4)
def _fewest_words(keys: frozenset[str]) -> int:
    return min((key.count(" ") + 1 for key in keys), default=0)
