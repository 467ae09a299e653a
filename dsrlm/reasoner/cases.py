"""Small cases of facts and composite rules, with their probabilities and gradients. torch is imported late."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, NonNegativeInt

from dsrlm.reasoner.joins import COMPOSITE
from dsrlm.reasoner.memory import Load
from dsrlm.reasoner.program import MAX_ENTITIES, Clause, Program, instantiate
from dsrlm.utils.errors import UserError, in_context, parse_as
from dsrlm.utils.files import parse_json, read_text

MAX_RELATIONS = 256
Weighted = tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, Annotated[float, Field(ge=0, le=1)]]


class Case(BaseModel):
    name: str
    entities: Annotated[int, Field(ge=1, le=MAX_ENTITIES)]
    relations: Annotated[int, Field(ge=1, le=MAX_RELATIONS)]
    facts: list[Weighted]  # relation, subject, object
    disjunctions: list[list[NonNegativeInt]] = []
    rules: list[Weighted]  # the three relations of a composite
    question: tuple[NonNegativeInt, NonNegativeInt]

    def check(self) -> None:
        members = [fact for group in self.disjunctions for fact in group]
        if any(max(pair) >= self.entities for pair in (self.question, *(fact[1:3] for fact in self.facts))):
            raise UserError(f"an entity's number is not below {self.entities}")
        if max(self.used_relations()) >= self.relations:
            raise UserError(f"a relation's number is not below {self.relations}")
        if len({fact[:3] for fact in self.facts}) < len(self.facts):
            raise UserError("a fact stands twice")
        if len(set(members)) < len(members) or max(members, default=-1) >= len(self.facts):
            raise UserError("disjunctions must list existing facts, each at most once")

    def used_relations(self) -> list[int]:
        """The others have probability 0 and take no part, so they need no memory."""
        return sorted({*(fact[0] for fact in self.facts), *(r for rule in self.rules for r in rule[:3])}) or [0]

    def check_fits(self, provenance: str, k: int) -> None:
        shapes = {COMPOSITE: len(self.rules)} if self.rules else {}
        load = Load(self.entities, len(self.used_relations()), shapes, facts=len(self.facts))
        load.check(provenance, k, gradients=True, setting="--provenance")


def solve(case: Case, provenance: str, k: int, engine: str) -> dict[str, Any]:
    import numpy as np
    import torch

    from dsrlm.reasoner.encoding import encode
    from dsrlm.reasoner.engine import Problem, answer

    number_of = {relation: number for number, relation in enumerate(case.used_relations())}
    shape = (1, case.entities, case.entities, len(number_of))
    cells = np.array([(0, s, o, number_of[r]) for r, s, o, _ in case.facts], dtype=np.int64).reshape(-1, 4)
    groups = np.full(shape, -1)
    for number, members in enumerate(case.disjunctions):
        groups[tuple(cells[members].T)] = number
    rules = encode([Clause(instantiate("composite", tuple(number_of[r] for r in rule[:3]))) for rule in case.rules])
    inputs = torch.tensor([item[3] for item in (*case.facts, *case.rules)], dtype=torch.float64, requires_grad=True)
    sizes, queries = np.array([case.entities]), np.array([case.question])

    def forward() -> torch.Tensor:
        facts = inputs.new_zeros(shape).index_put(tuple(torch.from_numpy(cells.T)), inputs[: len(cells)])
        problem = Problem(facts, sizes, queries, rules, inputs[len(cells) :], groups)
        return answer(Program(), problem, provenance, k, engine)[0]

    answers = forward()
    probabilities, gradients = [0.0] * case.relations, [[0.0] * len(inputs)] * case.relations
    for relation, number in number_of.items():
        probabilities[relation] = answers[number].item()
        if probabilities[relation] > 0 or not inputs.all():  # otherwise nothing derives it, whatever the inputs
            own = forward() if engine == "scallop" else answers  # scallopy allows one backward pass for each forward
            gradients[relation] = torch.autograd.grad(own[number], inputs, retain_graph=True)[0].tolist()
    return {"name": case.name, "p": probabilities, "grad": gradients}


def solve_all(cases: list[Case], provenance: str, k: int, engine: str) -> list[dict[str, Any]]:
    for case in cases:
        with in_context(f"case {case.name}"):
            case.check_fits(provenance, k)
    return [solve(case, provenance, k, engine) for case in cases]


def read_cases(path: Path) -> list[Case]:
    content = parse_json(read_text(path), path)
    rows = content.get("cases") if isinstance(content, dict) else content
    if not isinstance(rows, list):
        raise UserError(f"{path} must hold a list of cases, or an object with one under cases")
    cases = []
    for number, row in enumerate(rows, start=1):
        with in_context(f"{path}, case {number}"):
            cases.append(parse_as(Case, row))
            cases[-1].check()
    return cases
