"""The `sum` provenance: all derivations added up, in dense tensors."""

import itertools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dsrlm.reasoner.encoding import by_shape
from dsrlm.reasoner.program import Rule

LETTERS = "wxyz"


def derive(facts: Tensor, sizes: Tensor, rules: np.ndarray, weights: Tensor, exclusive: bool) -> Tensor:
    """Facts [story, subject, object, relation] to derived atoms of the same shape.

    Each story counts its own rounds, so that its batch cannot change its answer. It runs enough of
    them for a chain through all its entities, and on while a round reaches a new atom.
    """
    steps = [_step(shape, rules, rows, weights, facts) for shape, rows in by_shape(rules)]
    least_rounds = (sizes - 2).clamp(min=1)
    derived, reached = facts, facts > 0
    for round_number in itertools.count(1):
        total = sum((step(derived) for step in steps), facts)
        live = ((total > 0) & ~reached).flatten(1).any(1) | (round_number <= least_rounds)
        if not live.any():
            break
        reached = reached | (total > 0)
        bounded = total / total.sum(-1, keepdim=True).clamp(min=1) if exclusive else total.clamp(max=1)
        derived = torch.where(live[:, None, None, None], bounded, derived)
    return derived


def _step(
    shape: Rule, rules: np.ndarray, rows: np.ndarray, weights: Tensor, facts: Tensor
) -> Callable[[Tensor], Tensor]:
    """A function that applies, once, all the rules of one shape."""
    relations = torch.from_numpy(rules[rows]).to(facts.device)
    weights = weights[..., torch.from_numpy(rows).to(facts.device)]
    count = facts.shape[-1]
    head, *body = (LETTERS[atom.subject] + LETTERS[atom.object] for atom in (shape.head, *shape.body))
    different = 1 - torch.eye(facts.shape[1], dtype=facts.dtype, device=facts.device)

    if body == ["wy", "yx"] and shape.unequal == ((0, 1),) and weights.dim() == 1:
        # Composites come by the thousand: as one table they cost two matrix products.
        cells = (relations[:, 1] * count + relations[:, 2], relations[:, 0])
        table = facts.new_zeros(count * count, count).index_put(cells, weights, accumulate=True)
        return lambda derived: (
            torch.einsum("bwyi,byxj->bwxij", derived, derived).flatten(3) @ table * different[..., None]
        )

    operands = [f"b{pair}m" for pair in body] + [LETTERS[a] + LETTERS[b] for a, b in shape.unequal]
    equation = f"{','.join(operands)}->b{head}m"

    def apply(derived: Tensor) -> Tensor:
        atoms = [derived[..., relations[:, atom.relation]] for atom in shape.body]
        joined = torch.einsum(equation, *atoms, *[different] * len(shape.unequal))
        return torch.zeros_like(derived).index_add(3, relations[:, 0], joined * weights[..., None, None, :])

    return apply
