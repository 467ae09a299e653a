"""A logic program as data: relations, rules, templates and integrity constraints."""

import functools
import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

VARIABLES = "ABCD"
MAX_BODY_ATOMS = 3
MAX_ENTITIES = 200  # time grows with the cube of a story's entities
# Scallop has no provenance for the best single product, nor a true sum over derivations.
SCALLOP_PROVENANCES = {"topk": "difftopkproofs", "minmax": "diffminmaxprob"}


class Atom(NamedTuple):
    relation: int
    subject: int  # a variable's number
    object: int


class Rule(NamedTuple):
    head: Atom
    body: tuple[Atom, ...]
    unequal: tuple[tuple[int, int], ...] = ()


# An atom's relation is here the number of one of the template's slots.
TEMPLATES = {
    "composite": Rule(Atom(2, 0, 1), (Atom(0, 0, 2), Atom(1, 2, 1)), ((0, 1),)),
    "transitive": Rule(Atom(0, 0, 1), (Atom(0, 0, 2), Atom(0, 2, 1))),
    "symmetric": Rule(Atom(0, 0, 1), (Atom(0, 1, 0),)),
    "inverse": Rule(Atom(1, 0, 1), (Atom(0, 1, 0),)),
    "implies": Rule(Atom(1, 0, 1), (Atom(0, 0, 1),)),
}


def slot_count(template: str) -> int:
    return TEMPLATES[template].head.relation + 1


def instantiate(template: str, slots: tuple[int, ...]) -> Rule:
    head, body, unequal = TEMPLATES[template]
    head, *atoms = (Atom(slots[slot], subject, obj) for slot, subject, obj in (head, *body))
    return Rule(head, tuple(atoms), unequal)


@dataclass(frozen=True)
class Clause:
    """A rule as the program states it."""

    rule: Rule
    weight: float = 1.0
    certain: bool = False  # written with no weight, so never learnt
    stated: bool = False  # holds only in the stories that state it
    template: str | None = None
    slots: tuple[int, ...] = ()


@dataclass(frozen=True)
class FactConstraint:
    """Where all of `body` hold, one of `alternatives` must."""

    body: tuple[Atom, ...]
    unequal: tuple[tuple[int, int], ...]
    alternatives: tuple[Atom, ...]


@dataclass(frozen=True)
class RuleConstraint:
    """Two sums of (attribute, slot) terms that are equal in a sound instance of a template."""

    template: str
    left: tuple[tuple[str, int], ...]
    right: tuple[tuple[str, int], ...]


@dataclass
class Program:
    text: str = ""
    relations: list[str] = field(default_factory=list)
    attributes: list[dict[str, int | str]] = field(default_factory=list)
    exclusive: bool = False  # at most one relation holds from one entity to another
    prompts: dict[str, str | None] = field(default_factory=dict)  # the learnt templates
    clauses: list[Clause] = field(default_factory=list)
    negations: dict[int, int] = field(default_factory=dict)  # head to the relation that it denies
    fact_constraints: list[FactConstraint] = field(default_factory=list)
    rule_constraints: list[RuleConstraint] = field(default_factory=list)

    @property
    def positive_relations(self) -> list[int]:
        return [r for r in range(len(self.relations)) if r not in self.negations]

    def candidates(self) -> list[Clause]:
        """What rule learning starts from. It holds no trace of a learnt template's given table."""
        return [clause for clause in self.clauses if clause.template not in self.prompts] + [
            Clause(instantiate(template, slots), 0.0, template=template, slots=slots)
            for template in self.prompts
            for slots in itertools.product(self.positive_relations, repeat=slot_count(template))
            if template != "implies" or slots[0] != slots[1]
        ]

    @functools.cached_property
    def template_instances(self) -> tuple[int, int]:
        """How many the learnt templates have in all, and how many of those violate no constraint."""
        instances = [clause for clause in self.candidates() if clause.template in self.prompts]
        return len(instances), sum(not self.violates(clause) for clause in instances)

    def violates(self, clause: Clause) -> bool:
        def total(terms: tuple[tuple[str, int], ...]) -> int | str:
            values = [self.attributes[clause.slots[slot]][name] for name, slot in terms]
            return values[0] if len(values) == 1 else sum(map(int, values))

        return any(
            constraint.template == clause.template and total(constraint.left) != total(constraint.right)
            for constraint in self.rule_constraints
        )

    def spell(self, clause: Clause) -> str:
        """The clause in the program's own syntax, without its weight."""
        if clause.template:
            return f"{clause.template}({', '.join(self.relations[r] for r in clause.slots)})"
        head, *body = (
            f"{self.relations[r]}({VARIABLES[subject]}, {VARIABLES[obj]})"
            for r, subject, obj in (clause.rule.head, *clause.rule.body)
        )
        unequal = [f"{VARIABLES[a]} != {VARIABLES[b]}" for a, b in clause.rule.unequal]
        return f"{head} :- {', '.join(body + unequal)}"

    def in_words(self, clause: Clause) -> str:
        if clause.template == "composite":
            return "one's {}'s {} is one's {}".format(*(self.relations[r] for r in clause.slots))
        return self.spell(clause)
