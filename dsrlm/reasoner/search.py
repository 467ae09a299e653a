"""Best-first proof search, compiled and without gradients.

A proof is never likelier than its parts, so proofs can be settled from the likeliest down, as in
Dijkstra's algorithm. That ends on cyclic graphs and needs no limit on rounds.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import boolean, njit
from numba.extending import intrinsic

from dsrlm.reasoner import triggers as t
from dsrlm.reasoner.encoding import CERTAIN
from dsrlm.reasoner.provenances import MAX, TIED, TOPK

NO_STOP = -1

# A small problem can afford to keep more than k proofs an atom, which finds the true k best.
SMALL_INPUTS, SMALL_SIZE, SMALL_WIDTH = 32, 8, 64

# The inner functions allocate nothing, and counting references to their arrays would take most of their time.
kernel = njit(cache=True, _nrt=False, error_model="numpy")
inlined = njit(inline="always", _nrt=False)


class Proofs(NamedTuple):
    """Each atom owns `width` items, one for each proof that it keeps."""

    width: int
    kept: np.ndarray  # [atom] how many proofs it has
    settled: np.ndarray  # [atom] how many of them are final
    floor: np.ndarray  # [atom] what a new proof has to beat
    ranked: np.ndarray  # [atom, rank] its items, the likeliest first
    value: np.ndarray  # [item]
    origin: np.ndarray  # [item] the rule, or -1 for a fact; then three child items, or -1
    leaves: np.ndarray  # [item] its facts, counted with repeats; the shorter of two equal proofs goes first
    # Under TOPK a proof is a set of bits: its disjunctions, from `fact_word` its facts, from `rule_word` its rules.
    bits: np.ndarray  # [item, word]; the very last item is scratch space
    fact_word: int
    rule_word: int
    fact_part: np.ndarray  # [item] the probability of its facts
    rule_part: np.ndarray  # [item] and of its rules
    signature: np.ndarray  # [item] its disjunctions, folded into one word
    bit_value: np.ndarray  # [bit] the probability of that input
    bit_input: np.ndarray  # [bit] its atom, or the number of atoms plus its rule
    # A binary heap of the atoms that have an unsettled proof, from position 1. heap[0] is its length.
    heap: np.ndarray
    priority: np.ndarray  # [position]
    position: np.ndarray  # [atom], or 0
    best: np.ndarray  # [atom] at each relation's first atom, the value of its likeliest settled proof


@intrinsic
def lowest_bit(_context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, _, args: builder.cttz(args[0], context.get_constant(boolean, False))


@intrinsic
def bit_count(_context: Any, word: Any) -> Any:
    return word(word), lambda _context, builder, _, args: builder.ctpop(args[0])


@inlined
def _set_bit(bits: np.ndarray, item: int, bit: int) -> None:
    bits[item, bit >> 6] |= 1 << (bit & 63)


@njit(cache=True)
def search(
    facts: np.ndarray,
    groups: np.ndarray,
    size: int,
    rules: np.ndarray,
    weights: np.ndarray,
    plan: tuple[np.ndarray, np.ndarray],
    mode: int,
    k: int,
    stop_pair: int,
    asked: np.ndarray,
) -> Proofs:
    """Searches one story's facts [relation, subject, object], of which `size` entities are real.

    `groups` has their shape and numbers their disjunctions from 0, with -1 for none. The search stops at
    the first proof for `stop_pair` (subject * stride + object), or under MAX after its ties, unless that is NO_STOP.
    Only the relations that are true in `asked` stop it.
    """
    atoms, flat = facts.size, facts.ravel()
    stated = np.flatnonzero(flat > 0)
    if mode == TOPK:
        small = len(stated) + np.count_nonzero(weights) <= SMALL_INPUTS and size <= SMALL_SIZE
        disjunction, disjunctions = _renumber(groups.ravel()[stated])
        p: Proofs = _no_proofs(atoms, max(k, SMALL_WIDTH) if small else k, disjunctions, len(stated), len(rules))
    else:
        p = _no_proofs(atoms, 1, 0, 0, 0)

    for atom in stated:
        _state(p, atom, flat[atom], 1)
        p.floor[atom] = flat[atom] if p.width == 1 else 0.0
        _enqueue(p, atom)
    _state(p, atoms, 1.0, 0)  # the partner that a short body lacks
    p.settled[atoms] = p.best[atoms] = 1

    if mode == TOPK:
        for number, atom in enumerate(stated):
            item, bit = atom * p.width, p.fact_word * 64 + number
            _set_bit(p.bits, item, disjunction[number])
            _set_bit(p.bits, item, bit)
            p.signature[item] = 1 << (disjunction[number] % 64)
            p.bit_value[bit], p.bit_input[bit] = flat[atom], atom
        for rule in range(len(rules)):
            bit = p.rule_word * 64 + rule
            p.bit_value[bit], p.bit_input[bit] = weights[rule], atoms + rule
    _settle_all(p, facts.shape[1], size, rules, weights, plan[0], plan[1], mode, stop_pair, asked)
    return p


@njit(cache=True)
def _renumber(groups: np.ndarray) -> tuple[np.ndarray, int]:
    """The facts' disjunctions, numbered without gaps, and their count. A fact that has none gets its own."""
    numbers, count = np.empty_like(groups), 0
    number_of = np.full(groups.max() + 2 if len(groups) else 0, -1)
    for fact, group in enumerate(groups):
        if group < 0 or number_of[group] < 0:
            number_of[group] = count
            count += 1
        numbers[fact] = number_of[group]
    return numbers, count


