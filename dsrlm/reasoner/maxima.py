"""The `max` provenance in dense tensors, without gradients, so that evaluation can stay on a GPU.

All rules are applied in rounds until no atom gains. That gives what the proof search gives, up to rounding.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from torch import Tensor

from dsrlm.reasoner.joins import plan_joins, widest_join
from dsrlm.reasoner.memory import Load
from dsrlm.reasoner.program import Rule
from dsrlm.reasoner.provenances import TIED
from dsrlm.reasoner.tensors import Asked, different, spread, weighted_shapes
from dsrlm.utils.device import upload

CELLS_AT_ONCE = 1 << 25
CELLS_A_ROUND = 1 << 33  # tensors pay for every atom, and the search only for those that hold
# Learnt rules take about a round for each entity. To read whether they are done makes the host wait for the device.
MOST_FIRST_ROUNDS, ROUNDS_BETWEEN_READS = 12, 4


def fits(load: Load, stories: int) -> bool:
    """Otherwise the batch is left to the proof search."""
    cells = [(stories * load.entities ** widest_join(shape), rules) for shape, rules in load.shapes.items()]
    return all(one <= CELLS_AT_ONCE for one, _ in cells) and sum(one * rules for one, rules in cells) <= CELLS_A_ROUND


def best_products(
    facts: Tensor, queries: np.ndarray, rules: np.ndarray, weights: Tensor, best_of: Tensor | None
) -> Tensor:
    """[story, relation]. With the mask `best_of`, those below the likeliest of it and its ties may be too low."""
    derived, asked = facts.clamp(max=1), Asked.of(queries, facts)  # past 1 by rounding, a cycle would gain for ever
    steps = list(_steps(rules, weights.clamp(max=1), *facts.shape[:2]))
    rounds = min(facts.shape[1] + 2, MOST_FIRST_ROUNDS)
    while True:
        for step in steps * (rounds - 1):
            step.apply(derived)
        before = derived.clone()
        for step in steps:
            step.apply(derived)
        answers = asked.pick(derived)
        if best_of is not None:  # what follows from an atom is no likelier than the atom
            before = before.maximum(TIED * (answers * best_of).amax(1)[:, None, None, None])
        if not (derived > before).any():
            return answers
        rounds = ROUNDS_BETWEEN_READS


class _Step:
    """Some rules of one shape. Those that have the same body share its join."""

    def __init__(self, shape: Rule, rules: np.ndarray, weights: Tensor) -> None:
        self.shape, self.weights = shape, weights[..., None, None, :]
        body = rules[:, 1 : 1 + len(shape.body)].T
        _, firsts, body_of = np.unique(
            np.ravel_multi_index(body, body.max(1) + 1), return_index=True, return_inverse=True
        )
        self.bodies = upload(body[:, firsts], weights.device).unbind()
        self.heads, self.body_of = upload([rules[:, 0], body_of], weights.device)

    def apply(self, derived: Tensor) -> None:
        operands = [derived.index_select(3, relations) for relations in self.bodies]
        operands += [different(derived.shape[1], derived.device)] * len(self.shape.unequal)
        plan = plan_joins(self.shape)
        joined = spread(operands[plan[0].operand], plan[0].variables, self.shape.variables)
        for last, join in itertools.pairwise(plan):
            joined = joined * spread(operands[join.operand], join.variables, self.shape.variables)
            if dropped := {*last.kept, *join.variables} - {*join.kept}:
                joined = joined.amax([1 + variable for variable in dropped], keepdim=True)
        heads = joined.flatten(3).index_select(3, self.body_of).mul_(self.weights)
        derived.scatter_reduce_(3, self.heads.expand_as(heads), heads, "amax")


def _steps(rules: np.ndarray, weights: Tensor, stories: int, size: int) -> Iterator[_Step]:
    for shape, own_rules, own_weights in weighted_shapes(rules, weights):
        at_once = CELLS_AT_ONCE // (stories * size ** widest_join(shape))
        for start in range(0, len(own_rules), at_once):
            yield _Step(shape, own_rules[start : start + at_once], own_weights[..., start : start + at_once])
