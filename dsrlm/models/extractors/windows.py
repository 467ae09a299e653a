"""Cutting stories into overlapping windows of sentences, and choosing the pairs of names to judge in each."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dsrlm.models.pieces import PAIRS
from dsrlm.tasks.story import Story


class Place(NamedTuple):
    """A mention, within a window."""

    story: int
    entity: int
    sentence: int  # of its own story
    line: int  # its sentence, counted through all attached stories
    start: int
    end: int


class Window(NamedTuple):
    text: str
    places: list[Place]
    pairs: list[tuple[int, int]]  # of places, the earlier first


def cut(stories: Sequence[Story], size: int, reach: int, attach: int) -> Iterator[Window]:
    """Each run of `attach` stories is one text. A pair within reach is judged once, where it is best centred.

    A window with more pairs than a piece holds comes several times, each with some of them.
    """
    for first in range(0, len(stories), attach):
        text = ""
        starts: list[int] = []
        places: list[Place] = []
        for number, story in enumerate(stories[first : first + attach], start=first):
            own_starts = [start for start, _ in story.sentences()]
            for entity, start, end in story.mentions:
                sentence = bisect.bisect_right(own_starts, start) - 1
                places.append(
                    Place(number, entity, sentence, len(starts) + sentence, len(text) + start, len(text) + end)
                )
            starts += [len(text) + start for start in own_starts]
            text += story.text + " "

        last = max(0, len(starts) - size)
        openings = [*range(0, last, size - reach), last]
        pairs: dict[int, list[tuple[int, int]]] = {opening: [] for opening in openings}
        for i, a in enumerate(places):
            # Only the windows that hold this mention can hold its pairs.
            near = openings[bisect.bisect_right(openings, a.line - size) : bisect.bisect_right(openings, a.line)]
            for j in range(i + 1, len(places)):
                b = places[j]
                if b.line - a.line > reach:
                    break
                if a[:2] != b[:2]:
                    pairs[near[0] if len(near) == 1 else _best_centred(a, b, near, size)].append((i, j))

        starts.append(len(text))
        for opening, every in pairs.items():
            for judged in (every[start : start + PAIRS] for start in range(0, len(every), PAIRS)):
                begin, end = starts[opening], starts[min(opening + size, len(starts) - 1)]
                low, high = judged[0][0], max(j for _, j in judged)
                inside = places[low : high + 1]
                if begin:
                    inside = [place._replace(start=place.start - begin, end=place.end - begin) for place in inside]
                yield Window(text[begin:end].rstrip(), inside, [(i - low, j - low) for i, j in judged])


def _best_centred(a: Place, b: Place, openings: Sequence[int], size: int) -> int:
    """The opening of the window that leaves the pair the widest margin."""
    return max((min(a.line - opening, opening + size - 1 - b.line), opening) for opening in openings)[1]


def count_pairs(story: Story, reach: int, neighbours: int = 0) -> int:
    """The ordered pairs of mentions within reach, which is at least as many as are judged.

    The mentions near its ends also pair with those of attached neighbours, which are taken to be like it.
    """
    counts = [len(named) for named in story.mentions_by_sentence()]
    before = [0, *itertools.accumulate(counts)]
    near_ends = min(before[-1], sum(counts[:reach]) + sum(counts[::-1][:reach]))
    own = sum(count * (count - 1 + 2 * (before[n] - before[max(0, n - reach)])) for n, count in enumerate(counts))
    return own + neighbours * near_ends**2
