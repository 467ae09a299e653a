"""From the proofs that the search kept to probabilities and their gradients, compiled.

`[0 for _ in range(0)]` is how numba is told the type of an empty list. numba renews its cache of a function only when
that function's own file changes, so after a change to the search alone, touch this file.
"""

import numpy as np
from numba import njit

from dsrlm.reasoner.program import MAX_COUNTED_PROOFS
from dsrlm.reasoner.provenances import MAX, TOPK
from dsrlm.reasoner.search import NO_STOP, Proofs, lowest_bit, search
from dsrlm.reasoner.triggers import plan_triggers

MAX_STATES = 1 << 20

Slopes = list[tuple[int, float]]  # (an atom, or the number of atoms plus a rule; the derivative)


@njit(cache=True)
def answer_batch(
    facts: np.ndarray,
    groups: np.ndarray,
    sizes: np.ndarray,
    queries: np.ndarray,
    rules: np.ndarray,
    weights: np.ndarray,
    asked: np.ndarray,
    mode: int,
    k: int,
    best_only: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Answers [story, relation], and their Jacobian as rows, columns and values.

    Its rows number the answers; its columns number all the facts and then all the weights.
    """
    stories, stride, _, relations = facts.shape
    plan = plan_triggers(rules, relations, stride)
    answers = np.zeros((stories, relations))
    rows, columns, values = [0 for _ in range(0)], [0 for _ in range(0)], [0.0 for _ in range(0)]
    for story in range(stories):
        own_facts = np.ascontiguousarray(facts[story].transpose(2, 0, 1))
        own_groups = np.ascontiguousarray(groups[story].transpose(2, 0, 1))
        weight_row = story if len(weights) > 1 else 0
        own_weights = weights[weight_row]
        pair = queries[story, 0] * stride + queries[story, 1]
        stop_pair = pair if best_only else NO_STOP
        proofs = search(own_facts, own_groups, sizes[story], rules, own_weights, plan, mode, k, stop_pair, asked)
        for relation in range(relations):
            atom = relation * stride * stride + pair
            if proofs.settled[atom] == 0:
                continue
            if mode != TOPK:
                p, slopes = _best_proof(proofs, proofs.ranked[atom, 0], own_weights, own_facts.size, mode)
            else:
                p, slopes = _count_models(proofs, proofs.ranked[atom, : min(k, proofs.settled[atom])])
            answers[story, relation] = p
            for source, slope in slopes:
                if source >= own_facts.size:
                    column = facts.size + weight_row * len(rules) + source - own_facts.size
                else:
                    source_relation, source_pair = divmod(source, stride * stride)
                    column = (story * stride * stride + source_pair) * relations + source_relation
                rows.append(story * relations + relation)
                columns.append(column)
                values.append(slope)
    return answers, np.array(rows), np.array(columns), np.array(values)


@njit(cache=True)
def _best_proof(proofs: Proofs, root: int, weights: np.ndarray, atoms: int, mode: int) -> tuple[float, Slopes]:
    p = proofs.value[root]
    slopes = [(0, 0.0) for _ in range(0)]
    stack = [np.int64(root)]
    while stack:
        item = stack.pop()
        rule = proofs.origin[item, 0]
        source, value = (int(item), proofs.value[item]) if rule < 0 else (atoms + int(rule), weights[rule])
        if mode == MAX:
            slopes.append((source, p / value))
        elif value == p:
            slopes.append((source, 1.0))
            break
        for child in proofs.origin[item, 1:]:
            if child >= 0:
                stack.append(np.int64(child))
    return p, slopes


@njit(cache=True)
def _minimal(proofs: Proofs, items: np.ndarray) -> list[int]:
    """Without the proofs that need all the inputs of a likelier one, as they add nothing to it."""
    minimal = [0 for _ in range(0)]
    for item in items.astype(np.int64):
        for other in minimal:
            lacking = 0
            for word in range(proofs.fact_word, proofs.bits.shape[1]):
                lacking |= proofs.bits[other, word] & ~proofs.bits[item, word]
            if not lacking:
                break
        else:
            minimal.append(item)
    return minimal


@njit(cache=True)
def _count_models(proofs: Proofs, items: np.ndarray) -> tuple[float, Slopes]:
    """The exact probability that at least one of the proofs holds.

    Inputs are decided one at a time, proof by proof. A state is the set of proofs, as bits, that no false input
    has broken yet. One that holds a wholly decided proof has succeeded, and splits no further.
    """
    bits, words = proofs.bits, range(proofs.fact_word, proofs.bits.shape[1])
    minimal = _minimal(proofs, items)
    if len(minimal) > MAX_COUNTED_PROOFS:
        raise OverflowError

    states, mass = [(1 << len(minimal)) - 1], [1.0]
    moves = [(0, 0, 0, 0.0) for _ in range(0)]  # (bit, state, state if it is false, mass before)
    known = {states[0]: 0}
    decided = np.zeros(bits.shape[1], np.int64)
    for finished, proof in enumerate(minimal):
        wholly_decided = (1 << finished) - 1
        for word in words:
            inputs = bits[proof, word] & ~decided[word]
            decided[word] |= inputs
            while inputs:
                place = lowest_bit(inputs)
                inputs &= inputs - 1
                bit, users = word * 64 + place, 0  # the proofs that need this input
                for number, item in enumerate(minimal):
                    users |= ((bits[item, word] >> place) & 1) << number
                for state in range(len(states)):
                    rest = states[state] & ~users
                    if rest == states[state] or states[state] & wholly_decided:
                        continue
                    target = known.setdefault(rest, len(states))
                    if target == len(states):
                        states.append(rest)
                        mass.append(0.0)
                    moves.append((bit, state, target, mass[state]))
                    mass[target] += mass[state] * (1 - proofs.bit_value[bit])
                    mass[state] *= proofs.bit_value[bit]
                if len(states) > MAX_STATES:
                    raise OverflowError

    # Back through the moves: each state's chance of success, and from that each input's derivative.
    success = [1.0 if state else 0.0 for state in states]
    slopes = [(0, 0.0) for _ in range(0)]
    for bit, state, target, before in moves[::-1]:
        gain = success[state] - success[target]
        source = proofs.bit_input[bit]
        earlier = slopes.pop()[1] if slopes and slopes[-1][0] == source else 0.0
        slopes.append((source, earlier + before * gain))
        success[state] = success[target] + proofs.bit_value[bit] * gain
    return success[0], slopes
