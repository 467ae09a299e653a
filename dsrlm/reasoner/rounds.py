"""How many rounds `sum` runs for each story. They are counted beforehand, so that no round waits for the device.

Only which atoms hold matters here. A set of entities is a row of 64-bit words, and a rule is tried for 64 of its
head's objects at once.
"""

import numpy as np
from numba import njit

from dsrlm.reasoner.encoding import SHAPE, must_differ, variable_at

A, B, C, D = range(4)  # a rule's variables: its head is always over A and B
UNBOUND = -1
ALL = -1  # as a word


@njit(cache=True)
def count_rounds(facts: np.ndarray, weights: np.ndarray, sizes: np.ndarray, rules: np.ndarray) -> np.ndarray:
    """Enough for a chain through all of a story's entities, and more while a round reaches a new atom.

    `facts` is [story, subject, object, relation], and `weights` is [story, rule] or [1, rule].
    """
    counts = np.empty(len(facts), np.int64)
    entities = np.zeros(4, np.int64)
    reaches_itself = not np.all(must_differ(rules[:, SHAPE], A, B))
    for story, size in enumerate(sizes):
        # [0, relation, subject] holds its objects, and [1, relation, object] its subjects.
        known = np.zeros((2, facts.shape[3], size, (size + 63) // 64), np.int64)
        for subject, obj, relation in np.ndindex(size, size, facts.shape[3]):
            if facts[story, subject, obj, relation] > 0:
                _add(known, relation, subject, obj)
        own_weights, missing = weights[story % len(weights)], np.empty(facts.shape[3], np.int64)
        count = 0
        while _one_round(known.copy(), known, rules, own_weights, reaches_itself, missing, entities):
            count += 1
        counts[story] = max(count, size - 2, 1)
    return counts


@njit(cache=True, _nrt=False, forceinline=True)
def _add(known: np.ndarray, relation: int, subject: int, obj: int) -> None:
    known[0, relation, subject, obj >> 6] |= 1 << (obj & 63)
    known[1, relation, obj, subject >> 6] |= 1 << (subject & 63)


@njit(cache=True, _nrt=False, forceinline=True)
def _only(entity: int, word: int) -> int:
    return 1 << (entity & 63) if entity >> 6 == word else 0


@njit(cache=True, _nrt=False)
def _one_round(
    before: np.ndarray,
    known: np.ndarray,
    rules: np.ndarray,
    weights: np.ndarray,
    reaches_itself: bool,
    missing: np.ndarray,
    entities: np.ndarray,
) -> bool:
    """Adds to `known` what follows from `before`, and says whether any of it is new. The last two are scratch space."""
    _, relations, size, words = known.shape
    grew = False
    for subject, word in np.ndindex(size, words):
        objects = (1 << (size & 63)) - 1 if word == size >> 6 else ALL
        objects &= ALL if reaches_itself else ~_only(subject, word)
        any_missing = 0
        for relation in range(relations):
            missing[relation] = objects & ~known[0, relation, subject, word]
            any_missing |= missing[relation]
        entities[A] = subject
        for rule in range(len(rules) if any_missing else 0):
            head = rules[rule, 0]
            if not (missing[head] and weights[rule] > 0):
                continue
            new = _derived(before, rules[rule], entities, word, missing[head])
            if new:
                grew = True
                missing[head] &= ~new
                for obj in range(64 * word, min(size, 64 * word + 64)):
                    if new & _only(obj, word):
                        _add(known, head, subject, obj)
    return grew


@njit(cache=True, _nrt=False)
def _derived(known: np.ndarray, rule: np.ndarray, entities: np.ndarray, word: int, wanted: int) -> int:
    """Those of the wanted objects for which some entities as C and D make the body hold."""
    last_variable, found = B, 0
    for place in range(1, SHAPE):
        last_variable = max(last_variable, variable_at(rule[SHAPE], place, 0), variable_at(rule[SHAPE], place, 1))
    for third in range(known.shape[2] if last_variable >= C else 1):
        entities[C], entities[D] = third, UNBOUND
        possible = _holding(known, rule, entities, word, wanted & ~found)
        if last_variable < D:
            found |= possible
        elif possible:
            for fourth in range(known.shape[2]):
                entities[D] = fourth
                found |= _holding(known, rule, entities, word, possible)
        if found == wanted:
            break
    return found


@njit(cache=True, _nrt=False, forceinline=True)
def _holding(known: np.ndarray, rule: np.ndarray, entities: np.ndarray, word: int, objects: int) -> int:
    """Those of the objects, as B, that meet every condition of the body that has no unbound variable."""
    shape = rule[SHAPE]
    for place in range(1, SHAPE):
        relation, left, right = rule[place], variable_at(shape, place, 0), variable_at(shape, place, 1)
        subject, obj = entities[left], entities[right]
        if relation < 0 or subject == UNBOUND or obj == UNBOUND:
            continue
        if right == B:
            objects &= known[0, relation, subject, word]
        elif left == B:
            objects &= known[1, relation, obj, word]
        elif not known[0, relation, subject, obj >> 6] >> (obj & 63) & 1:
            objects = 0
    for left in range(D if objects else 0):
        for right in range(left + 1, D + 1):
            if must_differ(shape, left, right) and entities[right] != UNBOUND:
                if left == B or right == B:
                    objects &= ~_only(entities[left + right - B], word)
                elif entities[left] == entities[right]:
                    objects = 0
    return objects
