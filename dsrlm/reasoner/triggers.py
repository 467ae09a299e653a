"""Plans, once for a batch, the joins that the proof search makes when it settles an atom.

A trigger is a rule seen from one atom of its body: when such an atom is settled, the search looks for the other two,
its partners, and derives the head. Atoms are numbered (relation * stride + subject) * stride + object. The number
after the last stands in for a partner that a short body lacks.
"""

import itertools

import numpy as np
from numba import njit

from dsrlm.reasoner.encoding import SHAPE, must_differ, variable_at

# A rule's variables get roles: X and Y are the settled atom's entities, U and V are free.
X, Y, U, V = range(4)
# A trigger's columns: its rule, how many variables are free, and which roles must differ. An atom's number is linear
# in the roles, so the head and the two partners each take five columns: a factor for each role, then a constant.
RULE, FREE, UNEQUAL, HEAD, FIRST, SECOND = 0, 1, 2, 3, 8, 13
CONSTANT = 4
NO_ROLE = -1


@njit(inline="always")
def _pair_bit(a: int, b: int) -> int:
    return 1 << (4 * min(a, b) + max(a, b))


X_Y, X_U, X_V, Y_U, Y_V, U_V = (_pair_bit.py_func(*pair) for pair in itertools.combinations((X, Y, U, V), 2))


@njit(cache=True)
def plan_triggers(rules: np.ndarray, relations: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """The triggers, sorted by the relation that fires them, and where each relation's start."""
    counts = np.zeros(relations + 1, np.int64)
    for relation in rules[:, 1:SHAPE].flat:
        if relation >= 0:
            counts[relation + 1] += 1
    starts = np.cumsum(counts)
    next_row = starts.copy()
    triggers = np.zeros((starts[-1], SECOND + CONSTANT + 1), np.int64)
    roles = np.empty(4, np.int64)
    for number, rule in enumerate(rules):
        for place in range(1, SHAPE):
            if rule[place] >= 0:
                trigger = triggers[next_row[rule[place]]]
                next_row[rule[place]] += 1
                trigger[RULE] = number
                _fill(trigger, rule, place, relations, stride, roles)
    return triggers, starts


@njit(cache=True, _nrt=False)
def _fill(trigger: np.ndarray, rule: np.ndarray, settled: int, relations: int, stride: int, roles: np.ndarray) -> None:
    """`settled` is the place in the rule of the atom that fires it. `roles` is scratch space, by variable."""
    shape = rule[SHAPE]
    roles.fill(NO_ROLE)
    roles[variable_at(shape, settled, 0)], roles[variable_at(shape, settled, 1)] = X, Y
    first = 2 if settled == 1 else 1  # the body's other two places
    second = 2 if settled == 3 else 3
    for column, place in ((FIRST, first), (SECOND, second), (HEAD, 0)):
        if rule[place] < 0:
            trigger[column + CONSTANT] = relations * stride * stride
            continue
        trigger[column + CONSTANT] = rule[place] * stride * stride
        for side, factor in enumerate((stride, 1)):
            variable = variable_at(shape, place, side)
            if roles[variable] == NO_ROLE:
                roles[variable] = U + trigger[FREE]
                trigger[FREE] += 1
            trigger[column + roles[variable]] = factor
    for a in range(4):
        for b in range(4):
            if must_differ(shape, a, b):
                trigger[UNEQUAL] |= _pair_bit(roles[a], roles[b])
