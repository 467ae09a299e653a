"""Rules as rows of integers, so that engines can select and group thousands of them at once."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from numba.extending import register_jitable

from dsrlm.reasoner.program import MAX_BODY_ATOMS, Atom, Clause, Program, Rule

# Columns 0 to 3 are the places of the head and the body, and hold their relations, or -1.
SHAPE = 4  # two bits for each variable of each place; then, from UNEQUAL_BITS, one for each pair of variables
CERTAIN = 5
UNEQUAL_BITS = 16


@register_jitable
def variable_at(shape: int, place: int, side: int) -> int:
    """Side 0 is an atom's subject, and 1 its object."""
    return (shape >> (4 * place + 2 * side)) & 3


@register_jitable
def must_differ(shape: int, a: int, b: int) -> int:
    return (shape >> (UNEQUAL_BITS + 4 * a + b)) & 1


def encode(clauses: Sequence[Clause]) -> np.ndarray:
    rows = []
    for clause in clauses:
        atoms = (clause.rule.head, *clause.rule.body)
        shape = sum((atom.subject + 4 * atom.object) << (4 * place) for place, atom in enumerate(atoms))
        shape += sum(1 << (UNEQUAL_BITS + 4 * a + b) for a, b in clause.rule.unequal)
        padding = [-1] * (MAX_BODY_ATOMS + 1 - len(atoms))
        rows.append([*(atom.relation for atom in atoms), *padding, shape, clause.certain])
    return np.array(rows, dtype=np.int64).reshape(-1, CERTAIN + 1)


def asked_mask(program: Program, relations: int) -> np.ndarray:
    """[relation], true for those that may answer a question."""
    return np.isin(np.arange(relations), program.asked) if program.derived else np.ones(relations, dtype=bool)


def by_shape(rules: np.ndarray) -> Iterator[tuple[Rule, np.ndarray]]:
    """Each pattern of variables, with the rows that have it. Its relations are column numbers."""
    shapes = rules[:, SHAPE]
    for shape in shapes[:1] if (shapes == shapes[:1]).all() else np.unique(shapes):
        yield _decode(int(shape)), np.flatnonzero(shapes == shape)


@functools.cache
def _decode(shape: int) -> Rule:
    atoms = (Atom(place, variable_at(shape, place, 0), variable_at(shape, place, 1)) for place in range(SHAPE))
    head, *body = (atom for atom in atoms if atom.subject != atom.object)  # only an empty place has them equal
    unequal = tuple((a, b) for a in range(4) for b in range(4) if must_differ(shape, a, b))
    return Rule(head, tuple(body), unequal)
