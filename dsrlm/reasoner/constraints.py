"""The probability that a story's facts violate an integrity constraint."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dsrlm.reasoner.program import FactConstraint, Program
from dsrlm.reasoner.recompute import recomputed
from dsrlm.reasoner.tensors import different, spread
from dsrlm.utils.device import shared, upload

GROUNDINGS_AT_ONCE = 1 << 22


class Factor(NamedTuple):
    """The probability that one of some relations holds between two variables, or that none does."""

    pair: tuple[int, int]
    negated: bool


class Group(NamedTuple):
    """Constraints that differ only in their relations. The product of its factors violates a grounding."""

    variables: int
    unequal: tuple[tuple[int, int], ...]
    factors: tuple[Factor, ...]
    tables: tuple[Tensor, ...]  # for each factor, [relation, constraint]: 1 for the relations that it reads


def violation(program: Program, facts: Tensor, sizes: Sequence[int] | None = None) -> Tensor:
    """[story, subject, object, relation] to [story]. Groundings count as independent.

    `sizes` gives each story's number of entities, which spares a large batch its padding.
    """
    facts, (stories, stride, _, relations) = facts.double(), facts.shape
    groups = _groups(tuple(program.fact_constraints), program.exclusive, relations, facts.device)
    if not groups:
        return facts.new_zeros(stories)
    if stories * sum(stride**group.variables * group.tables[0].shape[1] for group in groups) <= GROUNDINGS_AT_ONCE:
        logs = functools.reduce(torch.add, (_log_satisfied(facts, group) for group in groups))
    else:
        own_facts = (own[:, :n, :n] for own, n in zip(facts.split(1), sizes or [stride] * stories, strict=True))
        logs = torch.cat([recomputed(True, facts.device, _in_parts, own, groups) for own in own_facts])
    return -torch.expm1(logs)


@shared
def _groups(
    constraints: tuple[FactConstraint, ...], exclusive: bool, relations: int, device: torch.device
) -> list[Group]:
    alike = defaultdict(list)
    for constraint in constraints:
        factors, read = zip(*_factors(constraint, exclusive), strict=True)
        counts = [np.bincount(own, minlength=relations) for own in read]
        alike[constraint.variables, constraint.unequal, factors].append(counts)
    return [
        Group(*shape, upload(np.transpose(counts, (1, 2, 0)), device, np.float64).unbind())
        for shape, counts in alike.items()
    ]


def _factors(constraint: FactConstraint, exclusive: bool) -> Iterator[tuple[Factor, list[int]]]:
    """Each with its relations. Where a pair's exclude each other, their probabilities add up in one factor."""
    for relation, subject, obj in constraint.body:
        yield Factor((subject, obj), negated=False), [relation]
    for pair in sorted({atom[1:] for atom in constraint.alternatives}):
        options = [atom.relation for atom in constraint.alternatives if atom[1:] == pair]
        for read in [options] if exclusive else [[option] for option in options]:
            yield Factor(pair, negated=True), read


def _in_parts(facts: Tensor, groups: Sequence[Group]) -> Tensor:
    """One large story: a few constraints at a time, or one constraint for a few entities as its first variable."""
    size, total = facts.shape[1], facts.new_zeros(1)
    for group in groups:
        entities = max(1, GROUNDINGS_AT_ONCE // size ** (group.variables - 1))
        for tables in zip(*(table.split(max(1, entities // size), 1) for table in group.tables), strict=True):
            for start in range(0, size, entities):
                part = (group._replace(tables=tables), slice(start, start + entities))
                total = total + recomputed(True, facts.device, _log_satisfied, facts, *part)
    return total


def _log_satisfied(facts: Tensor, group: Group, first: slice | None = None) -> Tensor:
    """`first` limits the entities that the first variable stands for."""
    factors = []
    for (pair, negated), table in zip(group.factors, group.tables, strict=True):
        holds = facts @ table  # unlike indexing, it has a gradient of one kernel, which is deterministic
        factors.append(spread((1 - holds).clamp(min=0) if negated else holds, pair, group.variables))
    factors += [spread(different(facts.shape[1], facts.device), pair, group.variables) for pair in group.unequal]
    if first:
        factors = [factor[:, first] if factor.shape[1] > 1 else factor for factor in factors]
    violated = functools.reduce(torch.mul, factors)
    return torch.log1p(-violated.clamp(max=1 - 1e-12)).sum(tuple(range(1, violated.dim())))
