"""The probability that a story's facts violate an integrity constraint."""

import torch
from torch import Tensor

from dsrlm.reasoner.program import Program


def violation(program: Program, facts: Tensor) -> Tensor:
    """[story, subject, object, relation] to [story]. Groundings count as independent."""
    facts = facts.double()
    different = 1 - torch.eye(facts.shape[1], dtype=facts.dtype, device=facts.device)[None]
    by_relation = facts.unbind(-1)
    log_satisfied = facts.new_zeros(len(facts))
    for constraint in program.fact_constraints:
        variables = 1 + max(max(atom[1:]) for atom in constraint.body)
        violated = facts.new_ones(())
        for relation, subject, obj in constraint.body:
            violated = violated * _spread(by_relation[relation], subject, obj, variables)
        for a, b in constraint.unequal:
            violated = violated * _spread(different, a, b, variables)
        for pair_of_variables in sorted({atom[1:] for atom in constraint.alternatives}):
            options = torch.stack(
                [by_relation[a.relation] for a in constraint.alternatives if a[1:] == pair_of_variables]
            )
            unmet = (1 - options.sum(0)).clamp(min=0) if program.exclusive else (1 - options).prod(0)
            violated = violated * _spread(unmet, *pair_of_variables, variables=variables)
        log_satisfied = log_satisfied + torch.log1p(-violated.clamp(max=1 - 1e-12)).flatten(1).sum(1)
    return -torch.expm1(log_satisfied)


def _spread(values: Tensor, subject: int, obj: int, variables: int) -> Tensor:
    """[story, subject, object] with one axis for each variable, for broadcasting."""
    shape = [values.shape[1] if variable in (subject, obj) else 1 for variable in range(variables)]
    return (values if subject < obj else values.transpose(1, 2)).reshape(len(values), *shape)