@njit(cache=True)
def _no_proofs(atoms: int, width: int, disjunctions: int, facts: int, rules: int) -> Proofs:
    """Room for `width` proofs an atom, each with a bit for so many disjunctions, facts and rules."""
    fact_word = math.ceil(disjunctions / 64)
    rule_word = fact_word + math.ceil(facts / 64)
    words = rule_word + math.ceil(rules / 64)
    items = (atoms + 1) * width + 1
    return Proofs(
        width=width,
        kept=np.zeros(atoms + 1, np.int32),
        settled=np.zeros(atoms + 1, np.int32),
        floor=np.zeros(atoms + 1),
        ranked=np.empty((atoms + 1, width), np.int32),
        value=np.empty(items),
        origin=np.empty((items, 4), np.int32),
        leaves=np.empty(items, np.int64),
        bits=np.empty((items, words), np.int64),
        fact_word=fact_word,
        rule_word=rule_word,
        fact_part=np.empty(items),
        rule_part=np.empty(items),
        signature=np.empty(items, np.int64),
        bit_value=np.ones(words * 64),
        bit_input=np.zeros(words * 64, np.int64),
        heap=np.zeros(atoms + 1, np.int32),
        priority=np.empty(atoms + 1),
        position=np.zeros(atoms + 1, np.int32),
        best=np.zeros(atoms + 1),
    )


@kernel
def _state(p: Proofs, atom: int, value: float, leaves: int) -> None:
    """Gives an atom the proof that is the fact itself."""
    item = atom * p.width
    p.kept[atom], p.ranked[atom, 0], p.leaves[item], p.signature[item] = 1, item, leaves, 0
    p.value[item], p.fact_part[item], p.rule_part[item] = value, value, 1.0
    for column in range(4):
        p.origin[item, column] = -1
    for word in range(p.bits.shape[1]):
        p.bits[item, word] = 0


