"""The `sum` provenance: all derivations added up, in dense tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dsrlm.reasoner.joins import COMPOSITE
from dsrlm.reasoner.memory import Load
from dsrlm.reasoner.provenances import FLOAT
from dsrlm.reasoner.steps import BlockStep, JoinStep, Step, TableStep
from dsrlm.reasoner.tensors import Asked, weighted_shapes
from dsrlm.utils.device import shared, upload

TOGETHER_BYTES = 1 << 28  # a batch whose activations take more goes story by story
KEPT_BYTES = 1 << 30  # and if even the results of its rounds take more, the backward pass derives them again


@dataclass(frozen=True)
class Sums:
    rules: np.ndarray
    exclusive: bool
    groups: tuple[int, ...]  # of each relation
    load: Load  # of the batch's largest story

    def answer(
        self, facts: Tensor, sizes: np.ndarray, queries: np.ndarray, weights: Tensor, rounds: np.ndarray
    ) -> Tensor:
        """Facts [story, subject, object, relation] to answers [story, relation].

        Each story has its own number of rounds, so that its batch cannot change its answer.
        """
        kept_rounds = int(rounds.max()) if torch.is_grad_enabled() else 1
        if len(facts) * kept_rounds * self.load.round_bytes() <= TOGETHER_BYTES:
            return self.together(facts, queries, self.steps(weights), rounds)

        kept_bytes = FLOAT * self.load.relations * int((sizes**2 * (rounds + 1)).sum())
        keep = torch.is_grad_enabled() and kept_bytes <= KEPT_BYTES
        answers = []
        for story, (own_facts, size) in enumerate(zip(facts.split(1), sizes.tolist(), strict=True)):
            own_weights = weights if self.load.shared_weights else weights[story : story + 1]
            options = (tuple(queries[story].tolist()), int(rounds[story]), keep)
            answers.append(_LargeStory.apply(own_facts[:, :size, :size], own_weights, self, *options))
        return torch.stack(answers)

    def steps(self, weights: Tensor) -> list[Step]:
        steps: list[Step] = []
        for shape, rules, own in weighted_shapes(self.rules, weights):
            if self.load.uses_table(shape):
                steps.append(TableStep(rules, own, self.load.relations))
            elif shape == COMPOSITE and self.load.shared_weights and BlockStep.fits(rules):
                steps.append(BlockStep(rules, own))
            else:
                steps.append(JoinStep(shape, rules, own))
        return steps

    def together(self, facts: Tensor, queries: np.ndarray, steps: Sequence[Step], rounds: np.ndarray) -> Tensor:
        """All stories at once. Of each one's last round, only the queried pair is computed."""
        derived = facts
        for number in range(1, rounds.max()):
            following, live = self.one_round(facts, derived, steps), number < rounds
            if not live.all():
                following = following.where(upload(live[:, None, None, None], facts.device, bool), derived)
            derived = following
        asked = Asked.of(queries, facts)
        total = asked.pick(facts)
        for step in steps:
            total = step.add_asked(total, derived, asked)
        return self.bounded(total)

    def one_round(self, facts: Tensor, derived: Tensor, steps: Sequence[Step]) -> Tensor:
        total = facts
        for step in steps:
            total = step.add(total, derived)
        return self.bounded(total)

    def bounded(self, total: Tensor) -> Tensor:
        if not self.exclusive:
            return total.clamp(max=1)
        if not any(self.groups):
            return total / total.sum(-1, keepdim=True).clamp(min=1)
        members = _members(self.groups, total.device)
        return total / ((total @ members).clamp(min=1) @ members.T)


@shared
def _members(groups: tuple[int, ...], device: torch.device) -> Tensor:
    """[relation, group]"""
    return upload(np.equal.outer(groups, range(max(groups) + 1)), device, np.float64)


class _LargeStory(torch.autograd.Function):
    """One story with no padding. The backward pass goes round by round, and holds the activations of only one.

    torch's own checkpoints keep every round's graph, whose small objects fragment the heap by gigabytes.
    """

    @staticmethod
    def forward(ctx: Any, facts: Tensor, weights: Tensor, sums: Sums, *options: Any) -> Tensor:
        ctx.save_for_backward(facts, weights)
        ctx.sums, (ctx.query, ctx.rounds, keep) = sums, options
        history = _history(sums, facts, weights, ctx.rounds, keep)
        ctx.history = history if keep else None
        return history[-1][0][ctx.query].clone()

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        facts, weights = (tensor.detach() for tensor in ctx.saved_tensors)
        history = ctx.history or _history(ctx.sums, facts, weights, ctx.rounds, keep=True)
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
        return to_facts + to_derived, to_weights, None, None, None, None


def _history(sums: Sums, facts: Tensor, weights: Tensor, rounds: int, keep: bool) -> Sequence[Tensor]:
    """The facts and each round's result, or only the last. They share one block, so that none pins the heap."""
    block, steps = facts.new_empty(rounds + 1 if keep else 1, *facts.shape).unbind(), sums.steps(weights)
    derived = block[0].copy_(facts)
    for number in range(1, rounds + 1):
        derived = block[number if keep else 0].copy_(sums.one_round(facts, derived, steps))
    return block
