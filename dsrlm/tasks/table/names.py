"""Finding the entities of a story that has no brackets, from the names that the training rows ask about."""

import contextlib
import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

from pydantic import BaseModel, ConfigDict, field_serializer

from dsrlm.tasks.story import Story, check_length
from dsrlm.tasks.table.words import SENTENCE_ENDS, NameList, Span, Words, folded, key, shape
from dsrlm.utils.errors import UserError

# A name is asked about in a good share of its stories. A word that is in this many, and never is, is no name.
MANY_STORIES = 8
LEAST_SHARE_ASKED = 0.05
TRIED_ROWS, LEAST_SHARE_GAINED = 300, 0.05
# A new story may bring these, although no training row has them.
COMMON_WORDS = """
a after afterwards again also although an and as at because before both but by finally first for he her here his
however i if in it its just later meanwhile next now on once only she since so soon still that the their then there
these they this those today tomorrow too we when while with yesterday yet you
"""
COMMON = frozenset(COMMON_WORDS.split())
TITLES = {f"{title} ." for title in ("Dr", "Mr", "Mrs", "Ms", "Prof", "St")}


class Names(BaseModel):
    """A model keeps this, so that a row is read alike in any file."""

    model_config = ConfigDict(frozen=True)

    known: frozenset[str]  # the names that were asked about
    name_words: frozenset[str]  # that may start or end a name
    joints: frozenset[str]  # that may stand inside one: a word such as "of", or one after another, such as "Dr ."
    other_words: frozenset[str]
    shapes: frozenset[str]  # of the further words that are taken for names

    @field_serializer("*")
    def _in_order(self, texts: frozenset[str]) -> list[str]:
        return sorted(texts)

    @functools.cached_property
    def _known(self) -> NameList:
        return NameList(self.known)

    @classmethod
    def learn(cls, questions: Iterable[tuple[str, str, str]]) -> "Names":
        """From each story with its two queried names."""
        stories, asked, questions = {}, set[tuple[str, ...]](), sorted(questions)
        for text, *names in questions:
            stories[text] = story = Words.of(text)
            asked.update(tuple(story.spelling(name)) for name in names)
        known, counts = NameList(map(key, asked)), _Counts()
        for story in stories.values():
            counts.add(story, list(story.spans_of(known)))

        edges = {word.lower() for name in asked for word in (name[0], name[-1])}
        inner = {(a, b) for name in asked for a, b in itertools.pairwise(name) if shape(b) == "sign" or b.islower()}
        inner = {(before, word) for before, word in inner if word.lower() not in edges or shape(word) == "sign"}
        joints = {_after(before, word) for before, word in inner} | TITLES
        joints |= {word for _, word in inner if word not in SENTENCE_ENDS and counts.mostly_joins(word)}
        name_words = {word for word in counts.in_names if counts.is_asked(word) and shape(word) != "sign"}
        name_words -= {word for _, word in inner}

        shapes = {kind for kind in set(map(shape, name_words)) if kind == "capital" or counts.rare_are_asked(kind)}
        others = {word for word in counts.anywhere if shape(word) not in shapes or counts.is_common(word)}
        plain = cls(
            known=known.keys,
            name_words=frozenset(name_words),
            joints=frozenset(joints),
            other_words=frozenset(others - name_words),
            shapes=frozenset(shapes),
        )
        # A department that nobody asks about looks just like a weekday. It is an entity if the chains run through it.
        if proper := frozenset(filter(counts.is_proper, plain.other_words)) if "capital" in shapes else None:
            wider = plain.model_copy(update={"other_words": plain.other_words - proper})
            tried = questions[:: 1 + len(questions) // TRIED_ROWS]
            if wider._share_linked(tried) >= plain._share_linked(tried) + LEAST_SHARE_GAINED:
                return wider
        return plain

    def _share_linked(self, questions: Sequence[tuple[str, str, str]]) -> float:
        linked = 0
        for text, *names in questions:
            with contextlib.suppress(UserError):  # a faulty row is told of when it is read
                story = self.find(text, names)
                linked += story.links(*story.pair(*names))
        return linked / len(questions)

    def find(self, text: str, queried: Sequence[str]) -> Story:
        """Names that differ only in case are one entity, and a queried one has the question's spelling."""
        check_length(text := " ".join(text.split()))
        story = Words.of(text)
        spellings = {name: story.spelling(name) for name in queried}
        spelt, own = {folded(words): name for name, words in spellings.items()}, NameList(map(key, spellings.values()))
        # "Port Royal" is not the known "Port", unless the question would then lose its name.
        for extend in (True, False):
            spans = self._spans(story, own, extend)
            found = [folded(story.words[start:end]) for start, end in spans]
            if spelt.keys() <= set(found):
                break
        places = [(story.places[start][0], story.places[end - 1][1]) for start, end in spans]
        for name, (start, end) in zip(found, places, strict=True):
            spelt.setdefault(name, story.text[start:end])
        in_full = [name if spelt[name] in queried else self._in_full(name, found) for name in found]
        return Story.from_spans(story.text, places, [spelt[name] for name in in_full])

    def _spans(self, story: Words, own: NameList, extend: bool) -> list[Span]:
        spans = self._with_new(story, own, extend)
        # A name that is plain within a sentence settles where it begins at the start of another.
        new = {key(story.words[start:end]) for start, end in spans if not story.opens(start)}
        if all(name in self.known or name in own.keys or " " not in name for name in new):
            return spans
        return self._with_new(story, NameList(own.keys | new), extend)

    def _with_new(self, story: Words, own: NameList, extend: bool) -> list[Span]:
        """The known names and the story's own, and each run of the other words that look like a name's."""
        known = list(story.spans_of(self._known, own))
        fewest, most = self._known.fewest_words, max(self._known.most_words, own.most_words)
        taken, spans = {number for start, end in known for number in range(start, end)}, set(known)
        numbers = range(len(story.words))
        parts = {n for n in numbers if n not in taken and self._may_name(story, n)}
        for _, run in itertools.groupby(numbers, lambda n: n in parts or (n not in taken and self._joins(story, n))):
            if not (outer := [number for number in run if number in parts]):
                continue
            start, end = outer[0], outer[-1] + 1
            touching = [span for span in spans if span[1] == start or (span[0] == end and not story.opens(start))]
            has_capital = any(shape(story.words[number]) == "capital" for number in outer)
            if most == 1:
                spans.update((number, number + 1) for number in outer)
            elif extend and len(touching) == 1 and not all(shape(story.words[number]) == "small" for number in outer):
                spans.remove(touching[0])
                spans.add((min(start, touching[0][0]), max(end, touching[0][1])))
            elif has_capital or end - start >= fewest:  # which the "the" of "the red box" does not reach alone
                spans.add((start, end))
        return sorted(spans)

    def _may_name(self, story: Words, number: int) -> bool:
        word = story.words[number]
        if word in self.name_words:
            return True
        plain = word.lower() if story.opens(number) else word
        is_other = word in self.other_words or plain in self.other_words or plain in COMMON
        return not is_other and shape(word) in self.shapes

    def _joins(self, story: Words, number: int) -> bool:
        word = story.words[number]
        return word in self.joints or _after(story.words[number - 1], word) in self.joints

    def _in_full(self, name: str, found: Sequence[str]) -> str:
        """Where all names have several words, "Bob" is short for the story's one "Bob Ray"."""
        if " " in name or self._known.fewest_words == 1:
            return name
        longer = {other for other in found if other.startswith(f"{name} ") or other.endswith(f" {name}")}
        return longer.pop() if len(longer) == 1 else name


def _after(before: str, word: str) -> str:
    """All initials are alike."""
    return f"{'X' if len(before) == 1 and before.isupper() else before} {word}"


class _Counts:
    """Of the training stories that have a word in some place."""

    def __init__(self) -> None:
        self.anywhere: Counter[str] = Counter()
        self.in_names: Counter[str] = Counter()
        self._between_names: Counter[str] = Counter()
        self._apart: Counter[str] = Counter()  # within a sentence, and next to no name, as a title would be

    def add(self, story: Words, names: Sequence[Span]) -> None:
        self.anywhere.update(set(story.words))
        self.in_names.update({word for start, end in names for word in story.words[start:end]})
        gaps = [end for (_, end), (start, _) in itertools.pairwise(names) if start == end + 1]
        self._between_names.update({story.words[number] for number in gaps})
        near = {number for start, end in names for number in range(start - 1, end + 1)}
        self._apart.update({word for n, word in enumerate(story.words) if n not in near and not story.opens(n)})

    def is_asked(self, word: str) -> bool:
        return self.in_names[word] >= LEAST_SHARE_ASKED * self.anywhere[word]

    def mostly_joins(self, word: str) -> bool:
        """As "of" may, and the "and" of "Marks and Spencer" does not."""
        return self.in_names[word] > max(MANY_STORIES, self._between_names[word])

    def is_common(self, word: str) -> bool:
        return self.anywhere[word] >= MANY_STORIES

    def is_proper(self, word: str) -> bool:
        """Whether it keeps a capital within sentences."""
        return shape(word) == "capital" and 2 * self._apart[word] > self.anywhere[word]

    def rare_are_asked(self, kind: str) -> bool:
        """Rare words of that shape stand for those that a new story will bring."""
        rare = [word for word, count in self.anywhere.items() if count < MANY_STORIES and shape(word) == kind]
        return sum(map(self.is_asked, rare)) >= LEAST_SHARE_ASKED * len(rare)
