"""Best-first proof search, compiled and without gradients.

A proof is never likelier than its parts, so proofs can be settled from the likeliest down, as in
Dijkstra's algorithm. That ends on cyclic graphs and needs no limit on rounds.

An atom's number is (relation * size + subject) * size + object. Each atom owns `width` items, one for
each proof that it keeps. Under TOPK an item also has a set of bits: [disjunctions | facts | rules].
"""

import heapq
from typing import Any, NamedTuple

import numpy as np
from numba import boolean, njit
from numba.extending import intrinsic

from dsrlm.reasoner.encoding import CERTAIN, SHAPE

MAX, MINMAX, TOPK = 0, 1, 2
MODES = {"max": MAX, "minmax": MINMAX, "topk": TOPK}

# A small problem can afford to keep more than k proofs an atom, which finds the true k best.
SMALL_PROBLEM_INPUTS, SMALL_PROBLEM_WIDTH = 40, 64

# Columns of a trigger. A role is 0 or 1 for the settled atom's entities, 2 or 3 for a free variable.
RULE, FREE, UNEQUAL, ATOMS = 0, 1, 2, 3  # ATOMS: (relation, role, role) of the head and two partners


class Proofs(NamedTuple):
    width: int
    settled: np.ndarray  # [atom] how many proofs it has
    ranked: np.ndarray  # [atom, rank] items, the likeliest first
    value: np.ndarray  # [item]
    origin: np.ndarray  # [item] the rule, or -1 for a fact; then three child items, or -1
    bits: np.ndarray  # [item, word]
    first_input_word: int
    bit_value: np.ndarray  # [bit] the probability of that input
    bit_input: np.ndarray  # [bit] its atom, or the number of atoms plus its rule


