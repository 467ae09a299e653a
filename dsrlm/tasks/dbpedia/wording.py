"""Sentences and names for generated rows, and finding the entities of any row's text."""

import random
import re
from collections.abc import Sequence

from dsrlm.tasks.clutrr.names import TRAINING_NAMES, VALIDATION_NAMES
from dsrlm.tasks.story import BRACKETED, Story

NOUNS = {"deathplace": "death place", "militarycommand": "military command", "relation": "kin"}
SPLITS = ("train", "val", "test")

# {o} is the {noun} of {s}. Each frame is a pair: stated, and denied. Plain wording uses the very first.
FRAMES = {
    "train": (
        ("The {noun} of {s} is {o}.", "The {noun} of {s} is not {o}."),
        ("{o} is the {noun} of {s}.", "{o} is not the {noun} of {s}."),
        ("{s}'s {noun} is {o}.", "{s}'s {noun} was never {o}."),
        ("{s} has {o} as {noun}.", "{s} does not have {o} as {noun}."),
        ("It is true that {o} is {s}'s {noun}.", "It is false that {o} is {s}'s {noun}."),
        ("For {s}, the {noun} on file is {o}.", "For {s}, the {noun} on file is not {o}."),
    ),
    "val": (
        ("The {noun} of {s} turned out to be {o}.", "The {noun} of {s} turned out not to be {o}."),
        ("{o} counts as {s}'s {noun}.", "{o} never counted as {s}'s {noun}."),
    ),
    "test": (
        ("We know that {s}'s {noun} was {o}.", "We know that {s}'s {noun} was not {o}."),
        ("{o} is listed as the {noun} of {s}.", "{o} is not listed as the {noun} of {s}."),
        ("As its {noun}, {s} names {o}.", "As its {noun}, {s} does not name {o}."),
    ),
}
ORDINALS = ("first", "second", "third", "fourth")

_SITES = """
Aberdeen Accra Ankara Athens Bergen Bogota Boston Bremen Cairo Cordoba Dakar Delhi Denver Dublin Ghent Glasgow Hanoi
Havana Kyoto Lagos Leeds Lima Lisbon Lyon Madrid Manila Milan Munich Nairobi Naples Oslo Ottawa Perth Porto Prague Quito
Riga Seoul Seville Sydney Tallinn Toledo Tunis Turin Vienna Warsaw York Zagreb
"""
_FORMS = {
    "places": ("{}", "Port_{}"),
    "groups": ("{}_Guard", "Army_of_{}"),
    "events": ("Siege_of_{}", "{}_War"),
}
_OPENING_WORDS = """
A According After All Although An And As At Before Both But By For From He Her His However If In It Its Later Neither No
Nobody Not On Once She Since So That The Their Then There These They This Those To We When While With
"""
NOT_NAMES = frozenset(_OPENING_WORDS.split())


def names(kind: str, split: str) -> list[str]:
    """No name occurs in two splits."""
    place = SPLITS.index(split)
    if kind in _FORMS:
        sites = _SITES.split()
        own = sites[::2] if split == "train" else sites[2 * place - 1 :: 4]
        return [form.format(site) for site in own for form in _FORMS[kind]]
    people = [name for pool in (TRAINING_NAMES if split == "train" else VALIDATION_NAMES).values() for name in pool]
    return people if split == "train" else people[place - 1 :: 2]


def sentence(predicate: str, subject: str, obj: str, frames: Sequence[tuple[str, str]], rng: random.Random) -> str:
    positive = predicate.removeprefix("neg")
    return rng.choice(frames)[positive != predicate].format(noun=NOUNS.get(positive, positive), s=subject, o=obj)


def rule_sentence(atoms: Sequence[tuple[str, str, str]]) -> str:
    variables = sorted({variable for atom in atoms for variable in atom[1:]})
    called = {variable: f"the {ordinal} one" for variable, ordinal in zip(variables, ORDINALS, strict=False)}
    head, *body = (f"the {NOUNS.get(name, name)} of {called[a]} is {called[b]}" for name, a, b in atoms)
    return f"If {', and '.join(body)}, then {head}."


def find_entities(text: str) -> Story:
    """A name is a word with a capital or an underscore, other than the words that open a sentence."""
    if BRACKETED.search(text):
        return Story.from_brackets(text)
    text = " ".join(text.split())
    words = (match for match in re.finditer(r"\w+(?:-\w+)*", text) if match[0] not in NOT_NAMES)
    return Story.from_spans(text, [match.span() for match in words if match[0][0].isupper() or "_" in match[0]])
