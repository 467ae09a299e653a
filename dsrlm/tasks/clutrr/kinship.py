"""A simulated family tree. Generated stories, joined stories and the given rules all come from it."""

import functools
from collections import Counter, defaultdict
from dataclasses import dataclass, field

# Each role is a walk through the tree, and has a male and a female word.
ROLES = {
    ("children",): ("son", "daughter"),
    ("parents",): ("father", "mother"),
    ("spouses",): ("husband", "wife"),
    ("siblings",): ("brother", "sister"),
    ("children", "children"): ("grandson", "granddaughter"),
    ("parents", "parents"): ("grandfather", "grandmother"),
    ("parents", "siblings"): ("uncle", "aunt"),
    ("siblings", "children"): ("nephew", "niece"),
    ("children", "spouses"): ("son-in-law", "daughter-in-law"),
    ("spouses", "parents"): ("father-in-law", "mother-in-law"),
}
RELATIONS = tuple(word for words in ROLES.values() for word in words)
SIBLINGS_IN_LAW = ("brother-in-law", "sister-in-law")  # CLUTRR's generator has the words; few sets use them
GENDERS = ("male", "female")
OTHER_GENDER = {a: b for pair in (GENDERS, SIBLINGS_IN_LAW, *ROLES.values()) for a, b in (pair, pair[::-1])}


@dataclass(eq=False)
class Person:
    gender: str
    children: list["Person"] = field(default_factory=list, repr=False)
    parents: list["Person"] = field(default_factory=list, repr=False)
    spouses: list["Person"] = field(default_factory=list, repr=False)
    siblings: list["Person"] = field(default_factory=list, repr=False)

    @functools.cached_property
    def relatives(self) -> dict["Person", str]:
        """Everyone who is something to this person, with the word for it."""
        found = {}
        for walk, words in ROLES.items():
            people = [self]
            for step in walk:
                people = [other for person in people for other in getattr(person, step)]
            found.update({person: words[GENDERS.index(person.gender)] for person in people})
        return found


@functools.cache
def family() -> list[Person]:
    """Four generations. Each couple has two sons and two daughters, and nobody marries twice."""
    people: list[Person] = []

    def add_children(father: Person, mother: Person, children: list[Person]) -> None:
        for child in children:
            child.parents = [father, mother]
            child.siblings = [other for other in children if other is not child]
        father.children, father.spouses = children, [mother]
        mother.children, mother.spouses = children, [father]

    def new(gender: str) -> Person:
        people.append(Person(gender))
        return people[-1]

    def marry(person: Person, generations_below: int) -> None:
        spouse = new(OTHER_GENDER[person.gender])
        add_children(new("male"), new("female"), [spouse, new("male"), new("female")])
        children = [new(gender) for gender in GENDERS * 2]
        add_children(person, spouse, children)
        if generations_below > 1:
            for child in children:
                marry(child, generations_below - 1)

    marry(new("male"), 3)
    return people


@functools.cache
def outcomes() -> dict[tuple[str, str], Counter[str | None]]:
    """For one's r1's r2, how often the tree gives each relation; None is one without a word."""
    counts: dict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)
    for person in family():
        for middle, first in person.relatives.items():
            for last, second in middle.relatives.items():
                if last is not person:
                    counts[first, second][person.relatives.get(last)] += 1
    return dict(counts)


def certain_compositions() -> dict[tuple[str, str], str]:
    """The pairs that can only mean one relation."""
    single = {pair: next(iter(counts)) for pair, counts in outcomes().items() if len(counts) == 1}
    return {pair: relation for pair, relation in single.items() if relation}