@kernel
def _settle_all(
    p: Proofs,
    stride: int,
    size: int,
    rules: np.ndarray,
    weights: np.ndarray,
    triggers: np.ndarray,
    starts: np.ndarray,
    mode: int,
    stop_pair: int,
    asked: np.ndarray,
) -> None:
    """Settles the likeliest open proof, `a`, and joins it with the settled proofs `b` and `c` of its partners."""
    floor, settled, value, best = p.floor, p.settled, p.value, p.best
    useless = 0.0  # a proof of no more than this cannot lead to the best one for `stop_pair`
    while p.heap[0] and p.priority[1] > useless:
        atom = _dequeue(p)
        a = p.ranked[atom, settled[atom]]
        settled[atom] += 1
        if settled[atom] == p.width:
            floor[atom] = np.inf
        elif settled[atom] < p.kept[atom]:
            _enqueue(p, atom)
        relation, pair = divmod(atom, stride * stride)
        if pair == stop_pair and asked[relation]:
            if mode != MAX:
                return
            useless = max(useless, TIED * value[a])
        best[atom - pair] = max(best[atom - pair], value[a])
        x, y = divmod(pair, stride)

        for row in range(starts[relation], starts[relation + 1]):
            rule, unequal = triggers[row, t.RULE], triggers[row, t.UNEQUAL]
            weight = weights[rule]
            best_b, best_c = best[triggers[row, t.FIRST + t.CONSTANT]], best[triggers[row, t.SECOND + t.CONSTANT]]
            # No join can give more.
            ceiling = value[a] * weight * best_b * best_c if mode == MAX else min(value[a], weight, best_b, best_c)
            if ceiling <= useless or (unequal & t.X_Y and x == y):
                continue
            skip_x, skip_y = (x if unequal & t.X_U else -1), (y if unequal & t.Y_U else -1)
            for v in range(size if triggers[row, t.FREE] > 1 else 1):
                if (unequal & t.X_V and v == x) or (unequal & t.Y_V and v == y):
                    continue
                skip_v = v if unequal & t.U_V else -1
                first_base, first_step = _line(triggers, row, t.FIRST, x, y, v)
                second_base, second_step = _line(triggers, row, t.SECOND, x, y, v)
                head_base, head_step = _line(triggers, row, t.HEAD, x, y, v)
                for u in range(size if triggers[row, t.FREE] > 0 else 1):
                    # Unsigned, which spares each look-up a check for negative indices.
                    first, head = np.uint64(first_base + u * first_step), np.uint64(head_base + u * head_step)
                    if (settled[first] == 0) | (ceiling <= floor[head]) | (u == skip_x) | (u == skip_y) | (u == skip_v):
                        continue
                    second = np.uint64(second_base + u * second_step)
                    for first_rank in range(settled[first]):
                        b = p.ranked[first, first_rank]
                        for second_rank in range(settled[second]):
                            c = p.ranked[second, second_rank]
                            if mode == TOPK:
                                found = _unite(p, a, b, c, -1 if rules[rule, CERTAIN] else rule, weight, np.int64(head))
                            else:
                                found = value[a] * weight * value[b] * value[c] if mode == MAX else ceiling
                            if found > max(floor[head], useless):
                                _keep(p, np.int64(head), found, rule, a, b, c)
                                head_relation, head_pair = divmod(np.int64(head), stride * stride)
                                if mode == MAX and head_pair == stop_pair and asked[head_relation]:
                                    useless = max(useless, TIED * found)


@inlined
def _line(triggers: np.ndarray, row: int, column: int, x: int, y: int, v: int) -> tuple[int, int]:
    """An atom's number where u is 0, and what each step of u adds."""
    base = x * triggers[row, column + t.X] + y * triggers[row, column + t.Y] + v * triggers[row, column + t.V]
    return base + triggers[row, column + t.CONSTANT], triggers[row, column + t.U]


@inlined
def _unite(p: Proofs, a: int, b: int, c: int, rule: int, weight: float, head: int) -> float:
    """Puts the union of three proofs and a rule in the scratch item. Its probability, or 0 if it is of no use."""
    bits, signature, scratch = p.bits, p.signature, len(p.value) - 1
    # The bound that prunes most: parts in different disjunctions share no fact.
    shared = (signature[a] & signature[b]) | ((signature[a] | signature[b]) & signature[c])
    apart = shared == 0
    facts = p.fact_part[a] * p.fact_part[b] * p.fact_part[c] if apart else p.fact_part[a]
    result = 0.0
    if facts * min(p.rule_part[a], p.rule_part[b], weight) > p.floor[head]:
        surplus = 0  # of facts over disjunctions: two facts of one cannot both hold
        for word in range(bits.shape[1]):
            bits[scratch, word] = bits[a, word] | bits[b, word] | bits[c, word]
            if not apart and word < p.rule_word:
                surplus += bit_count(bits[scratch, word]) * (1 if word >= p.fact_word else -1)
        if surplus == 0:
            if rule >= 0:
                _set_bit(bits, scratch, p.rule_word * 64 + rule)
            p.fact_part[scratch] = facts if apart else facts * _added(p, a, p.fact_word, p.rule_word)
            p.rule_part[scratch] = p.rule_part[a] * _added(p, a, p.rule_word, bits.shape[1])
            signature[scratch] = signature[a] | signature[b] | signature[c]
            result = min(p.fact_part[scratch] * p.rule_part[scratch], p.value[a])
    return result


