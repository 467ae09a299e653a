"""Rules as rows of integers, so that engines can select and group thousands of them at once."""

from collections.abc import Iterator, Sequence

import numpy as np

from dsrlm.reasoner.program import MAX_BODY_ATOMS, Atom, Clause, Rule

# Columns 0 to 3 hold the relations of the head and the body, or -1.
SHAPE = 4  # 4 bits of variables an atom; then, from bit 16, one bit for each unequal pair
CERTAIN = 5


def encode(clauses: Sequence[Clause]) -> np.ndarray:
    rows = []
    for clause in clauses:
        atoms = (clause.rule.head, *clause.rule.body)
        shape = sum((atom.subject + 4 * atom.object) << (4 * place) for place, atom in enumerate(atoms))
        shape += sum(1 << (16 + 4 * a + b) for a, b in clause.rule.unequal)
        padding = [-1] * (MAX_BODY_ATOMS + 1 - len(atoms))
        rows.append([*(atom.relation for atom in atoms), *padding, shape, clause.certain])
    return np.array(rows, dtype=np.int64).reshape(-1, CERTAIN + 1)


def by_shape(rules: np.ndarray) -> Iterator[tuple[Rule, np.ndarray]]:
    """Each pattern of variables, with the rows that have it. Its relations are column numbers."""
    for shape in np.unique(rules[:, SHAPE]).tolist():
        rows = np.flatnonzero(rules[:, SHAPE] == shape)
        head, *body = (
            Atom(place, shape >> (4 * place) & 3, shape >> (4 * place + 2) & 3)
            for place in range(MAX_BODY_ATOMS + 1)
            if rules[rows[0], place] >= 0
        )
        unequal = tuple((a, b) for a in range(4) for b in range(4) if shape >> (16 + 4 * a + b) & 1)
        yield Rule(head, tuple(body), unequal), rows
