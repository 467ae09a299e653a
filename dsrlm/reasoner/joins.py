"""The order in which tensors join the atoms of a rule's body."""

import functools
import itertools
from typing import NamedTuple

from dsrlm.reasoner.program import TEMPLATES, Rule

COMPOSITE = TEMPLATES["composite"].shape


class Join(NamedTuple):
    operand: int  # an atom of the body, or past those an unequal pair
    variables: tuple[int, ...]  # the operand's
    kept: tuple[int, ...]  # those left afterwards; the others are summed over


@functools.cache
def plan_joins(shape: Rule) -> tuple[Join, ...]:
    """An order that keeps few variables at once, as memory is the number of entities to that power."""
    operands = [atom[1:] for atom in shape.body] + list(shape.unequal)

    def greedy(first: int) -> tuple[Join, ...]:
        joins = [Join(first, operands[first], operands[first])]
        waiting = [number for number in range(len(operands)) if number != first]
        while waiting:
            options = []
            for number in waiting:
                needed = set(shape.head[1:]).union(*(operands[other] for other in waiting if other != number))
                kept = needed & {*joins[-1].kept, *operands[number]}
                options.append(Join(number, operands[number], tuple(sorted(kept))))
            joins.append(min(options, key=lambda join: len(join.kept)))
            waiting.remove(joins[-1].operand)
        return tuple(joins)

    plans = map(greedy, range(len(shape.body)))
    return min(plans, key=lambda joins: sorted((len(join.kept) for join in joins), reverse=True))


def widest_join(shape: Rule) -> int:
    """The most variables that the plan has at once, before any is dropped."""
    return max((len({*last.kept, *join.variables}) for last, join in itertools.pairwise(plan_joins(shape))), default=2)
