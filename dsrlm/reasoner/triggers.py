"""Plans, once for a batch, the joins that the proof search makes when it settles an atom."""

import numpy as np
from numba import njit

from dsrlm.reasoner.encoding import SHAPE

# A rule's variables get roles: X and Y are the settled atom's entities, U and V are free.
X, Y, U, V = range(4)
# A trigger's columns. An atom's number is linear in the roles, so the head and the two partners
# each take five: a factor for each role, then a constant.
RULE, FREE, UNEQUAL, HEAD, FIRST, SECOND = 0, 1, 2, 3, 8, 13
CONSTANT = 4
X_Y, X_U, X_V, Y_U, Y_V, U_V = (1 << 4 * a + b for a in range(4) for b in range(a + 1, 4))  # bits of UNEQUAL


@njit(cache=True)
def plan_triggers(rules: np.ndarray, relations: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """The triggers, sorted by the relation that fires them, and where each relation's start.

    An atom's number is (relation * stride + subject) * stride + object. The number after the last
    stands in for the partners that a short body lacks.
    """
    starts = np.zeros(relations + 1, np.int64)
    for rule in range(len(rules)):
        for place in range(1, 4):
            if rules[rule, place] >= 0:
                starts[rules[rule, place] + 1] += 1
    starts = np.cumsum(starts)
    filled = starts.copy()
    triggers = np.zeros((starts[-1], SECOND + CONSTANT + 1), np.int64)
    role = np.empty(4, np.int64)
    for rule in range(len(rules)):
        shape = rules[rule, SHAPE]
        for place in range(1, 4):
            if rules[rule, place] < 0:
                break
            row = filled[rules[rule, place]]
            filled[rules[rule, place]] += 1
            triggers[row, RULE] = rule
            role[:] = -1
            role[shape >> 4 * place & 3], role[shape >> 4 * place + 2 & 3] = X, Y
            for column, other in ((FIRST, 2 if place == 1 else 1), (SECOND, 2 if place == 3 else 3), (HEAD, 0)):
                present = rules[rule, other] >= 0
                triggers[row, column + CONSTANT] = (rules[rule, other] if present else relations) * stride * stride
                for side in range(2 if present else 0):
                    variable = shape >> 4 * other + 2 * side & 3
                    if role[variable] < 0:
                        role[variable] = U + triggers[row, FREE]
                        triggers[row, FREE] += 1
                    triggers[row, column + role[variable]] = 1 if side else stride
            for pair in range(16):
                if shape >> 16 + pair & 1:
                    a, b = role[pair >> 2], role[pair & 3]
                    triggers[row, UNEQUAL] |= 1 << 4 * min(a, b) + max(a, b)
    return triggers, starts
