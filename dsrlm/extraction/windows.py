"""Cutting stories into overlapping windows of sentences, and choosing the pairs of names to judge in each."""

import bisect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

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
    """Each run of `attach` stories is one text. A pair within reach is judged once, where it is best centred."""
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
            for j, b in enumerate(places[i + 1 :], start=i + 1):
                if b.line - a.line > reach:
                    break
                if a[:2] != b[:2]:
                    margins = ((min(a.line - opening, opening + size - 1 - b.line), opening) for opening in openings)
                    pairs[max(margins)[1]].append((i, j))

        starts.append(len(text))
        for opening, judged in pairs.items():
            if judged:
                begin, end = starts[opening], starts[min(opening + size, len(starts) - 1)]
                low, high = judged[0][0], max(j for _, j in judged)
                inside = [
                    place._replace(start=place.start - begin, end=place.end - begin) for place in places[low : high + 1]
                ]
                yield Window(text[begin:end].rstrip(), inside, [(i - low, j - low) for i, j in judged])
