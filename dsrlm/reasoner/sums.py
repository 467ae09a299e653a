"""The `sum` provenance: all derivations added up, in dense tensors."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dsrlm.reasoner.encoding import by_shape
from dsrlm.reasoner.joins import plan_joins
from dsrlm.reasoner.memory import Load
from dsrlm.reasoner.program import Rule
from dsrlm.reasoner.provenances import FLOAT

LETTERS = "wxyz"
TOGETHER_BYTES = 1 << 28  # a batch whose activations take more goes story by story
KEPT_BYTES = 1 << 30  # and if even the results of its rounds take more, the backward pass derives them again

Step = Callable[[Tensor], Tensor]  # applies, once, all the rules of one shape


@dataclass(frozen=True)
class Sums:
    rules: np.ndarray
    exclusive: bool
    load: Load  # of the batch's largest story

    def answer(self, facts: Tensor, sizes: np.ndarray, queries: np.ndarray, weights: Tensor) -> Tensor:
        """Facts [story, subject, object, relation] to answers [story, relation]."""
        kept_rounds = max(1, self.load.entities - 2) if torch.is_grad_enabled() else 1
        if len(facts) * kept_rounds * self.load.round_bytes() <= TOGETHER_BYTES:
            derived = self.derive(facts, sizes, self.steps(weights))
            subjects, objects = torch.from_numpy(queries).to(facts.device).T
            return derived[torch.arange(len(facts), device=facts.device), subjects, objects]

        keep = torch.is_grad_enabled() and FLOAT * self.load.relations * int((sizes**3).sum()) <= KEPT_BYTES
        answers = []
        for story, (own_facts, size) in enumerate(zip(facts.split(1), sizes.tolist(), strict=True)):
            own_weights = weights if self.load.shared_weights else weights[story : story + 1]
            own_facts = own_facts[:, :size, :size]
            answers.append(_LargeStory.apply(own_facts, own_weights, self, tuple(queries[story].tolist()), keep))
        return torch.stack(answers)

    def steps(self, weights: Tensor) -> list[Step]:
        return [
            _table_step(self.rules[rows], weights[rows], self.load.relations)
            if self.load.uses_table(shape)
            else _join_step(shape, self.rules[rows], weights[..., rows])
            for shape, rows in by_shape(self.rules)
        ]

    def derive(self, facts: Tensor, sizes: np.ndarray, steps: Sequence[Step]) -> Tensor:
        return deque(self.rounds(facts, sizes, steps), maxlen=1).pop()  # the last round, with no other kept

    def rounds(self, facts: Tensor, sizes: np.ndarray, steps: Sequence[Step]) -> Iterator[Tensor]:
        """The facts, then the derived atoms after each round, in the same shape.

        Each story counts its own rounds, so that its batch cannot change its answer. It runs enough of
        them for a chain through all its entities, and on while a round reaches a new atom.
        """
        least_rounds = torch.from_numpy(sizes - 2).clamp(min=1).to(facts.device)
        derived, reached = facts, facts > 0
        for number in itertools.count(1):
            yield derived
            following = self.one_round(facts, derived, steps)
            live = ((following > 0) & ~reached).flatten(1).any(1) | (number <= least_rounds)
            if not live.any():
                break
            reached = reached | (following > 0)
            derived = torch.where(live[:, None, None, None], following, derived)

    def one_round(self, facts: Tensor, derived: Tensor, steps: Sequence[Step]) -> Tensor:
        total = sum((step(derived) for step in steps), facts)
        return total / total.sum(-1, keepdim=True).clamp(min=1) if self.exclusive else total.clamp(max=1)


class _LargeStory(torch.autograd.Function):
    """One story with no padding. The backward pass goes round by round, and holds the activations of only one.

    torch's own checkpoints keep every round's graph, whose small objects fragment the heap by gigabytes.
    """

    @staticmethod
    def forward(ctx: Any, facts: Tensor, weights: Tensor, sums: Sums, query: tuple[int, int], keep: bool) -> Tensor:
        ctx.save_for_backward(facts, weights)
        ctx.sums, ctx.query = sums, query
        ctx.history = _history(sums, facts, weights) if keep else None
        derived = ctx.history[-1] if keep else sums.derive(facts, np.array([facts.shape[1]]), sums.steps(weights))
        return derived[0][query].clone()

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        facts, weights = (tensor.detach() for tensor in ctx.saved_tensors)
        history = ctx.history or _history(ctx.sums, facts, weights)
        to_facts, to_weights, to_derived = torch.zeros_like(facts), torch.zeros_like(weights), torch.zeros_like(facts)
        to_derived[0][ctx.query] = upstream[0]
        with torch.enable_grad():
            steps = ctx.sums.steps(weights.requires_grad_())
            for before in reversed(history[:-1]):
                inputs = (facts.requires_grad_(), weights, before.detach().requires_grad_())
                after = ctx.sums.one_round(facts, inputs[2], steps)
                # The graph from the weights to the steps serves every round.
                slopes = torch.autograd.grad(after, inputs, to_derived, retain_graph=True, materialize_grads=True)
                del after
                to_facts += slopes[0]
                to_weights += slopes[1]
                to_derived = slopes[2]
        return to_facts + to_derived, to_weights, None, None, None


def _history(sums: Sums, facts: Tensor, weights: Tensor) -> list[Tensor]:
    """The result of each round. They share one block of memory where they can, so that none pins the heap."""
    size = facts.shape[1]
    block = facts.new_empty(size, *facts.shape)
    rounds = sums.rounds(facts, np.array([size]), sums.steps(weights))
    return [block[number].copy_(derived) if number < size else derived for number, derived in enumerate(rounds)]


def _table_step(rules: np.ndarray, weights: Tensor, count: int) -> Step:
    relations = torch.from_numpy(rules).to(weights.device)
    cells = (relations[:, 1] * count + relations[:, 2], relations[:, 0])
    table = weights.new_zeros(count * count, count).index_put(cells, weights, accumulate=True)

    def apply(derived: Tensor) -> Tensor:
        chains = torch.einsum("bwyi,byxj->bwxij", derived, derived)  # from w by relation i, then to x by relation j
        return chains.flatten(3) @ table * _different(derived)[..., None]

    return apply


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
