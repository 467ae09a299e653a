"""A logic program as data: relations, rules, templates and integrity constraints."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dsrlm.reasoner.names import written
from dsrlm.utils.errors import UserError

VARIABLES = "ABCD"
ANSWER = "answer"
MAX_BODY_ATOMS = 3
MAX_ENTITIES = 200  # time grows with the cube of a story's entities
MAX_RULES = 1_000_000  # the composites of 100 relations
MAX_DERIVED = 1000  # relations in a program with ranges: every pair of entities holds a number for each
MAX_COUNTED_PROOFS = 63  # topk holds a set of proofs in one machine word


class Atom(NamedTuple):
    relation: int
    subject: int  # a variable's number
    object: int


def _count_variables(body: tuple[Atom, ...]) -> int:
    return 1 + max(max(atom[1:]) for atom in body)


class Rule(NamedTuple):
    head: Atom
    body: tuple[Atom, ...]
    unequal: tuple[tuple[int, int], ...] = ()

    @property
    def variables(self) -> int:
        return _count_variables(self.body)

    @property
    def shape(self) -> "Rule":
        """Its pattern of variables. Each atom's relation becomes its place in the rule."""
        head, *body = (Atom(place, *atom[1:]) for place, atom in enumerate((self.head, *self.body)))
        return Rule(head, tuple(body), self.unequal)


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


_shared_atom = functools.cache(Atom)  # a million rules have a few hundred different atoms


def instantiate(template: str, slots: tuple[int, ...]) -> Rule:
    head, body, unequal = TEMPLATES[template]
    head, *atoms = (_shared_atom(slots[slot], subject, obj) for slot, subject, obj in (head, *body))
    return Rule(head, tuple(atoms), unequal)


@dataclass(frozen=True, slots=True)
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

    @property
    def variables(self) -> int:
        return _count_variables(self.body)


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
    # The relations that are never extracted, which follow all that are. Each has its group, or ANSWER.
    derived: dict[int, str] = field(default_factory=dict)

    @property
    def extracted(self) -> int:
        """How many relations a text can state."""
        return len(self.relations) - len(self.derived)

    @property
    def extracted_names(self) -> tuple[str, ...]:
        return tuple(self.relations[: self.extracted])

    @property
    def positive_relations(self) -> list[int]:
        """The extracted ones that are no negation."""
        return [r for r in range(self.extracted) if r not in self.negations]

    @property
    def asked(self) -> list[int]:
        """Those that may answer a question. A negated one holds wherever nothing is known, so it answers none."""
        return [r for r, group in self.derived.items() if group == ANSWER] or self.positive_relations

    @property
    def answers(self) -> tuple[str, ...]:
        return tuple(self.relations[number] for number in self.asked)

    @property
    def groups(self) -> tuple[int, ...]:
        """Each relation's group, with 0 for the extracted. `exclusive` holds within a group."""
        numbers = {group: number for number, group in enumerate(dict.fromkeys(self.derived.values()), start=1)}
        return (0,) * self.extracted + tuple(numbers[group] for group in self.derived.values())

    @functools.cached_property
    def derived_groups(self) -> int:
        """How many groups beside the extracted one a rule leads to."""
        return len({self.derived.get(clause.rule.head.relation) for clause in self.clauses} - {None})

    @functools.cached_property
    def numbers(self) -> dict[str, int]:
        """Each relation's place in `relations`."""
        return {name: number for number, name in enumerate(self.relations)}

    @functools.cached_property
    def has_weights(self) -> bool:
        """Whether rule learning has anything to learn."""
        return bool(self.prompts) or not all(clause.certain for clause in self.clauses)

    @functools.cached_property
    def shapes(self) -> Counter[tuple[Rule, bool]]:
        """The rules that hold in every story, counted by shape and by whether a learnt template replaces them."""
        return Counter((c.rule.shape, c.template in self.prompts) for c in self.clauses if not c.stated)

    def candidates(self) -> list[Clause]:
        """What rule learning starts from. It holds no trace of a learnt template's given table."""
        self.check_learnable()
        return [clause for clause in self.clauses if clause.template not in self.prompts] + [
            Clause(instantiate(template, slots), 0.0, template=template, slots=slots)
            for template in self.prompts
            for slots in self._fillings(template)
        ]

    def check_learnable(self) -> None:
        relations = len(self.positive_relations)
        for template in self.prompts:
            if (count := relations ** slot_count(template)) > MAX_RULES:
                raise UserError(
                    f"learn {template} over {relations} relations makes {count:,} rules; the limit is {MAX_RULES:,}. "
                    "Declare fewer relations, or remove that line and list the rules to learn, each with a weight."
                )

    @functools.cached_property
    def template_instances(self) -> dict[str, tuple[int, int]]:
        """For each learnt template: how many it has in all, and how many of those violate no constraint."""
        self.check_learnable()
        counts = {}
        for template in self.prompts:
            verdicts = Counter(self._violated(template, slots) for slots in self._fillings(template))
            counts[template] = (verdicts.total(), verdicts[False])
        return counts

    def _fillings(self, template: str) -> Iterator[tuple[int, ...]]:
        fillings = itertools.product(self.positive_relations, repeat=slot_count(template))
        return (slots for slots in fillings if template != "implies" or slots[0] != slots[1])

    def violates(self, clause: Clause) -> bool:
        return self._violated(clause.template, clause.slots)

    def _violated(self, template: str | None, slots: tuple[int, ...]) -> bool:
        for constraint in self.rule_constraints:
            applies = constraint.template == template
            if applies and self._total(constraint.left, slots) != self._total(constraint.right, slots):
                return True
        return False

    def _total(self, terms: tuple[tuple[str, int], ...], slots: tuple[int, ...]) -> int | str:
        values = [self.attributes[slots[slot]][name] for name, slot in terms]
        return values[0] if len(values) == 1 else sum(map(int, values))

    def format(self, clause: Clause) -> str:
        """The clause in the program's own syntax, without its weight."""
        if clause.template:
            return f"{clause.template}({', '.join(written(self.relations[r]) for r in clause.slots)})"
        head, *body = (
            f"{written(self.relations[r])}({VARIABLES[subject]}, {VARIABLES[obj]})"
            for r, subject, obj in (clause.rule.head, *clause.rule.body)
        )
        unequal = [f"{VARIABLES[a]} != {VARIABLES[b]}" for a, b in clause.rule.unequal]
        return f"{head} :- {', '.join(body + unequal)}"

    def in_words(self, clause: Clause) -> str:
        if clause.template == "composite":
            return "one's {}'s {} is one's {}".format(*(self.relations[r] for r in clause.slots))
        return self.format(clause)
