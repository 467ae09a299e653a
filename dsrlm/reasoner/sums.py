"""The `sum` provenance: all derivations added up, in dense tensors."""

import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from dsrlm.reasoner.encoding import by_shape
from dsrlm.reasoner.joins import plan_joins
from dsrlm.reasoner.memory import Load
from dsrlm.reasoner.program import Rule
from dsrlm.reasoner.recompute import recomputed

LETTERS = "wxyz"
KEPT_BYTES = 1 << 28  # activations past this many are recomputed

Step = Callable[[Tensor], Tensor]  # applies, once, all the rules of one shape


def answer(
    facts: Tensor,
    sizes: np.ndarray,
    queries: np.ndarray,
    rules: np.ndarray,
    weights: Tensor,
    exclusive: bool,
    load: Load,
) -> Tensor:
    """Facts [story, subject, object, relation] to answers [story, relation].

    Small stories go through their rounds together. Large ones go one by one, with no padding.
    """

    def steps_for(own_weights: Tensor) -> list[Step]:
        return [
            _table_step(rules[rows], own_weights[rows], load.relations)
            if load.uses_table(shape)
            else _join_step(shape, rules[rows], own_weights[..., rows])
            for shape, rows in by_shape(rules)
        ]

    def solve(own_facts: Tensor, stories: slice, steps: list[Step]) -> Tensor:
        round_bytes = len(own_facts) * load._replace(entities=own_facts.shape[1]).round_bytes()
        derived = _derive(own_facts, sizes[stories], steps, exclusive, KEPT_BYTES // round_bytes)
        subjects, objects = torch.from_numpy(queries[stories]).to(facts.device).T
        return derived[torch.arange(len(derived), device=facts.device), subjects, objects]

    rounds = max(1, load.entities - 2) if torch.is_grad_enabled() else 1
    if len(facts) == 1 or len(facts) * rounds * load.round_bytes() <= KEPT_BYTES:
        return solve(facts, slice(None), steps_for(weights))

    shared = steps_for(weights) if load.shared_weights else None
    answers = []
    for story, (own_facts, size) in enumerate(zip(facts.split(1), sizes.tolist(), strict=True)):
        one = slice(story, story + 1)
        steps = steps_for(weights[one]) if shared is None else shared
        answers.append(recomputed(True, solve, own_facts[:, :size, :size], one, steps))
    return torch.cat(answers)


def _derive(facts: Tensor, sizes: np.ndarray, steps: Sequence[Step], exclusive: bool, kept_rounds: int) -> Tensor:
    """Facts to derived atoms of the same shape.

    Each story counts its own rounds, so that its batch cannot change its answer. It runs enough of
    them for a chain through all its entities, and on while a round reaches a new atom.
    """

    def one_round(derived: Tensor, reached: Tensor, due: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        total = sum((step(derived) for step in steps), facts)
        live = ((total > 0) & ~reached).flatten(1).any(1) | due
        bounded = total / total.sum(-1, keepdim=True).clamp(min=1) if exclusive else total.clamp(max=1)
        return torch.where(live[:, None, None, None], bounded, derived), reached | (total > 0), live

    least_rounds = torch.from_numpy(sizes - 2).clamp(min=1).to(facts.device)
    derived, reached = facts, facts > 0
    for number in itertools.count(1):
        following, reached, live = recomputed(number > kept_rounds, one_round, derived, reached, number <= least_rounds)
        if not live.any():
            break
        derived = following
    return derived


def _table_step(rules: np.ndarray, weights: Tensor, count: int) -> Step:
    relations = torch.from_numpy(rules).to(weights.device)
    cells = (relations[:, 1] * count + relations[:, 2], relations[:, 0])
    table = weights.new_zeros(count * count, count).index_put(cells, weights, accumulate=True)
    return lambda derived: (
        torch.einsum("bwyi,byxj->bwxij", derived, derived).flatten(3) @ table * _different(derived)[..., None]
    )


def _join_step(shape: Rule, rules: np.ndarray, weights: Tensor) -> Step:
    relations = torch.from_numpy(rules).to(weights.device)
    first, *joins = plan_joins(shape)

    def apply(derived: Tensor) -> Tensor:
        # In the equations, b numbers the stories and m the rules.
        operands = [derived[..., relations[:, atom.relation]] for atom in shape.body]
        operands += [_different(derived)[None, ..., None]] * len(shape.unequal)
        joined, axes = operands[first.operand], _axes(first.kept)
        for join in joins:
            equation = f"{axes},{_axes(join.variables)}->{_axes(join.kept)}"
            joined, axes = torch.einsum(equation, joined, operands[join.operand]), _axes(join.kept)
        heads = torch.einsum(f"{axes}->{_axes(shape.head[1:])}", joined)
        return torch.zeros_like(derived).index_add(3, relations[:, 0], heads * weights[..., None, None, :])

    return apply


def _axes(variables: Iterable[int]) -> str:
    return f"b{''.join(LETTERS[variable] for variable in variables)}m"


def _different(derived: Tensor) -> Tensor:
    return 1 - torch.eye(derived.shape[1], dtype=derived.dtype, device=derived.device)