@intrinsic
def lowest_bit(_context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, _, args: builder.cttz(args[0], context.get_constant(boolean, False))


@intrinsic
def bit_count(_context: Any, word: Any) -> Any:
    return word(word), lambda _context, builder, _, args: builder.ctpop(args[0])


@njit(cache=True)
def plan_triggers(rules: np.ndarray, relations: int) -> tuple[np.ndarray, np.ndarray]:
    """For each relation, the joins to make when one of its atoms is settled, and where they start."""
    starts = np.zeros(relations + 1, np.int64)
    for rule in range(len(rules)):
        for place in range(1, 4):
            if rules[rule, place] >= 0:
                starts[rules[rule, place] + 1] += 1
    starts = np.cumsum(starts)
    filled = starts.copy()
    triggers = np.zeros((starts[-1], ATOMS + 9), np.int64)
    role = np.empty(4, np.int64)
    for rule in range(len(rules)):
        shape = rules[rule, SHAPE]
        for place in range(1, 4):
            if rules[rule, place] < 0:
                break
            row = triggers[filled[rules[rule, place]]]
            filled[rules[rule, place]] += 1
            role[:] = -1
            role[shape >> 4 * place & 3], role[shape >> 4 * place + 2 & 3] = 0, 1
            first, second = (2 if place == 1 else 1), (2 if place == 3 else 3)
            for column, other in ((ATOMS + 3, first), (ATOMS + 6, second), (ATOMS, 0)):
                row[column] = rules[rule, other]
                for side in range(2 if rules[rule, other] >= 0 else 0):
                    variable = shape >> 4 * other + 2 * side & 3
                    if role[variable] < 0:
                        role[variable] = 2 + row[FREE]
                        row[FREE] += 1
                    row[column + 1 + side] = role[variable]
            row[RULE] = rule
            for pair in range(16):
                if shape >> 16 + pair & 1:
                    a, b = role[pair >> 2], role[pair & 3]
                    row[UNEQUAL] |= 1 << 4 * min(a, b) + max(a, b)
    return triggers, starts


@njit(inline="always")
def _address(triggers: np.ndarray, t: int, column: int, x: int, y: int, size: int, absent: int) -> tuple[int, int, int]:
    """An atom's number as base + u * stride + v * stride, in the free variables u and v."""
    if triggers[t, column] < 0:
        return absent, 0, 0
    subject, obj = triggers[t, column + 1], triggers[t, column + 2]
    base = triggers[t, column] * size * size
    base += x * (size * (subject == 0) + (obj == 0)) + y * (size * (subject == 1) + (obj == 1))
    return base, size * (subject == 2) + (obj == 2), size * (subject == 3) + (obj == 3)


@njit(cache=True)
def search(
    facts: np.ndarray,
    groups: np.ndarray,
    rules: np.ndarray,
    weights: np.ndarray,
    triggers: np.ndarray,
    starts: np.ndarray,
    mode: int,
    k: int,
    stop_pair: int,
) -> Proofs:
    """Searches one story's facts [relation, subject, object].

    `groups` has their shape and numbers their disjunctions from 0, with -1 for none. The search stops at
    the first proof for `stop_pair` (subject * size + object); -1 lets it run to the end.
    """
    size, atoms = facts.shape[1], facts.size
    pairs = size * size
    flat, group_of = facts.ravel(), groups.ravel()
    stated = np.flatnonzero(flat > 0)

    width, group_words, rule_word, words = 1, 0, 0, 0
    fact_group = np.zeros(len(stated), np.int64)
    if mode == TOPK:
        small = len(stated) + np.count_nonzero(weights) <= SMALL_PROBLEM_INPUTS
        width = max(k, SMALL_PROBLEM_WIDTH) if small else k
        renumbered = np.full(group_of.max() + 1, -1)
        group_count = 0
        for number, atom in enumerate(stated):
            group = group_of[atom]
            if group >= 0 and renumbered[group] >= 0:
                fact_group[number] = renumbered[group]
                continue
            fact_group[number] = group_count
            if group >= 0:
                renumbered[group] = group_count
            group_count += 1
        group_words = (group_count + 63) >> 6
        rule_word = group_words + ((len(stated) + 63) >> 6)
        words = rule_word + ((len(rules) + 63) >> 6)

    # One more atom, certain and settled, stands in for the partners that a short body lacks.
    items = (atoms + 1) * width
    nothing = atoms * width
    kept, settled = np.zeros(atoms + 1, np.int32), np.zeros(atoms + 1, np.int32)
    floor = np.zeros(atoms + 1)  # what a new proof has to beat
    ranked = np.empty((atoms + 1, width), np.int32)
    value, fact_part, rule_part = np.empty(items), np.empty(items), np.empty(items)
    signature, leaves = np.empty(items, np.int64), np.empty(items, np.int64)
    origin, bits = np.empty((items, 4), np.int32), np.empty((items, words), np.int64)
    settled[atoms], ranked[atoms, 0], bits[nothing] = 1, nothing, 0
    value[nothing], fact_part[nothing], rule_part[nothing], signature[nothing], leaves[nothing] = 1, 1, 1, 0, 0

    bit_value, bit_input = np.ones(words * 64), np.zeros(words * 64, np.int64)
    heap = [(0.0, 0, 0) for _ in range(0)]
    for number, atom in enumerate(stated):
        item = atom * width
        kept[atom], ranked[atom, 0], origin[item], leaves[item] = 1, item, -1, 1
        value[item], fact_part[item], rule_part[item] = flat[atom], flat[atom], 1.0
        floor[atom] = flat[atom] if width == 1 else 0.0
        heap.append((-flat[atom], 1, atom))
        if mode == TOPK:
            bit, group = group_words * 64 + number, fact_group[number]
            bits[item] = 0
            bits[item, group >> 6] = signature[item] = 1 << (group & 63)
            bits[item, bit >> 6] = 1 << (bit & 63)
            bit_value[bit], bit_input[bit] = flat[atom], atom
    if mode == TOPK:
        for rule in range(len(rules)):
            bit_value[rule_word * 64 + rule], bit_input[rule_word * 64 + rule] = weights[rule], atoms + rule
    heapq.heapify(heap)
    union = np.zeros(words, np.int64)

    while heap:
        negated, _, atom = heapq.heappop(heap)
        if settled[atom] == kept[atom] or value[ranked[atom, settled[atom]]] != -negated:
            continue
        a = ranked[atom, settled[atom]]
        settled[atom] += 1
        if settled[atom] == width:
            floor[atom] = 2.0
        elif settled[atom] < kept[atom]:
            following = ranked[atom, settled[atom]]
            heapq.heappush(heap, (-value[following], leaves[following], atom))
        relation, pair = divmod(atom, pairs)
        if pair == stop_pair:
            break
        x, y = divmod(pair, size)
        value_a = value[a]

        for t in range(starts[relation], starts[relation + 1]):
            rule, unequal = triggers[t, RULE], triggers[t, UNEQUAL]
            weight = weights[rule]
            if weight == 0 or (unequal & 2 and x == y):
                continue
            ceiling = value_a * weight if mode == MAX else min(value_a, weight)
            head_base, head_u, head_v = _address(triggers, t, ATOMS, x, y, size, atoms)
            first_base, first_u, first_v = _address(triggers, t, ATOMS + 3, x, y, size, atoms)
            second_base, second_u, second_v = _address(triggers, t, ATOMS + 6, x, y, size, atoms)
            for v in range(size if triggers[t, FREE] > 1 else 1):
                if (unequal & 8 and v == x) or (unequal & 128 and v == y):
                    continue
                for u in range(size if triggers[t, FREE] > 0 else 1):
                    head = head_base + u * head_u + v * head_v
                    if ceiling <= floor[head]:
                        continue
                    first, second = first_base + u * first_u + v * first_v, second_base + u * second_u + v * second_v
                    if settled[first] == 0 or settled[second] == 0:
                        continue
                    if (unequal & 4 and u == x) or (unequal & 64 and u == y) or (unequal & 2048 and u == v):
                        continue
                    for first_rank in range(settled[first]):
                        b = ranked[first, first_rank]
                        for second_rank in range(settled[second]):
                            c = ranked[second, second_rank]
                            p, facts_p, rules_p, signed = ceiling, 1.0, 1.0, 0
                            if mode == MAX:
                                p *= value[b] * value[c]
                            elif mode == TOPK:
                                # The bound: parts in different disjunctions share no fact.
                                signed = signature[a] | signature[b] | signature[c]
                                apart = (signature[a] & signature[b]) | (signature[a] | signature[b]) & signature[c] == 0
                                facts_p = fact_part[a] * fact_part[b] * fact_part[c] if apart else fact_part[a]
                                if facts_p * min(rule_part[a], rule_part[b], weight) <= floor[head]:
                                    continue
                                for word in range(words):
                                    union[word] = bits[a, word] | bits[b, word] | bits[c, word]
                                if not apart:
                                    surplus = 0
                                    for word in range(rule_word):
                                        surplus += bit_count(union[word]) * (1 if word >= group_words else -1)
                                    if surplus:  # two facts of one disjunction
                                        continue
                                    facts_p *= _product(union, bits, a, group_words, rule_word, bit_value)
                                if not rules[rule, CERTAIN]:
                                    union[rule_word + (rule >> 6)] |= 1 << (rule & 63)
                                rules_p = rule_part[a] * _product(union, bits, a, rule_word, words, bit_value)
                                p = min(facts_p * rules_p, value_a)
                            if p <= floor[head]:
                                continue
                            if mode == TOPK and _is_kept(union, signed, head, kept, ranked, signature, bits):
                                continue

                            rank = min(kept[head], width - 1)
                            item = head * width + rank if kept[head] < width else ranked[head, rank]
                            kept[head] = rank + 1
                            while rank > settled[head] and value[ranked[head, rank - 1]] < p:
                                ranked[head, rank] = ranked[head, rank - 1]
                                rank -= 1
                            ranked[head, rank], value[item] = item, p
                            leaves[item] = leaves[a] + leaves[b] + leaves[c]
                            origin[item, 0], origin[item, 1] = rule, a
                            origin[item, 2] = -1 if b == nothing else b
                            origin[item, 3] = -1 if c == nothing else c
                            if mode == TOPK:
                                fact_part[item], rule_part[item], signature[item] = facts_p, rules_p, signed
                                for word in range(words):
                                    bits[item, word] = union[word]
                            if kept[head] == width:
                                floor[head] = value[ranked[head, width - 1]]
                            if rank == settled[head]:
                                heapq.heappush(heap, (-p, leaves[item], head))
    return Proofs(width, settled, ranked, value, origin, bits, group_words, bit_value, bit_input)


@njit(inline="always")
def _product(union: np.ndarray, bits: np.ndarray, item: int, start: int, end: int, bit_value: np.ndarray) -> float:
    """The probability of the inputs that `union` adds to an item, within a range of words."""
    product = 1.0
    for word in range(start, end):
        added = union[word] & ~bits[item, word]
        while added:
            product *= bit_value[word * 64 + lowest_bit(added)]
            added &= added - 1
    return product


@njit(inline="always")
def _is_kept(
    union: np.ndarray, signed: int, atom: int, kept: np.ndarray, ranked: np.ndarray, signature: np.ndarray, bits: np.ndarray
) -> bool:
    found = False
    for rank in range(kept[atom]):
        item = ranked[atom, rank]
        if signature[item] == signed:
            difference = 0
            for word in range(len(union)):
                difference |= union[word] ^ bits[item, word]
            found |= difference == 0
    return found
