"""Invented domains of different algebra, as tables that a user might bring. Their wording is model-written."""

import itertools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

FIRST_NAMES = "Ada Bruno Carla Dmitri Elif Farid Greta Hugo Imani Jonas Keiko Luca Mina Noor Oskar Priya Rosa Tariq"
LAST_NAMES = "Abara Berg Costa Duval Engel Fox Gray Horvat Ito Jansen Klein Lopez Meyer Novak Okafor Park Reyes Silva"
NUMBERS = "zero one two three four five six seven eight nine ten eleven"
SYLLABLES = "ba dor el fin gar hu is ko lam mer nu os pel ri sto tur va wen"


class Domain(NamedTuple):
    """Sentences say what {b} is to {a}. `compose` gives None where two relations leave the third open."""

    sentences: Mapping[Any, Sequence[str]]
    labels: Mapping[Any, str]
    compose: Callable[[Any, Any], Any]
    name: Callable[[random.Random], str]
    inverse: Callable[[Any], Any] | None = None  # with it, a chain may follow a sentence backwards


def person(rng: random.Random) -> str:
    return f"{rng.choice(FIRST_NAMES.split())} {rng.choice(LAST_NAMES.split())}"


def coined(rng: random.Random) -> str:
    return "".join(rng.choices(SYLLABLES.split(), k=3)).capitalize()


def thing(rng: random.Random) -> str:
    colours, things = "red blue green black white grey brown pink", "box jar vase crate bowl drum lamp pot urn"
    return f"{rng.choice(colours.split())} {rng.choice(things.split())}"


DOMAINS = {
    # Signs multiply: one relation changes nothing, and the other undoes itself.
    "alliances": Domain(
        {
            1: ("{a} trusts {b}.", "{b} always backs {a}.", "{a} and {b} vote together."),
            -1: ("{a} cannot stand {b}.", "{b} campaigns against {a}.", "{a} and {b} never agree."),
        },
        {1: "ally", -1: "rival"},
        lambda first, second: first * second,
        person,
        lambda relation: relation,
    ),
    # An order: each relation composes with itself, and two of them leave the answer open.
    "weights": Domain(
        {
            1: ("The {b} outweighs the {a}.", "The {a} is easier to lift than the {b}."),
            0: ("The {a} balances the {b}.", "The scales cannot tell the {b} from the {a}."),
            -1: ("The {a} outweighs the {b}.", "The {b} is easier to lift than the {a}."),
        },
        {1: "heavier item", 0: "equal item", -1: "lighter item"},
        lambda first, second: None if first * second < 0 else first or second,
        thing,
        lambda relation: -relation,
    ),
    # A cycle of seven, in which one wrong link spoils every answer.
    "markets": Domain(
        {
            0: ("{a} and {b} hold their markets together.", "{b} trades whenever {a} does."),
            **{
                sign * days % 7: (
                    f"{late} holds its market {words} after {early}.",
                    f"The fair of {early} comes {words} ahead of that of {late}.",
                )
                for days, words in ((1, "a day"), (2, "two days"), (3, "three days"))
                for sign, late, early in ((1, "{b}", "{a}"), (-1, "{a}", "{b}"))
            },
        },
        {days: f"shift {days}" for days in range(7)},
        lambda first, second: (first + second) % 7,
        lambda rng: f"{rng.choice(['Port', 'Fort', 'Upper', 'Saint'])} {coined(rng)}",
        lambda days: -days % 7,
    ),
    # The symmetries of a triangle, whose order matters.
    "tiles": Domain(
        {
            (0, 1, 2): ("{b} is a plain copy of {a}.", "Duplicating {a} gives {b}."),
            (1, 2, 0): ("{b} is {a} turned clockwise.", "Spinning {a} to the right gives {b}."),
            (2, 0, 1): ("{b} is {a} turned anticlockwise.", "Spinning {a} to the left gives {b}."),
            (0, 2, 1): ("{b} is {a} flipped about its top corner.", "Mirroring {a} at its peak gives {b}."),
            (2, 1, 0): ("{b} is {a} flipped about its east corner.", "Mirroring {a} at its eastern tip gives {b}."),
            (1, 0, 2): ("{b} is {a} flipped about its west corner.", "Mirroring {a} at its western tip gives {b}."),
        },
        {order: f"type {letter}" for order, letter in zip(itertools.permutations(range(3)), "ABCDEF", strict=True)},
        lambda first, second: tuple(second[corner] for corner in first),
        lambda rng: f"Tile {rng.randrange(100, 1000)}",
    ),
    # The weakest link decides, and nothing can be undone.
    "routes": Domain(
        {
            0: ("Only a footpath leads from {a} to {b}.", "Hikers reach {b} from {a} by a trail."),
            1: ("A paved lane leads from {a} to {b}.", "Cyclists reach {b} from {a} with ease."),
            2: ("A country road leads from {a} to {b}.", "Small vans reach {b} from {a}."),
            3: ("A motorway leads from {a} to {b}.", "The largest lorries reach {b} from {a}."),
        },
        {grade: f"grade {grade + 1}" for grade in range(4)},
        min,
        coined,
    ),
    # Twelve labels, so that each of their 144 pairs has about three training rows of two steps.
    "pitches": Domain(
        {
            steps: (
                f"{{b}} sounds {word} semitones above {{a}}.",
                f"Raise {{a}} by {word} frets and you hear {{b}}.",
                f"{{a}} lies {word} keys under {{b}}.",
            )
            for steps, word in enumerate(NUMBERS.split())
        },
        {steps: f"iv{steps}" for steps in range(12)},
        lambda first, second: (first + second) % 12,
        coined,
    ),
    # All four functions of one bit. No setting was chosen with this domain in sight.
    "relays": Domain(
        {
            (0, 1): ("Whatever {a} shows, {b} shows too.", "The lamp of {b} follows that of {a}."),
            (1, 0): ("When {a} lights up, {b} goes dark, and the other way round.", "{b} does what {a} does not."),
            (0, 0): ("The wire from {a} to {b} is cut.", "No signal of {a} ever gets to {b}."),
            (1, 1): ("A short keeps {b} lit in spite of {a}.", "{a} cannot switch {b} off."),
        },
        {(0, 1): "BUF", (1, 0): "INV", (0, 0): "GND", (1, 1): "VCC"},
        lambda first, second: tuple(second[bit] for bit in first),
        lambda rng: f"relay {rng.choice('kmqx')}{rng.randrange(1000)}",
    ),
}


