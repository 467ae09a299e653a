"""The reasoner's entry point: one call for every provenance and both engines."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dsrlm.reasoner import scallop
from dsrlm.reasoner.counting import answer_batch
from dsrlm.reasoner.encoding import by_shape
from dsrlm.reasoner.memory import Load
from dsrlm.reasoner.program import MAX_COUNTED_PROOFS, Program
from dsrlm.reasoner.provenances import PROVENANCES
from dsrlm.reasoner.sums import Sums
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
    zeros for all but the likeliest relation, which saves most of the search.
    """
    semiring, load = PROVENANCES[provenance], _checked_load(problem, provenance, k)
    facts, weights = problem.facts.double(), problem.weights.double()

    if engine == "scallop":
        arguments = (problem.disjunctions(program), problem.queries, problem.rules)
        answers = scallop.answer(facts, weights, *arguments, provenance, k)
    elif semiring.dense:
        answers = Sums(problem.rules, program.exclusive, load).answer(facts, problem.sizes, problem.queries, weights)
    else:
        best_only = best_only and not semiring.keeps_k_proofs and not program.negations
        answers = _ProofSearch.apply(facts, weights, program, problem, semiring.search_mode, k, best_only)

    if not program.negations:
        return answers
    heads = torch.tensor(list(program.negations), device=facts.device)
    said, unproved = answers[:, heads], 1 - answers[:, list(program.negations.values())]
    return answers.index_copy(1, heads, semiring.either(said, unproved))


def _checked_load(problem: Problem, provenance: str, k: int) -> Load:
    for name, values in (("a fact's probability", problem.facts), ("a rule's weight", problem.weights)):
        if values.numel():
            low, high = torch.aminmax(values.detach())
            if not (low >= 0 and high <= 1 + 1e-6):
                raise FloatingPointError(f"{name} is not a number from 0 to 1")
    size, relations = problem.facts.shape[2:]
    shapes = {shape: len(rows) for shape, rows in by_shape(problem.rules)}
    facts = int(problem.facts.flatten(1).count_nonzero(1).max()) if PROVENANCES[provenance].keeps_k_proofs else 0
    load = Load(size, relations, shapes, problem.weights.dim() == 1, facts)
    load.check(provenance, k, gradients=torch.is_grad_enabled())
    return load


class _ProofSearch(torch.autograd.Function):
    """Searches on the CPU; the answers and their sparse Jacobian return to the facts' device."""

    @staticmethod
    def forward(ctx: Any, facts: Tensor, weights: Tensor, program: Program, problem: Problem, *options: Any) -> Tensor:
        try:
            answers, *jacobian = answer_batch(
                facts.detach().cpu().contiguous().numpy(),
                problem.disjunctions(program),
                problem.sizes,
                problem.queries,
                problem.rules,
                np.atleast_2d(weights.detach().cpu().contiguous().numpy()),
                *options,
            )
        except OverflowError:
            raise UserError(
                f"an answer has too many proofs to count exactly (at most {MAX_COUNTED_PROOFS} minimal ones, "
                "and fewer if they are much entangled). Lower k."
            ) from None
        ctx.jacobian = [torch.from_numpy(part).to(facts.device) for part in jacobian]
        ctx.shapes = (facts.shape, weights.shape)
        return torch.from_numpy(answers).to(facts.device)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        rows, columns, values = ctx.jacobian
        counts = [shape.numel() for shape in ctx.shapes]
        gradient = values.new_zeros(sum(counts)).index_add_(0, columns, upstream[0].flatten()[rows] * values)
        parts = (part.view(shape) for part, shape in zip(gradient.split(counts), ctx.shapes, strict=True))
        return (*parts, None, None, None, None, None)