@inlined
def _added(p: Proofs, item: int, start: int, end: int) -> float:
    """The probability of the inputs that the scratch item has beyond this one, within a range of words."""
    product = 1.0
    for word in range(start, end):
        added = p.bits[len(p.value) - 1, word] & ~p.bits[item, word]
        while added:
            product *= p.bit_value[word * 64 + lowest_bit(added)]
            added &= added - 1  # clears that bit
    return product


@kernel
def _keep(p: Proofs, atom: int, value: float, rule: int, a: int, b: int, c: int) -> None:
    """Adds a proof in place of the atom's weakest, unless it has the same set already."""
    scratch, words, lacking = len(p.value) - 1, p.bits.shape[1], (len(p.kept) - 1) * p.width
    for rank in range(p.kept[atom] if words else 0):
        other, difference = p.ranked[atom, rank], 0
        for word in range(words):
            difference |= p.bits[scratch, word] ^ p.bits[other, word]
        if difference == 0:
            return

    rank = min(p.kept[atom], p.width - 1)
    item = atom * p.width + rank if p.kept[atom] < p.width else p.ranked[atom, rank]
    p.kept[atom] = rank + 1
    while rank > p.settled[atom] and p.value[p.ranked[atom, rank - 1]] < value:
        p.ranked[atom, rank] = p.ranked[atom, rank - 1]
        rank -= 1
    p.ranked[atom, rank], p.value[item], p.leaves[item] = item, value, p.leaves[a] + p.leaves[b] + p.leaves[c]
    p.origin[item, 0], p.origin[item, 1] = rule, a
    p.origin[item, 2], p.origin[item, 3] = (-1 if b == lacking else b), (-1 if c == lacking else c)
    if words:
        p.fact_part[item], p.rule_part[item] = p.fact_part[scratch], p.rule_part[scratch]
        p.signature[item] = p.signature[scratch]
        for word in range(words):
            p.bits[item, word] = p.bits[scratch, word]
    if p.kept[atom] == p.width:
        p.floor[atom] = p.value[p.ranked[atom, p.width - 1]]
    if rank == p.settled[atom]:
        _enqueue(p, atom)


@inlined
def _goes_first(p: Proofs, atom: int, priority: float, position: int) -> bool:
    if priority != p.priority[position]:
        return bool(priority > p.priority[position])
    other = p.heap[position]
    return bool(p.leaves[p.ranked[atom, p.settled[atom]]] < p.leaves[p.ranked[other, p.settled[other]]])


@inlined
def _place(p: Proofs, atom: int, priority: float, position: int) -> None:
    p.heap[position], p.priority[position], p.position[atom] = atom, priority, position


@kernel
def _enqueue(p: Proofs, atom: int) -> None:
    """Enters the atom under its best unsettled proof, or moves it up if it is there."""
    position, priority = p.position[atom], p.value[p.ranked[atom, p.settled[atom]]]
    if position == 0:
        p.heap[0] += 1
        position = p.heap[0]
    while position > 1 and _goes_first(p, atom, priority, position >> 1):
        _place(p, p.heap[position >> 1], p.priority[position >> 1], position)
        position >>= 1
    _place(p, atom, priority, position)


@kernel
def _dequeue(p: Proofs) -> int:
    top, length = p.heap[1], p.heap[0] - 1
    atom, priority, position = p.heap[length + 1], p.priority[length + 1], 1
    p.heap[0] = length
    while 2 * position <= length:
        child = 2 * position
        if child < length and _goes_first(p, p.heap[child + 1], p.priority[child + 1], child):
            child += 1
        if _goes_first(p, atom, priority, child):
            break
        _place(p, p.heap[child], p.priority[child], position)
        position = child
    _place(p, atom, priority, position)
    p.position[top] = 0
    return int(top)