def rows(domain: Domain, lengths: Sequence[int], count: int, seed: int) -> Iterator[dict[str, Any]]:
    """Labels come equally often where they can. The sentences are shuffled, and half the stories have a stray one."""
    rng = random.Random(seed)
    for number in range(count):
        k = lengths[number % len(lengths)]
        names: list[str] = []
        while len(names) < k + 2:
            names = list(dict.fromkeys([*names, domain.name(rng)]))
        chain, answer = _chain(domain, k, rng)
        links = list(zip(names, names[1:], chain, strict=False))
        if rng.random() < 0.5:
            links.append((rng.choice(names[:-1]), names[-1], rng.choice(list(domain.labels))))
        story = " ".join(_sentence(domain, *link, rng) for link in rng.sample(links, len(links)))
        yield {"story": story, "subject": names[0], "object": names[k], "label": domain.labels[answer], "k": k}


def _chain(domain: Domain, k: int, rng: random.Random) -> tuple[list[Any], Any]:
    """Split from the answer down, as chains drawn link by link would mostly end in the same label."""
    relations = list(domain.labels)
    chain = [answer := rng.choice(relations)]
    while len(chain) < k:
        place = rng.randrange(len(chain))
        parts = [pair for pair in itertools.product(relations, repeat=2) if domain.compose(*pair) == chain[place]]
        chain[place : place + 1] = rng.choice(parts)
    return chain, answer


def _sentence(domain: Domain, a: str, b: str, relation: Any, rng: random.Random) -> str:
    if domain.inverse and rng.random() < 0.5:
        a, b, relation = b, a, domain.inverse(relation)
    return rng.choice(domain.sentences[relation]).format(a=a, b=b)
