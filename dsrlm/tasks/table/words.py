"""A story as words, and the places at which given names stand in it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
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

    def spans_of(self, *lists: "NameList") -> Iterator[Span]:
        """From the left, and the longest first."""
        start, longest = 0, max(names.most_words for names in lists)
        openings = {n for n, word in enumerate(self.words) for names in lists if word.lower() in names.first_words}
        for first in sorted(openings):
            ends = range(min(first + longest, len(self.words)), first, -1)
            keys = [(end, key(self.words[first:end])) for end in ends]
            if self.opens(first):
                keys.append((first + 1, self.words[first].lower()))
            end = next((end for end, found in keys if any(found in names.keys for names in lists)), None)
            if end and first >= start:
                yield first, (start := end)


class NameList:
    """Names as `key` gives them."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = frozenset(keys)
        self.first_words = {name.partition(" ")[0].lower() for name in self.keys}
        counts = [name.count(" ") + 1 for name in self.keys] or [0]
        self.fewest_words, self.most_words = min(counts), max(counts)


def folded(words: Sequence[str]) -> str:
    return " ".join(words).lower()


def key(words: Sequence[str]) -> str:
    """A single word keeps its case, so that "Will" is not found in "will"."""
    return words[0] if len(words) == 1 else folded(words)


def shape(word: str) -> str:
    if not word[0].isalnum():
        return "sign"
    return "capital" if word[0].isupper() else "small" if re.fullmatch(r"[^\d.@]+", word) else "code"
