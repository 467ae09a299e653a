"""Changes to a story that keep its meaning: other names, and swapped genders."""

import random
import re
from collections.abc import Sequence

from dsrlm.tasks.base import Example
from dsrlm.tasks.clutrr.kinship import GENDERS, OTHER_GENDER, ROLES
from dsrlm.tasks.clutrr.names import Names
from dsrlm.utils.errors import UserError

_EVERYDAY_PAIRS = (
    "dad/mom daddy/mommy papa/mama grandpa/grandma granddad/granny bro/sis boy/girl boyfriend/girlfriend "
    "guy/gal gentleman/lady king/queen prince/princess groom/bride male/female"
)
_PAIRS = [
    (male + plural, female + plural)
    for male, female in (*ROLES.values(), *(pair.split("/") for pair in _EVERYDAY_PAIRS.split()))
    for plural in ("", "s")
] + [("he", "she"), ("himself", "herself"), ("man", "woman"), ("men", "women"), ("mr", "mrs")]
SWAPS = {a: b for pair in _PAIRS for a, b in (pair, pair[::-1])} | {"his": "her", "him": "her", "auntie": "uncle"}

# Before one of these, "her" is an object and becomes "him".
AFTER_AN_OBJECT = re.compile(
    r"\s*(?:[.,!?;]|(?:a|an|the|to|and|at|in|on|for|with|out|up|that|from|about|if|so|as|by|when|because|some)\b)"
)


def rename(batch: Sequence[Example], names: Names, rng: random.Random) -> list[Example]:
    """Fresh names of each person's gender. Neighbouring stories share none, so they can be attached."""
    unused: Names = {gender: [] for gender in GENDERS}
    renamed = []
    for example in batch:
        for gender in GENDERS:
            needed = example.genders.count(gender)
            if needed > len(names[gender]):
                raise UserError(
                    f"story {example.id} has more people than the {len(names[gender])} {gender} names at hand"
                )
            if needed > len(unused[gender]):
                unused[gender] = rng.sample(names[gender], len(names[gender]))
        fresh = {
            name: unused[gender].pop() for name, gender in zip(example.story.entities, example.genders, strict=True)
        }
        renamed.append(example._replace(story=example.story.rewritten(fresh)))
    return renamed


def swap_genders(example: Example) -> Example:
    """The same family with every gender swapped. Its people have yet to be renamed."""

    def swap(match: re.Match[str]) -> str:
        word = match[0].lower()
        if word == "her":
            swapped = "him" if AFTER_AN_OBJECT.match(match.string, match.end()) else "his"
        elif word in SWAPS:
            swapped = SWAPS[word]
        else:
            return match[0]
        return swapped.capitalize() if match[0][0].isupper() else swapped

    pieces = [re.sub(r"[A-Za-z]+", swap, piece) for piece in example.story.pieces()]
    return example._replace(
        story=example.story.rewritten({}, pieces),
        label=OTHER_GENDER[example.label],
        facts=tuple((a, b, OTHER_GENDER[relation]) for a, b, relation in example.facts),
        genders=tuple(OTHER_GENDER[gender] for gender in example.genders),
    )
