"""The bytes that reasoning about one story takes, known before it starts and without torch."""

from collections.abc import Mapping
from typing import NamedTuple

from dsrlm.reasoner.joins import COMPOSITE, plan_joins
from dsrlm.reasoner.program import MAX_ENTITIES, Rule
from dsrlm.reasoner.provenances import FLOAT, PROVENANCES, Max
from dsrlm.utils.errors import UserError
from dsrlm.utils.machine import GIB

MAX_STORY_BYTES = 2 * GIB
# A table cell costs about this many times less than a rule joined on its own.
CELLS_A_RULE = 200
SMALL_TABLE = 32**3


class Load(NamedTuple):
    """The size of one story's problem."""

    entities: int
    relations: int
    shapes: Mapping[Rule, int]  # the number of rules of each shape
    shared_weights: bool = True  # no story of the batch has weights of its own
    facts: int = 0  # those above zero; only topk pays for them

    @property
    def atoms(self) -> int:
        return self.entities**2 * self.relations

    @property
    def rules(self) -> int:
        return sum(self.shapes.values())

    def uses_table(self, shape: Rule) -> bool:
        """Composites come by the thousand: as one table they cost two matrix products, unless it is nearly empty."""
        most_cells = max(SMALL_TABLE, CELLS_A_RULE * self.shapes[shape])
        return self.shared_weights and shape == COMPOSITE and self.relations**3 <= most_cells

    def round_bytes(self) -> int:
        """What a round of `sum` keeps for the backward pass."""
        cells = 6 * self.atoms
        for shape, rules in self.shapes.items():
            if self.uses_table(shape):
                cells += self.atoms * (self.relations + 2) + self.relations**3
            else:
                powers = [2] * len(shape.body) + [len(join.kept) for join in plan_joins(shape)]
                cells += rules * sum(self.entities**power for power in powers)
        return FLOAT * cells

    def check(self, provenance: str, k: int, gradients: bool, setting: str = "the provenance") -> None:
        """Refuses what cannot fit. `setting` is the name under which the user chose the provenance."""
        if self.entities > MAX_ENTITIES:
            raise UserError(f"a story has {self.entities} entities; the reasoner's limit is {MAX_ENTITIES}")
        needed = PROVENANCES[provenance].story_bytes(self, k, gradients)
        if needed <= MAX_STORY_BYTES:
            return
        remedies = []
        if PROVENANCES[provenance].keeps_k_proofs and (most := MAX_STORY_BYTES // (needed // k)):
            remedies.append(f"lower k to {most}")
        if Max().story_bytes(self, k, gradients) <= MAX_STORY_BYTES:
            remedies.append(f"set {setting} to max")
        raise UserError(
            f"{provenance} on {self.entities} entities, {self.relations} relations and {self.rules:,} "
            f"rules needs {needed / GIB:.1f} GiB a story; the limit is {MAX_STORY_BYTES // GIB}. "
            f"To fit, {' or '.join(remedies) or 'use fewer entities or relations'}."
        )
