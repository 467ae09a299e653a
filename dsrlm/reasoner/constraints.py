"""The probability that a story's facts violate an integrity constraint."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dsrlm.reasoner.program import FactConstraint, Program
from dsrlm.reasoner.recompute import recomputed

GROUNDINGS_AT_ONCE = 1 << 22


def violation(program: Program, facts: Tensor, sizes: Sequence[int] | None = None) -> Tensor:
    """[story, subject, object, relation] to [story]. Groundings count as independent.

    `sizes` gives each story's number of entities, which spares a large batch its padding.
    """
    facts, stride = facts.double(), facts.shape[1]
    if len(facts) * _groundings(program, stride) <= GROUNDINGS_AT_ONCE:
        return -torch.expm1(_log_satisfied(program, facts))
    stories = zip(facts.split(1), sizes or [stride] * len(facts), strict=True)
    logs = [recomputed(True, facts.device, _log_satisfied, program, own[:, :size, :size]) for own, size in stories]
    return -torch.expm1(torch.cat(logs))


def _groundings(program: Program, size: int) -> int:
    return sum(size**constraint.variables for constraint in program.fact_constraints)


def _log_satisfied(program: Program, facts: Tensor) -> Tensor:
    size, by_relation = facts.shape[1], facts.unbind(-1)
    large = len(facts) * _groundings(program, size) > GROUNDINGS_AT_ONCE
    different = 1 - torch.eye(size, dtype=facts.dtype, device=facts.device)[None]
    total = facts.new_zeros(len(facts))
    for constraint in program.fact_constraints:
        factors = _factors(constraint, by_relation, different, program.exclusive)
        step = max(1, GROUNDINGS_AT_ONCE // size ** (constraint.variables - 1))
        for start in range(0, size, step):  # over the entities that the first variable stands for
            part = [f[:, start : start + step] if step < f.shape[1] else f for f in factors]
            total = total + recomputed(large, facts.device, _log_none_holds, *part)
    return total


def _factors(
    constraint: FactConstraint, by_relation: Sequence[Tensor], different: Tensor, exclusive: bool
) -> list[Tensor]:
    """Their product is the probability that a grounding violates the constraint."""
    variables = constraint.variables
    factors = [_spread(by_relation[relation], a, b, variables) for relation, a, b in constraint.body]
    factors += [_spread(different, a, b, variables) for a, b in constraint.unequal]
    for pair in sorted({atom[1:] for atom in constraint.alternatives}):
        options = torch.stack([by_relation[atom.relation] for atom in constraint.alternatives if atom[1:] == pair])
        unmet = (1 - options.sum(0)).clamp(min=0) if exclusive else (1 - options).prod(0)
        factors.append(_spread(unmet, *pair, variables=variables))
    return factors


def _log_none_holds(violated: Tensor, *factors: Tensor) -> Tensor:
    for factor in factors:
        violated = violated * factor
    return torch.log1p(-violated.clamp(max=1 - 1e-12)).flatten(1).sum(1)


def _spread(values: Tensor, subject: int, obj: int, variables: int) -> Tensor:
    """[story, subject, object] with one axis for each variable, for broadcasting."""
    shape = [values.shape[1] if variable in (subject, obj) else 1 for variable in range(variables)]
    return (values if subject < obj else values.transpose(1, 2)).reshape(len(values), *shape)
