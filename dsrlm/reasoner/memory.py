"""The bytes that reasoning about one story takes, known before it starts and without torch."""

from collections.abc import Mapping
from typing import NamedTuple

from dsrlm.reasoner.joins import as_table, plan_joins
from dsrlm.reasoner.program import MAX_ENTITIES, Rule
from dsrlm.utils.errors import UserError

GIB = 1 << 30
MAX_STORY_BYTES = 2 * GIB
FLOAT = 8
SEARCH_BYTES_AN_ATOM = 100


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

    def uses_table(self, shape: Rule) -> bool:
        return self.shared_weights and as_table(shape, self.shapes[shape], self.relations)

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

    def story_bytes(self, provenance: str, k: int, gradients: bool) -> int:
        if provenance == "sum" and gradients:  # each round's result, and one round with its gradients
            return FLOAT * self.atoms * self.entities + 3 * self.round_bytes()
        if provenance == "sum":
            return 2 * self.round_bytes()
        if provenance == "topk":
            inputs = 2 * self.facts + sum(self.shapes.values())
            return self.atoms * k * (inputs // 8 + 64)
        return self.atoms * SEARCH_BYTES_AN_ATOM

    def check(self, provenance: str, k: int, gradients: bool, setting: str = "the provenance") -> None:
        """Refuses what cannot fit. `setting` is the name under which the user chose the provenance."""
        if self.entities > MAX_ENTITIES:
            raise UserError(f"a story has {self.entities} entities; the reasoner's limit is {MAX_ENTITIES}")
        needed = self.story_bytes(provenance, k, gradients)
        if needed <= MAX_STORY_BYTES:
            return
        remedies = []
        if provenance == "topk" and (most := MAX_STORY_BYTES // (needed // k)):
            remedies.append(f"lower k to {most}")
        if self.story_bytes("max", k, gradients) <= MAX_STORY_BYTES:
            remedies.append(f"set {setting} to max")
        raise UserError(
            f"{provenance} on {self.entities} entities, {self.relations} relations and {sum(self.shapes.values()):,} "
            f"rules needs {needed / GIB:.1f} GiB a story; the limit is {MAX_STORY_BYTES // GIB}. "
            f"To fit, {' or '.join(remedies) or 'use fewer entities or relations'}."
        )
