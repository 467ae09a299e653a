"""Answers small cases of facts and composite rules, and prints probabilities and gradients as JSON."""

import json
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import BaseModel, Field

from dsrlm.config.sections import Natural, Provenance, Share
from dsrlm.reasoner.joins import COMPOSITE
from dsrlm.reasoner.memory import Load
from dsrlm.reasoner.program import MAX_ENTITIES, Clause, Program, instantiate
from dsrlm.reasoner.provenances import check_engine
from dsrlm.utils.command import Parser, run_command, user_path
from dsrlm.utils.errors import UserError, parse_as
from dsrlm.utils.files import parse_json, read_text

MAX_RELATIONS = 256


class Case(BaseModel):
    name: str
    entities: Annotated[int, Field(ge=1, le=MAX_ENTITIES)]
    relations: Annotated[int, Field(ge=1, le=MAX_RELATIONS)]
    facts: list[tuple[Natural, Natural, Natural, Share]]  # relation, subject, object
    disjunctions: list[list[Natural]] = []
    rules: list[tuple[Natural, Natural, Natural, Share]]
    question: tuple[Natural, Natural]

    def check(self) -> None:
        members = [fact for group in self.disjunctions for fact in group]
        if max((*self.question, *(entity for fact in self.facts for entity in fact[1:3]))) >= self.entities:
            raise UserError(f"an entity's number is not below {self.entities}")
        if max((0, *(fact[0] for fact in self.facts), *(r for rule in self.rules for r in rule[:3]))) >= self.relations:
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

    def forward() -> torch.Tensor:
        facts = inputs.new_zeros(shape).index_put(tuple(torch.from_numpy(cells.T)), inputs[: len(cells)])
        problem = Problem(
            facts, np.array([case.entities]), np.array([case.question]), rules, inputs[len(cells) :], groups
        )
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
        try:
            case.check_fits(provenance, k)
        except UserError as error:
            raise UserError(f"case {case.name}: {error}") from None
    return [solve(case, provenance, k, engine) for case in cases]


def read_cases(path: Path) -> list[Case]:
    content = parse_json(read_text(path), path)
    rows = content.get("cases") if isinstance(content, dict) else content
    if not isinstance(rows, list):
        raise UserError(f"{path} must hold a list of cases, or an object with one under cases")
    cases = []
    for number, row in enumerate(rows, start=1):
        try:
            cases.append(parse_as(Case, row))
            cases[-1].check()
        except UserError as error:
            raise UserError(f"{path}, case {number}: {error}") from None
    return cases


def main() -> None:
    parser = Parser("dsrlm.reason", __doc__)
    parser.add_argument("cases", type=user_path, help="a JSON file of cases")
    parser.add_argument("--provenance", required=True, choices=get_args(Provenance))
    parser.add_argument("--k", type=int, help="proofs kept by topk (default: 3)")
    parser.add_argument("--engine", choices=("native", "scallop"), default="native")
    arguments = parser.parse_args()
    if arguments.k is not None and (arguments.k < 1 or arguments.provenance != "topk"):
        raise UserError("--k takes a number from 1 up, and only with --provenance topk")
    check_engine(arguments.engine, arguments.provenance, "--provenance")
    cases = read_cases(arguments.cases)
    print(json.dumps(solve_all(cases, arguments.provenance, arguments.k or 3, arguments.engine)))


if __name__ == "__main__":
    run_command(main)
