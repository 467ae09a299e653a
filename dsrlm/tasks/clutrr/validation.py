"""Validation cut from the training file so that it resembles the test: new names, new phrases, long chains."""

import hashlib
import itertools
import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from dsrlm.config.sections import Data
from dsrlm.tasks.base import Example, by_k
from dsrlm.tasks.clutrr.augment import rename
from dsrlm.tasks.clutrr.kinship import GENDERS, certain_compositions
from dsrlm.tasks.clutrr.names import VALIDATION_NAMES, Names
from dsrlm.tasks.overlap import fingerprint
from dsrlm.tasks.story import Mention, Story

CHAIN_LENGTHS = range(2, 11)
HELD_OUT_SHARE = 0.08
RANDOM_SHARE = 0.03
PHRASE_WORDS = 4
RARE_SHARE = 0.001  # of the stories; a commoner phrase is ordinary language
ATTEMPTS, SURPLUS = 30, 3  # for each joined story that is wanted


class Cut(NamedTuple):
    train: list[Example]
    val: list[Example]
    random_val: Sequence[Example] = ()
    notes: Sequence[str] = ()


def cut(rows: Sequence[Example], own_validation: Sequence[Example], data: Data, rng: random.Random) -> Cut:
    """Holds out rare phrases. Where stories have too few of those, it holds out whole wordings as well."""
    rest, held = (list(rows), list(own_validation)) if own_validation else hold_out_phrases(rows, data.seed)
    train, random_val = hold_out_randomly(rest, rng)
    if data.validation == "random":
        return Cut(train + held, random_val)
    val = long_chains(held, train, data.eval_rows, rng)
    notes = []
    wanted = math.ceil(HELD_OUT_SHARE * len(rows))
    if not own_validation and len(held) < wanted and set(CHAIN_LENGTHS) - set(by_k(val)):
        train, more = hold_out_groups(train, wording, wanted - len(held), rng)
        held += more
        if len(held) < min(wanted / 2, data.eval_rows):
            train, more = hold_out_groups(train, fingerprint, wanted - len(held), rng)
            held += more
            notes.append("The training stories have too few wordings, so validation tells them under new names.")
        val = long_chains(held, train, data.eval_rows, rng)
    lengths = list(by_k(val))
    if not lengths:  # every chain is longer than those that validation is made of
        val = long_chains(held, train, data.eval_rows, rng, list(by_k(held)))
    if lengths != list(CHAIN_LENGTHS):
        notes.append(f"Validation has only k = {', '.join(map(str, by_k(val)))}: no other chain could be joined.")
    return Cut(train, val, random_val, notes)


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


def wording(row: Example) -> tuple[str, ...]:
    """A story's sentences without their names and their order."""
    story = row.story.rewritten(dict.fromkeys(row.story.entities, "X"))
    return tuple(sorted(story.text[start:end].strip().lower() for start, end in story.sentences()))


def hold_out_randomly(rows: Sequence[Example], rng: random.Random) -> tuple[list[Example], list[Example]]:
    return _partition(rows, set(rng.sample(range(len(rows)), round(RANDOM_SHARE * len(rows)))))


def long_chains(
    held: Sequence[Example],
    train: Sequence[Example],
    per_k: int,
    rng: random.Random,
    wanted_lengths: Sequence[int] = CHAIN_LENGTHS,
) -> list[Example]:
    """Up to `per_k` stories for each k, under new names. A k that no held-out story has is joined, if it can be."""
    # Joins ask only for rules that training can teach, and that leave the label in no doubt.
    taught = {tuple(fact[2] for fact in row.facts) for row in train if row.k == 2}
    compositions = {pair: label for pair, label in certain_compositions().items() if pair in taught}
    lengths = by_k(held)
    labels = {row.label for row in held}
    joinable = any(labels.issuperset(pair) for pair in compositions)
    chains = []
    for k in wanted_lengths:
        if k in lengths:
            chains += rng.sample(lengths[k], min(per_k, len(lengths[k])))
            continue
        if not joinable or not _is_sum_of(k, list(lengths)):
            continue
        attempts = (_try_chain(k, held, compositions, rng) for _ in range(ATTEMPTS * per_k))
        joined = list(itertools.islice(filter(None, attempts), SURPLUS * per_k))
        # Joining drifts toward grandparents and grandchildren, so take each label in turn.
        turns = {row.label: itertools.count() for row in joined}
        chains += sorted(joined, key=lambda row: next(turns[row.label]))[:per_k]
    return rename(chains, _new_names(train, chains), rng)


def _new_names(train: Sequence[Example], chains: Sequence[Example]) -> Names:
    """Names that training lacks. A large training file can use up the list, and then double names fill it."""
    taken = {name for row in train for name in row.story.entities}
    names: Names = {}
    for gender in GENDERS:
        names[gender] = [name for name in VALIDATION_NAMES[gender] if name not in taken]
        if len(names[gender]) < max((row.genders.count(gender) for row in chains), default=0):
            doubles = map("-".join, itertools.permutations(VALIDATION_NAMES[gender], 2))
            names[gender] += [name for name in doubles if name not in taken]
    return names


def _is_sum_of(k: int, lengths: Sequence[int]) -> bool:
    return k == 0 or any(_is_sum_of(k - length, lengths) for length in lengths if length <= k)


def hold_out_groups(
    rows: Sequence[Example], key: Callable[[Example], Hashable], count: int, rng: random.Random
) -> tuple[list[Example], list[Example]]:
    """Rows with one key leave together. Training keeps half of each label's rows, and of each chain of two."""
    groups = defaultdict(list)
    for number, row in enumerate(rows):
        groups[key(row)].append(number)
    lessons = [(row.label, tuple(fact[2] for fact in row.facts[:2]) if row.k == 2 else ()) for row in rows]
    spare = {lesson: total // 2 for lesson, total in Counter(lessons).items()}
    held: set[int] = set()
    for numbers in rng.sample(list(groups.values()), len(groups)):
        if len(held) >= count:
            break
        taken = Counter(lessons[number] for number in numbers)
        if all(size <= spare[lesson] for lesson, size in taken.items()):
            held.update(numbers)
            spare.update({lesson: spare[lesson] - size for lesson, size in taken.items()})
    return _partition(rows, held)


def _partition(rows: Sequence[Example], held: set[int]) -> tuple[list[Example], list[Example]]:
    return [row for number, row in enumerate(rows) if number not in held], [rows[number] for number in sorted(held)]


def _try_chain(
    k: int, held: Sequence[Example], compositions: dict[tuple[str, str], str], rng: random.Random
) -> Example | None:
    chain = rng.choice(held)
    for _ in range(100):
        part = rng.choice(held)
        if chain.length + part.length > k or chain.length + part.length == k - 1:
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
        k=first.length + second.length,
        story=Story(f"{first.story.text} {second.story.text}", placeholders, first.story.mentions + mentions),
        query=(first.query[0], number[second.query[1]]),
        label=label,
        facts=first.facts + tuple((number[a], number[b], relation) for a, b, relation in second.facts),
        genders=genders,
    )
