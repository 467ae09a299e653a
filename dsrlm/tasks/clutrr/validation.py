"""Validation cut from the training file so that it resembles the test: new names, new phrases, long chains."""

import hashlib
import itertools
import random
import re
from collections import defaultdict
from collections.abc import Sequence

from dsrlm.errors import UserError
from dsrlm.tasks.base import Example, by_k
from dsrlm.tasks.clutrr.augment import rename
from dsrlm.tasks.clutrr.kinship import GENDERS, certain_compositions
from dsrlm.tasks.clutrr.names import VALIDATION_NAMES, Names
from dsrlm.tasks.story import Mention, Story

CHAIN_LENGTHS = range(2, 11)
HELD_OUT_SHARE = 0.08
RANDOM_SHARE = 0.03
PHRASE_WORDS = 4
RARE_SHARE = 0.001  # of the stories; a commoner phrase is ordinary language
ATTEMPTS, SURPLUS = 30, 3  # for each joined story that is wanted


def phrases(story: Story) -> set[str]:
    """The longer runs of words between names and sentence ends."""
    runs = (re.findall(r"\w+", run.lower()) for piece in story.pieces() for run in re.split(r"[.!?]", piece))
    return {" ".join(words) for words in runs if len(words) >= PHRASE_WORDS}


def hold_out_phrases(rows: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """Training rows, and the rows that contain a rare phrase which none of those has."""
    stories_with = defaultdict(list)
    for number, row in enumerate(rows):
        for phrase in phrases(row.story):
            stories_with[phrase].append(number)
    rare = [phrase for phrase, numbers in stories_with.items() if len(numbers) <= max(2, RARE_SHARE * len(rows))]
    held: set[int] = set()
    for phrase in sorted(rare, key=lambda phrase: hashlib.sha256(f"{seed}/{phrase}".encode()).digest()):
        if len(held) >= HELD_OUT_SHARE * len(rows):
            break
        held.update(stories_with[phrase])
    return _partition(rows, held)


def hold_out_randomly(rows: Sequence[Example], rng: random.Random) -> tuple[list[Example], list[Example]]:
    return _partition(rows, set(rng.sample(range(len(rows)), round(RANDOM_SHARE * len(rows)))))


def long_chains(held: Sequence[Example], train: Sequence[Example], per_k: int, rng: random.Random) -> list[Example]:
    """Up to `per_k` stories for each k, under new names. Those longer than any held-out one are joined."""
    taken = {name for row in train for name in row.story.entities}
    names: Names = {gender: [name for name in VALIDATION_NAMES[gender] if name not in taken] for gender in GENDERS}
    # Joins ask only for rules that training can teach, and that leave the label in no doubt.
    taught = {tuple(fact[2] for fact in row.facts) for row in train if row.k == 2}
    compositions = {pair: label for pair, label in certain_compositions().items() if pair in taught}
    lengths = by_k(held)
    chains = []
    for k in CHAIN_LENGTHS:
        if k in lengths:
            chains += rng.sample(lengths[k], min(per_k, len(lengths[k])))
            continue
        attempts = (_try_chain(k, held, compositions, rng) for _ in range(ATTEMPTS * per_k))
        joined = list(itertools.islice(filter(None, attempts), SURPLUS * per_k))
        if not joined:
            raise UserError(
                f"too few training rows to join validation stories of k = {k}. Use data.validation: random."
            )
        # Joining drifts toward grandparents and grandchildren, so take each label in turn.
        turns = {row.label: itertools.count() for row in joined}
        chains += sorted(joined, key=lambda row: next(turns[row.label]))[:per_k]
    return rename(chains, names, rng)


def _partition(rows: Sequence[Example], held: set[int]) -> tuple[list[Example], list[Example]]:
    return [row for number, row in enumerate(rows) if number not in held], [rows[number] for number in sorted(held)]


def _try_chain(
    k: int, held: Sequence[Example], compositions: dict[tuple[str, str], str], rng: random.Random
) -> Example | None:
    if not held:
        return None
    chain = rng.choice(held)
    for part in (rng.choice(held) for _ in range(100)):
        if chain.k + part.k > k or chain.k + part.k == k - 1:
            continue
        for first, second in itertools.permutations((chain, part)):
            label = compositions.get((first.label, second.label))
            if label and first.genders[first.query[1]] == second.genders[second.query[0]]:
                chain = _join(first, second, label)
                break
        if chain.k == k:
            return chain
    return None


def _join(first: Example, second: Example, label: str) -> Example:
    """The second story begins at the person with whom the first one ends."""
    newcomers = [entity for entity in range(len(second.genders)) if entity != second.query[0]]
    number = {entity: len(first.genders) + place for place, entity in enumerate(newcomers)}
    number[second.query[0]] = first.query[1]
    offset = len(first.story.text) + 1
    mentions = tuple(
        Mention(number[entity], start + offset, end + offset) for entity, start, end in second.story.mentions
    )
    genders = first.genders + tuple(second.genders[entity] for entity in newcomers)
    # The two may use one name for different people; numbers stand in until all are renamed.
    placeholders = tuple(map(str, range(len(genders))))
    return Example(
        id=f"{first.id}+{second.id}",
        k=first.k + second.k,
        story=Story(f"{first.story.text} {second.story.text}", placeholders, first.story.mentions + mentions),
        query=(first.query[0], number[second.query[1]]),
        label=label,
        facts=first.facts + tuple((number[a], number[b], relation) for a, b, relation in second.facts),
        genders=genders,
    )
