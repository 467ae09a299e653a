"""A story as words, and the places at which given names stand in it."""

import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Jean-Luc, O'Neil and v1.2 are one word each. A possessive's ending and any other sign are words of their own.
WORD = re.compile(r"\w+(?:(?:[-.@]|['\u2019](?![sS]\b))\w+)*|['\u2019][sS]\b|\S")
SENTENCE_ENDS = (".", "!", "?")

Span = tuple[int, int]  # of words


class Words(NamedTuple):
    text: str
    words: list[str]
    places: list[tuple[int, int]]  # of characters

    @classmethod
    def of(cls, text: str) -> "Words":
        text = unicodedata.normalize("NFC", text)  # an accent that is typed apart from its letter would end a word
        matches = list(WORD.finditer(text))
        return cls(text, [match[0] for match in matches], [match.span() for match in matches])

    def opens(self, number: int) -> bool:
        """Whether that word is the first of a sentence, and so has a capital anyway."""
        return not number or self.words[number - 1] in (*SENTENCE_ENDS, '"', "\u201c")

    def spelling(self, name: str) -> list[str]:
        """A name's words as this text has them, which may be in another case."""
        own = Words.of(name).words
        found = [self.words[n : n + len(own)] for n, word in enumerate(self.words) if word.lower() == own[0].lower()]
        alike = [words for words in found if folded(words) == folded(own)]
        return own if own in alike or not alike else alike[0]

    def spans_of(self, *names: frozenset[str]) -> Iterator[Span]:
        """From the left, and the longest first. The names are as `key` gives them."""
        start, longest = 0, max(word_counts(some)[1] for some in names)
        while start < len(self.words):
            ends = range(min(start + longest, len(self.words)), start, -1)
            keys = [(end, key(self.words[start:end])) for end in ends]
            if self.opens(start):
                keys.append((start + 1, self.words[start].lower()))
            end = next((end for end, found in keys if any(found in some for some in names)), None)
            if end:
                yield start, end
            start = end or start + 1


def folded(words: Sequence[str]) -> str:
    return " ".join(words).lower()


def key(words: Sequence[str]) -> str:
    """A single word keeps its case, so that "Will" is not found in "will"."""
    return words[0] if len(words) == 1 else folded(words)


def shape(word: str) -> str:
    if not word[0].isalnum():
        return "sign"
    return "capital" if word[0].isupper() else "small" if re.fullmatch(r"[^\d.@]+", word) else "code"


@functools.lru_cache(maxsize=8)
def word_counts(names: frozenset[str]) -> tuple[int, int]:
    """Of the shortest and the longest."""
    counts = [name.count(" ") + 1 for name in names] or [0]
    return min(counts), max(counts)
