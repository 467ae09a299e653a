"""Seeded stories of any chain length, told about the simulated family."""

import itertools
import random

from dsrlm.tasks.base import Example
from dsrlm.tasks.clutrr.kinship import Person, certain_compositions, family
from dsrlm.tasks.clutrr.names import Names
from dsrlm.tasks.story import Story
from dsrlm.utils.errors import UserError

# {b} is {a}'s {relation}.
FRAMES = (
    "{a} and {their} {relation} {b} {activity}.",
    "{a}'s {relation} {b} {activity}.",
    "{b}, the {relation} of {a}, {activity}.",
    "{b} is {a}'s {relation}. They {activity}.",
    "{a} {activity} with {their} {relation}, {b}.",
    "{a} {activity} and then called {their} {relation} {b}.",
)
DEEDS = ("mended", "painted", "sold", "measured", "cleaned", "photographed", "borrowed", "moved", "admired", "built")
THINGS = ("canoe", "beehive", "bookcase", "tandem", "greenhouse", "telescope", "loom", "sledge", "kite", "bench")
TIMES = ("at dawn", "last spring", "after lunch", "on a whim", "before the storm")


def generate(k: int, count: int, names: Names, rng: random.Random) -> list[Example]:
    compositions = certain_compositions()
    return [_tell(f"generated-{k}-{number}", _chain(k, compositions, rng), names, rng) for number in range(count)]


def _chain(k: int, compositions: dict[tuple[str, str], str], rng: random.Random) -> list[Person]:
    """Splits one link after another in two, by compositions that leave the answer in no doubt."""
    while True:
        first = rng.choice(family())
        chain = [first, rng.choice(list(first.relatives))]
        while len(chain) <= k:
            splits = [
                (place, middle)
                for place, (a, b) in enumerate(itertools.pairwise(chain), start=1)
                for middle, relation in a.relatives.items()
                if (relation, middle.relatives.get(b, "")) in compositions and middle not in (first, chain[-1])
            ]
            if not splits:
                break
            # A chain longer than the family at hand has to pass some people again.
            place, middle = rng.choice([split for split in splits if split[1] not in chain] or splits)
            chain.insert(place, middle)
        else:
            return chain


def _tell(story_id: str, chain: list[Person], names: Names, rng: random.Random) -> Example:
    """A person whom the chain passes again is told as a newcomer in the same place in the family."""
    unused = {gender: rng.sample(pool, len(pool)) for gender, pool in names.items()}
    if any(sum(person.gender == gender for person in chain) > len(pool) for gender, pool in unused.items()):
        raise UserError(f"there are too few names for a chain of {len(chain)} people")
    called = [unused[person.gender].pop() for person in chain]
    links = [(called[i], called[i + 1], chain[i].relatives[chain[i + 1]]) for i in range(len(chain) - 1)]
    genders = {name: person.gender for name, person in zip(called, chain, strict=True)}
    sentences = [
        rng.choice(FRAMES).format(
            a=f"[{a}]",
            b=f"[{b}]",
            relation=relation,
            their="his" if genders[a] == "male" else "her",
            activity=f"{rng.choice(DEEDS)} a {rng.choice(THINGS)} {rng.choice(TIMES)}",
        )
        for a, b, relation in rng.sample(links, len(links))
    ]
    story = Story.from_brackets(" ".join(sentences))
    return Example(
        id=story_id,
        k=len(links),
        story=story,
        query=(story.entity(called[0]), story.entity(called[-1])),
        label=chain[0].relatives[chain[-1]],
        facts=tuple((story.entity(a), story.entity(b), relation) for a, b, relation in links),
        genders=tuple(genders[name] for name in story.entities),
    )
