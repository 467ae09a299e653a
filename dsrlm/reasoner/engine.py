"""The reasoner's entry point: one call for every provenance and both engines."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dsrlm.reasoner import maxima, scallop
from dsrlm.reasoner.counting import answer_batch
from dsrlm.reasoner.encoding import asked_mask, by_shape
from dsrlm.reasoner.memory import Load
from dsrlm.reasoner.program import MAX_COUNTED_PROOFS, Program
from dsrlm.reasoner.provenances import PROVENANCES, SHORTER, TIED
from dsrlm.reasoner.rounds import count_rounds
from dsrlm.reasoner.sums import Sums
from dsrlm.reasoner.tensors import on_host
from dsrlm.utils.device import constant, upload
from dsrlm.utils.errors import UserError


@dataclass(frozen=True)
class Problem:
    """A batch of stories to reason about."""

    facts: Tensor  # [story, subject, object, relation], zero past a story's size
    sizes: np.ndarray  # [story] its number of entities
    queries: np.ndarray  # [story, 2]
    rules: np.ndarray  # from encoding.encode
    weights: Tensor  # [rule], or [story, rule]
    groups: np.ndarray | None = None  # like facts: the number of a fact's disjunction, or -1

    def of_story(self, story: int) -> "Problem":
        own, size = slice(story, story + 1), self.sizes[story]
        weights = self.weights if self.weights.dim() == 1 else self.weights[own]
        groups = None if self.groups is None else self.groups[own, :size, :size]
        return Problem(self.facts[own, :size, :size], self.sizes[own], self.queries[own], self.rules, weights, groups)

    def disjunctions(self, program: Program) -> np.ndarray:
        if self.groups is not None:
            return self.groups
        size = self.facts.shape[1]
        pairs = np.arange(size * size).reshape(size, size, 1) if program.exclusive else np.array(-1)
        return np.broadcast_to(pairs, self.facts.shape).copy()


def answer(
    program: Program, problem: Problem, provenance: str, k: int = 3, engine: str = "native", best_only: bool = False
) -> Tensor:
    """The probability of each relation between each story's queried pair: [story, relation].

    The result is in float64, as the products of a long chain underflow float32. `best_only` allows
    zeros for all but the likeliest answer, which saves most of the search. Under `max` it also settles
    ties alike on every device: the shorter proof wins, and relations that are still tied get the very same value.
    """
    semiring = PROVENANCES[provenance]
    facts, weights = problem.facts.double(), problem.weights.double()
    levels_ties = best_only and provenance == "max"
    facts = facts * SHORTER if levels_ties else facts
    host = on_host(facts, weights)
    load = _checked_load(problem, *host, provenance, k)
    stops_early = best_only and not semiring.keeps_k_proofs and not program.negations
    needs_gradient = torch.is_grad_enabled() and (facts.requires_grad or weights.requires_grad)
    asked = constant(tuple(asked_mask(program, facts.shape[3]).tolist()), torch.bool, facts.device)

    if engine == "scallop":
        arguments = (problem.disjunctions(program), problem.queries, problem.rules)
        answers = scallop.answer(facts, weights, *arguments, provenance, k)
    elif semiring.dense:
        # A chain through all entities takes a further round for each group that it passes into.
        fewest = problem.sizes - 2 + program.derived_groups
        rounds = np.maximum(count_rounds(*host, problem.sizes, problem.rules), fewest)
        sums = Sums(problem.rules, program.exclusive, program.groups, load)
        answers = sums.answer(facts, problem.sizes, problem.queries, weights, rounds)
    elif provenance == "max" and facts.device.type != "cpu" and not needs_gradient and maxima.fits(load, len(facts)):
        answers = maxima.best_products(facts, problem.queries, problem.rules, weights, asked if stops_early else None)
    else:
        answers = _ProofSearch.apply(facts, weights, host, program, problem, semiring.search_mode, k, stops_early)

    if best_only and program.derived:
        answers = answers * asked
    if levels_ties:
        answers = _level_ties(answers, stops_early)
    if not program.negations:
        return answers
    heads, denied = constant(tuple(zip(*program.negations.items(), strict=True)), torch.long, facts.device)
    said, unproved = answers.index_select(1, heads), 1 - answers.index_select(1, denied)
    return answers.index_copy(1, heads, semiring.either(said, unproved))


def _level_ties(answers: Tensor, only_best: bool) -> Tensor:
    """Raises each value to the highest that it ties with. `only_best` clears the rest, which may be unfinished."""
    if only_best:
        best = answers.amax(1, keepdim=True)
        return best * (TIED * best < answers)
    others = answers[:, None]
    return others.where(TIED * others < answers[..., None], 0).amax(2)


def _checked_load(problem: Problem, facts: np.ndarray, weights: np.ndarray, provenance: str, k: int) -> Load:
    for name, values in (("a fact's probability", facts), ("a rule's weight", weights)):
        if values.size and not (values.min() >= 0 and values.max() <= 1 + 1e-6):
            raise FloatingPointError(f"{name} is not a number from 0 to 1")
    shapes = {shape: len(rows) for shape, rows in by_shape(problem.rules)}
    stated = max(map(np.count_nonzero, facts)) if PROVENANCES[provenance].keeps_k_proofs else 0
    load = Load(facts.shape[2], facts.shape[3], shapes, problem.weights.dim() == 1, int(stated))
    load.check(provenance, k, gradients=torch.is_grad_enabled())
    return load


class _ProofSearch(torch.autograd.Function):
    """Searches on the CPU; the answers and their sparse Jacobian return to the facts' device."""

    @staticmethod
    def forward(ctx: Any, facts: Tensor, weights: Tensor, *arguments: Any) -> Tensor:
        (host_facts, host_weights), program, problem, *options = arguments
        groups, asked = problem.disjunctions(program), asked_mask(program, facts.shape[3])
        try:
            answers, *jacobian = answer_batch(
                host_facts, groups, problem.sizes, problem.queries, problem.rules, host_weights, asked, *options
            )
        except OverflowError:
            raise UserError(
                f"an answer has too many proofs to count exactly (at most {MAX_COUNTED_PROOFS} minimal ones, "
                "and fewer if they are much entangled). Lower k."
            ) from None
        ctx.jacobian = jacobian
        ctx.shapes = (facts.shape, weights.shape)
        return upload(answers, facts.device, np.float64)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        rows, columns, values = (upload(part, upstream[0].device, part.dtype) for part in ctx.jacobian)
        counts = [shape.numel() for shape in ctx.shapes]
        gradient = values.new_zeros(sum(counts)).index_add_(0, columns, upstream[0].flatten()[rows] * values)
        parts = (part.view(shape) for part, shape in zip(gradient.split(counts), ctx.shapes, strict=True))
        return (*parts, None, None, None, None, None, None)
